import shutil
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    """Not the shared one, whose other users could not load the stand-ins."""
    return tmp_path_factory.mktemp("images") / "config"


@pytest.fixture
def kept(project, store, tmp_path):
    """Gives the project the stand-ins, and is the folder where they keep what they are given."""
    shutil.copy(Path(__file__).with_name("standins.py"), project.folder)
    folder, programs = tmp_path / "kept", tmp_path / "programs"
    folder.mkdir()
    programs.mkdir()
    # With Docker on the path, ZenML would ask a registry about the base image.
    if git := shutil.which("git"):
        (programs / "git").symlink_to(git)
    project.env.update(KEPT=str(folder), PATH=str(programs), ZENML_CONFIG_PATH=str(store))
    if not store.exists():
        project.env["DISABLE_DATABASE_MIGRATION"] = None
    return folder
