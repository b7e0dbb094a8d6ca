"""Kitaru with its default settings. `run` returns once every step is in ZenML."""

import time
from pathlib import Path
from typing import Any

from benchmarks.workloads import Workload, body, main, mark, new_body, verify_zenml_run, zenml_settings
from kitaru import checkpoint, flow, wait


@checkpoint
def call(index: int) -> Any:
    return body(index)


@checkpoint
async def async_call(index: int) -> Any:
    return body(index)


@checkpoint
def new_call(count: int, last: Any) -> None:
    new_body(count, last)


@flow
def sequence(count: int) -> None:
    for index in range(count):
        call(index)


@flow
async def async_sequence(count: int) -> None:
    for index in range(count):
        await async_call(index)


@flow
def fan_out(count: int) -> None:
    call(0)
    call.map(range(1, count - 1)).result()
    call(count - 1)


@flow
def gated(count: int) -> None:
    mark("replaying")
    for index in range(count):
        last = call(index)
    wait(schema=bool, name="approval")
    new_call(count, last)


def run(workload: Workload) -> str:
    shapes = {"sequence": sequence, "async": async_sequence, "fan-out": fan_out}
    return shapes[workload.shape].run(workload.calls).exec_id


def pause(count: int) -> str:
    return gated.run(count).exec_id


def verify_pause(exec_id: str, workload: Workload) -> None:
    """Also times the reading of the journal, which a resume does before the flow's first line."""
    from zenml.client import Client

    from kitaru_zenml.engine.history import History
    from kitaru_zenml.engine.journal import LocalJournal

    verify_zenml_run(exec_id, workload, "paused")
    folder = next(Path().rglob("journals")) / Client().get_pipeline_run(exec_id).name[-32:]
    began = time.perf_counter()
    History(LocalJournal(str(folder)).read())
    mark("read", time.perf_counter() - began)


verify = verify_zenml_run


def settings() -> str:
    from importlib.metadata import version

    return f"kitaru-zenml {version('kitaru-zenml')} with its defaults; {zenml_settings()}"


if __name__ == "__main__":
    main()
