"""Fills a local store with executions, and serves it as a user would."""

import json
import re
import shutil
import sqlite3
import statistics
import time
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta

import httpx
import psutil

from benchmarks.processes import Place

# The rows that make up one run.
_RUNS_METADATA = "select run_metadata_id from run_metadata_resource where resource_id = :run"
ROWS = {
    "pipeline_snapshot": "id = (select snapshot_id from pipeline_run where id = :run)",
    "pipeline_run": "id = :run",
    "run_wait_condition": "run_id = :run",
    "step_run": "pipeline_run_id = :run",
    "step_configuration": "step_run_id in (select id from step_run where pipeline_run_id = :run)",
    "run_metadata": f"id in ({_RUNS_METADATA})",
    "run_metadata_resource": "resource_id = :run",
}


def clone_executions(place: Place, exec_ids: list[str]) -> None:
    """Add a copy of the rows and the journal of each, as if they had run a minute apart."""
    database = next(place.folder.rglob("zenml.db"))
    journals = next(place.folder.rglob("journals"))
    with closing(sqlite3.connect(database)) as db, db:
        db.row_factory = sqlite3.Row
        originals = {
            one: [
                (table, dict(row))
                for table, where in ROWS.items()
                for row in db.execute(f"select * from {table} where {where}", {"run": uuid.UUID(one).hex})
            ]
            for one in set(exec_ids)
        }
        for exec_id in exec_ids:
            rows = originals[exec_id]
            journal = dict(rows)["pipeline_run"]["name"][-32:]
            new = {old: uuid.uuid4().hex for old in (journal, *(row["id"] for _, row in rows))}
            shutil.copytree(journals / journal, journals / new[journal])
            for table, row in rows:
                values = [_renamed(value, new) for value in row.values()]
                db.execute(f"insert into {table} values ({','.join('?' * len(values))})", values)
        for age, (run,) in enumerate(db.execute("select id from pipeline_run").fetchall(), 1):
            moment = f"{datetime.now(UTC) - timedelta(minutes=age):%Y-%m-%d %H:%M:%S.%f}"
            db.execute("update pipeline_run set created = ?, updated = ? where id = ?", (moment, moment, run))


def _renamed(value: object, new: dict[str, str]) -> object:
    if isinstance(value, str):
        return re.sub("[0-9a-f]{32}", lambda found: new.get(found[0], found[0]), value)
    return value


@contextmanager
def local_server(place: Place) -> Iterator[tuple[httpx.Client, psutil.Process]]:
    try:
        said = place.call(place.kitaru("login", "--port", "0", "-o", "json")).output
        server = json.loads(said[said.index("{") :])["item"]
        headers = {"Authorization": f"Bearer {server['token']}"}
        with httpx.Client(base_url=server["url"], headers=headers, trust_env=False, timeout=120) as http:
            yield http, psutil.Process(server["pid"])
    finally:
        place.call(place.kitaru("logout"))


def busy(server: psutil.Process, seconds: float) -> float:
    """The processor time that it and its children use in so many seconds."""

    def used() -> float:
        total = 0.0
        for member in (server, *server.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                total += sum(member.cpu_times()[:4])
        return total

    before = used()
    time.sleep(seconds)
    return used() - before


def settle(server: psutil.Process) -> float:
    """Wait for the end of the first scan. Gives the processor time used since it began to listen."""
    total = 0.0
    while (used := busy(server, 1)) > 0.1:
        total += used
    return total


def median_get(http: httpx.Client, path: str, rounds: int) -> float:
    http.get(path).raise_for_status()
    return statistics.median(http.get(path).raise_for_status().elapsed.total_seconds() for _ in range(rounds))
