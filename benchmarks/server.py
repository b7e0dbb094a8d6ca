"""Compares the server on a large store with the server on a small one, and measures it at idle."""

import argparse
import json
import os
import re
import shutil
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import psutil

from kitaru_zenml.operations.supervisor import RESCAN

SMALL, LARGE, CALLS = 20, 2000, 2000
LISTS = ("/", "/inbox", "/api/executions")
MAX_RATIO, MAX_IDLE = 3.0, 0.02

FLOWS = """
import sys
import kitaru
from kitaru import checkpoint, flow

@checkpoint
def call(number: int) -> str:
    return f"value {number} ".ljust(1000, "x")

@flow
def job(calls: int, asks: bool) -> None:
    for number in range(calls):
        call(number)
    if asks:
        kitaru.wait("Go on?", schema=bool)

if __name__ == "__main__":
    job.run(int(sys.argv[1]), "asks" in sys.argv)
"""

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


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.env = {
            key: text for key, text in os.environ.items() if not key.startswith(("ZENML_", "KITARU_"))
        }
        self.env.update(ZENML_CONFIG_PATH=str(folder / "zenml"), ZENML_ANALYTICS_OPT_IN="false")
        (folder / "flows.py").write_text(FLOWS)

    def run(self, calls: int, *, asks: bool = False) -> str:
        command = [sys.executable, "flows.py", str(calls), *["asks"] * asks]
        ended = subprocess.run(
            command, cwd=self.folder, env=self.env, capture_output=True, text=True, check=True
        )
        return str(re.findall(r"started \((.{36})\)", ended.stderr)[0])

    def copy(self, exec_ids: list[str]) -> None:
        """Add a copy of the rows and the journal of each, as if they had run a minute apart."""
        database = next(self.folder.rglob("zenml.db"))
        journals = next(self.folder.rglob("journals"))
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
                db.execute(
                    "update pipeline_run set created = ?, updated = ? where id = ?", (moment, moment, run)
                )

    @contextmanager
    def served(self) -> Iterator[tuple[httpx.Client, psutil.Process]]:
        kitaru = [str(Path(sys.executable).with_name("kitaru"))]
        try:
            said = subprocess.check_output([*kitaru, "login", "--port", "0", "-o", "json"], env=self.env)
            server = json.loads(said)["item"]
            headers = {"Authorization": f"Bearer {server['token']}"}
            with httpx.Client(base_url=server["url"], headers=headers, trust_env=False, timeout=120) as http:
                yield http, psutil.Process(server["pid"])
        finally:
            subprocess.run([*kitaru, "logout"], env=self.env, stdout=subprocess.DEVNULL)


def _renamed(value: object, new: dict[str, str]) -> object:
    if isinstance(value, str):
        return re.sub("[0-9a-f]{32}", lambda found: new.get(found[0], found[0]), value)
    return value


def busy(server: psutil.Process, seconds: float) -> float:
    """The processor time that it uses in so many seconds."""
    before = sum(server.cpu_times()[:2])
    time.sleep(seconds)
    return float(sum(server.cpu_times()[:2]) - before)


def settle(server: psutil.Process) -> float:
    """Wait for the end of the first scan. Gives the processor time used since it began to listen."""
    total = 0.0
    while (used := busy(server, 1)) > 0.1:
        total += used
    return total


def timed(http: httpx.Client, path: str, rounds: int) -> float:
    http.get(path).raise_for_status()
    return statistics.median(http.get(path).raise_for_status().elapsed.total_seconds() for _ in range(rounds))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.server", description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--idle", type=float, default=30, help="For how many seconds to watch it idle.")
    options = parser.parse_args()
    if options.rounds < 1 or options.idle <= 0:
        parser.error("--rounds and --idle must be above 0")
    times: dict[int, dict[str, float]] = {}
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Path(folder).resolve())
        paused, completed = store.run(3, asks=True), store.run(3)
        mix = [completed, completed, completed, paused]
        for size, copies in (
            (SMALL, mix[1:3] + mix * (SMALL // 4 - 1)),
            (LARGE, mix * ((LARGE - SMALL) // 4)),
        ):
            store.copy(copies)
            with store.served() as (http, server):
                scan = settle(server)
                times[size] = {path: timed(http, path, options.rounds) for path in LISTS}
                for status, count in (("paused", size // 4), ("completed", size * 3 // 4)):
                    query = {"status": status, "limit": 5, "page": count // 5}
                    assert http.get("/api/executions", params=query).json()["count"] == 5
                if size == LARGE:
                    idle = busy(server, options.idle) / options.idle + scan / RESCAN
        met = idle < MAX_IDLE
        for path in LISTS:
            small, large = times[SMALL][path], times[LARGE][path]
            met &= large / small < MAX_RATIO
            print(
                f"{path}: {small * 1000:.0f} ms with {SMALL}, {large * 1000:.0f} ms with {LARGE}: "
                f"{large / small:.2f} times (target: under {MAX_RATIO:g})"
            )
        print(
            f"Idle: {idle:.2%} of a core, with a scan of {scan:.1f} s every {RESCAN:g} s "
            f"(target: under {MAX_IDLE:.0%})",
            flush=True,
        )
        long = f"/executions/{store.run(CALLS)}"
        with store.served() as (http, server):
            settle(server)
            took, page = timed(http, long, 3), http.get(long).text
        shown = len(set(re.findall(r"value (\d+) x", page)))
        print(f"{CALLS} calls: {took * 1000:.0f} ms, {len(page) / 1000:.0f} kB, with {shown} of the values")
    sys.exit(not (met and shown < CALLS))


if __name__ == "__main__":
    main()
