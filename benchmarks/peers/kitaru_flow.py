"""Kitaru with its default settings. `run` returns once every step is in ZenML."""

from importlib.metadata import version

from benchmarks.workloads import Workload, body, measure, verify_zenml_run
from kitaru import checkpoint, flow


@checkpoint
def call(index: int, size: int) -> str:
    return body(index, size)


@flow
def calls(count: int, size: int) -> None:
    for index in range(count):
        call(index, size)


def run(workload: Workload) -> str:
    return calls.run(workload.calls, workload.result_bytes).exec_id


def verify(exec_id: str, workload: Workload) -> str:
    verify_zenml_run(exec_id, workload)
    return f"kitaru-zenml {version('kitaru-zenml')}, one sync a call, {workload.calls} steps found in ZenML"


if __name__ == "__main__":
    measure(run, verify)
