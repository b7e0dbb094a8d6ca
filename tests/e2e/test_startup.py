"""What Kitaru leaves out to start quickly, and what it must do all the same."""

import sqlite3
from contextlib import closing

import pytest

OPEN = """
    from alembic.script import ScriptDirectory
    from kitaru_zenml.backend.connection import client

    get_heads = ScriptDirectory.get_heads
    ScriptDirectory.get_heads = lambda self: print("alembic") or get_heads(self)
    client()
"""


def sql(database, statement):
    with closing(sqlite3.connect(database)) as connection, connection:
        return connection.execute(statement).fetchall()


def test_a_database_is_migrated_only_if_it_is_behind(project):
    folder = project.use_new_store()
    project.cli("status")
    [database] = folder.rglob("zenml.db")
    last = sql(database, "SELECT version_num FROM alembic_version")
    assert project.python(OPEN).stdout == ""

    # The last migration is a release's, and changes no table.
    before = project.python(f"""
        from kitaru_zenml.backend.connection import client
        print(client().zen_store.alembic.script_directory.get_revision({last[0][0]!r}).down_revision)
    """).stdout.strip()
    sql(database, f"UPDATE alembic_version SET version_num = '{before}'")
    assert "alembic" in project.python(OPEN).stdout
    assert sql(database, "SELECT version_num FROM alembic_version") == last

    sql(database, "UPDATE alembic_version SET version_num = 'of-a-later-zenml'")
    assert "of-a-later-zenml" in project.error("executions", "list")


@pytest.mark.parametrize(
    "script",
    ['revision = "new"\ndown_revision = "{last}"\n', "revision: str = 'new'\n"],
    ids=["usual", "unusual"],
)
def test_a_new_migration_is_noticed_whatever_the_version(zen, monkeypatch, tmp_path, script):
    from kitaru_zenml.backend import database

    for known in database._MIGRATIONS.glob("*.py"):
        (tmp_path / known.name).symlink_to(known)
    monkeypatch.setattr(database, "_MIGRATIONS", tmp_path)
    assert database.is_current()
    [last] = database._last_migrations()
    (tmp_path / "new.py").write_text(script.format(last=last))
    assert not database.is_current()


def test_a_program_keeps_its_collector_and_its_cycles_are_finalized(project):
    project.script(
        """
        import gc
        import os

        class Cycle:
            def __init__(self):
                self.me = self

            def __del__(self, write=os.write):
                write(2, b"finalized")

        @flow
        def job():
            return gc.isenabled()
        """,
        main="""
        cycle, before = Cycle(), gc.get_threshold()
        print(job.run().wait(), gc.isenabled(), gc.get_threshold() == before)
        """,
    )
    done = project.run(cold=True)
    assert done.stdout.split() == ["True", "True", "True"]
    assert done.stderr.endswith("finalized")


def test_a_collector_that_is_off_stays_off_and_what_is_frozen_stays_so(project):
    code = """
        import gc
        from kitaru_zenml.backend.connection import client

        gc.disable()
        gc.freeze()
        client()
        print(gc.isenabled(), gc.get_freeze_count() > 0)
    """
    assert project.python(code).stdout.split() == ["False", "True"]


def test_help_and_the_decorators_import_no_zenml(project):
    code = """
        import sys
        from kitaru import checkpoint, flow
        from kitaru_zenml.surfaces.cli import main

        checkpoint(lambda: None), flow(lambda: None)
        main(["--help"], standalone_mode=False)
        print("zenml" in sys.modules)
    """
    assert project.python(code, cold=True).stdout.split()[-1] == "False"


def test_integrations_are_looked_for_when_a_materializer_is_and_again_after_an_install(project):
    project.script(
        """
        import site
        from pathlib import Path
        from zenml.integrations.numpy import NumpyIntegration
        from zenml.materializers.materializer_registry import materializer_registry

        packages = Path("packages")
        packages.mkdir()
        site.getusersitepackages = lambda: str(packages)
        NumpyIntegration.check_installation = lambda: print("looked")

        @flow
        def job():
            return 1
        """,
        main="""
        job.run()
        print("ran")
        materializer_registry[int], materializer_registry[str]
        print("installing")
        (packages / "new").mkdir()
        materializer_registry[int]
        """,
    )
    assert project.run().stdout.split() == ["ran", "looked", "installing", "looked"]


def test_zenml_has_its_integrations_materializers_in_a_process_that_resumes(project):
    project.script("""
        import numpy
        import zenml

        @checkpoint
        def keep():
            effect(zenml.save_artifact(numpy.zeros(2), "zeros").materializer.attribute)

        @flow
        def job():
            if not flag("fixed"):
                raise ValueError
            keep()
    """)
    failed = project.run(status=1)
    project.set("fixed")
    project.cli("executions", "retry", failed.exec_id)
    assert project.effects == ["NumpyMaterializer"]
