"""DBOS steps on a SQLite file in WAL mode, which syncs less often than its default and is as durable."""

import asyncio
import os
import sqlite3
import uuid
from contextlib import closing
from functools import cache
from typing import Any

from dbos import DBOS, SetWorkflowID

from benchmarks.workloads import (
    Workload,
    body,
    main,
    mark,
    new_body,
    require,
    require_results,
    sqlite_settings,
)

with closing(sqlite3.connect("dbos.db")) as database:
    database.execute("PRAGMA journal_mode=WAL")
dbos = DBOS(config={"name": "benchmark", "system_database_url": "sqlite:///dbos.db", "enable_otlp": False})
launch = cache(DBOS.launch)
# DBOS keeps the thread pool of the first loop that it meets.
loop = asyncio.new_event_loop()
crashes = False


@DBOS.step()
def call(index: int) -> Any:
    return body(index)


@DBOS.step()
async def async_call(index: int) -> Any:
    return body(index)


@DBOS.step()
def new_call(count: int, last: Any) -> None:
    new_body(count, last)


@DBOS.workflow()
def sequence(count: int) -> None:
    for index in range(count):
        call(index)


@DBOS.workflow()
async def async_sequence(count: int) -> None:
    for index in range(count):
        await async_call(index)


@DBOS.workflow()
async def fan_out(count: int) -> None:
    """Its other ways to fan out, queues and child workflows, write several rows for each call."""
    await async_call(0)
    await asyncio.gather(*map(async_call, range(1, count - 1)))
    await async_call(count - 1)


@DBOS.workflow()
def gated(count: int) -> None:
    """It ends the process in place of a pause, since `recv` would add its polling interval to the resume."""
    mark("replaying")
    for index in range(count):
        last = call(index)
    if crashes:
        mark("paused", DBOS.workflow_id)
        os._exit(0)
    new_call(count, last)


def run(workload: Workload) -> str:
    launch()
    with SetWorkflowID(run_id := uuid.uuid4().hex):
        if workload.shape == "sequence":
            sequence(workload.calls)
        else:
            workflow = {"async": async_sequence, "fan-out": fan_out}[workload.shape]
            loop.run_until_complete(workflow(workload.calls))
    return run_id


def pause(count: int) -> None:
    global crashes
    crashes = True
    launch()
    gated(count)


def resume(run_id: str) -> None:
    launch()  # recovers the workflow
    DBOS.retrieve_workflow(run_id).get_result()


def verify(run_id: str, workload: Workload) -> None:
    launch()
    require(DBOS.get_workflow_status(run_id).status == "SUCCESS", "the workflow has not succeeded")
    require_results((step["output"] for step in DBOS.list_workflow_steps(run_id)), workload)


def settings() -> str:
    from importlib.metadata import version

    with dbos._sys_db.engine.connect() as connection:
        return f"dbos {version('dbos')} on SQLite with {sqlite_settings(connection.exec_driver_sql)}"


if __name__ == "__main__":
    main()
