"""ZenML's local database: made whole or not at all, migrated only if it is behind, and indexed."""

from __future__ import annotations

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import zenml
from zenml.config.global_config import GlobalConfiguration

_SQLITE = "sqlite:///"
_MIGRATIONS = Path(zenml.__file__).parent / "zen_stores" / "migrations" / "versions"
_LINEAGE = re.compile(rb'^revision = "([^"]+)"\s+down_revision = (None|"[^"]+"|\([^)]*\))', re.MULTILINE)
# The foreign keys that ZenML follows for each step that it writes, reads or deletes. MySQL indexes every
# foreign key by itself. SQLite would scan the table, so each step would cost more than the one before.
_UNINDEXED = {
    "artifact_visualization": ["artifact_version_id"],
    "logs": ["pipeline_run_id", "step_run_id"],
    "pipeline_run": ["original_run_id", "root_run_id"],
    "pipeline_run_output": ["artifact_id"],
    "run_metadata": ["publisher_step_id"],
    "run_metadata_resource": ["run_metadata_id"],
    "step_run": ["original_step_run_id", "pipeline_run_id", "snapshot_id"],
    "step_run_input_artifact": ["artifact_id", "step_id"],
    "step_run_output_artifact": ["artifact_id"],
    "step_run_parents": ["child_id"],
}


@contextmanager
def created_atomically() -> Iterator[None]:
    """If ZenML creates its database within this, it does so under another name until it has finished.

    It takes hundreds of commits, and never again opens a database that has only some of them.
    The caller holds the configuration's lock.
    """
    url = GlobalConfiguration().store_configuration.url
    database = Path(url.removeprefix(_SQLITE)).absolute()
    if not url.startswith(_SQLITE) or database.exists():
        yield
        return

    from sqlalchemy import Engine, event  # slow, and a server's client does without

    draft = database.with_name(f"{database.name}.new")
    for leftover in (Path(f"{draft}-journal"), draft):
        leftover.unlink(missing_ok=True)

    def connect(dialect: Any, record: Any, arguments: list[str], options: dict[str, Any]) -> Any:
        if dialect.name != "sqlite" or Path(arguments[0]).resolve() != database.resolve():
            return None
        connection = dialect.connect(str(draft), **options)
        connection.execute("PRAGMA synchronous = OFF")  # the draft is synced once, when it is whole
        return connection

    event.listen(Engine, "do_connect", connect)
    try:
        yield
    finally:
        event.remove(Engine, "do_connect", connect)
    GlobalConfiguration().zen_store.engine.dispose()  # type: ignore[attr-defined]
    # ZenML's own commands do not take our lock, and one of them may have come first.
    if database.exists():
        draft.unlink(missing_ok=True)
    else:
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.rename(database)


def is_current() -> bool:
    """Whether it surely has the installed ZenML's last migration. Alembic would run each script to tell."""
    url = GlobalConfiguration().store_configuration.url
    path = Path(url.removeprefix(_SQLITE))
    if not (url.startswith(_SQLITE) and path.exists()):
        return False
    try:
        with closing(sqlite3.connect(path)) as database:
            found = {row[0] for row in database.execute("SELECT version_num FROM alembic_version")}
    except sqlite3.Error:
        return False
    return bool(found) and found == _last_migrations()


def _last_migrations() -> set[str] | None:
    """None if a script does not say in the usual way which ones it follows."""
    revisions, followed = set(), set()
    for script in _MIGRATIONS.glob("*.py"):
        if lineage := _LINEAGE.search(script.read_bytes()):
            revisions.add(lineage[1])
            followed.update(re.findall(rb'"([^"]+)"', lineage[2]))
        elif script.name != "__init__.py":
            return None
    return {revision.decode() for revision in revisions - followed}


def add_indexes(url: str) -> None:
    """Writes nothing once they are there. A database that is read-only or busy does without them."""
    if not url.startswith(_SQLITE):
        return
    statements = (
        f"CREATE INDEX IF NOT EXISTS kitaru_{table}_{column} ON {table} ({column});"
        for table, columns in _UNINDEXED.items()
        for column in columns
    )
    with suppress(sqlite3.OperationalError), closing(sqlite3.connect(url.removeprefix(_SQLITE))) as database:
        database.executescript(f"BEGIN; {''.join(statements)} COMMIT;")
