"""The `kitaru` of PyPI, with the cache off. A call gives a handle, which the flows spare it loading."""

from typing import Any

from benchmarks.workloads import Workload, body, main, mark, new_body, verify_zenml_run, zenml_settings
from kitaru import checkpoint, flow, wait


@checkpoint
def call(index: int) -> Any:
    return body(index)


@checkpoint
def new_call(count: int, last: Any) -> None:
    new_body(count, last)


@flow(cache=False)
def sequence(count: int) -> None:
    for index in range(count):
        call(index)


@flow(cache=False)
def fan_out(count: int) -> None:
    call(0)
    for future in [call.submit(index) for index in range(1, count - 1)]:
        future.result()
    call(count - 1)


@flow(cache=False)
def gated(count: int) -> None:
    mark("replaying")
    for index in range(count):
        last = call(index)
    wait(schema=bool, name="approval", timeout=0)
    new_call(count, last)


def run(workload: Workload) -> str:
    return {"sequence": sequence, "fan-out": fan_out}[workload.shape].run(workload.calls).exec_id


def pause(count: int) -> str:
    return gated.run(count).exec_id


def verify_pause(exec_id: str, workload: Workload) -> None:
    verify_zenml_run(exec_id, workload, "paused")


verify = verify_zenml_run


def settings() -> str:
    from importlib.metadata import version

    return f"kitaru {version('kitaru')}, cache off; {zenml_settings()}"


if __name__ == "__main__":
    main()
