import shutil

import pytest


@pytest.fixture(scope="session")
def blank_store(tmp_path_factory, fork_server):
    from ..conftest import Project

    project = Project(tmp_path_factory.mktemp("blank"), fork_server)
    folder = project.use_new_store()
    project.cli("status")
    return folder


@pytest.fixture
def own(project, blank_store):
    """A project with a database of its own, since these tests change the active stack."""
    folder = shutil.copytree(blank_store, project.use_new_store())
    saved = folder / "config.yaml"
    saved.write_text(saved.read_text().replace(str(blank_store), str(folder)))
    project.env["DISABLE_DATABASE_MIGRATION"] = "true"
    return project
