"""Ordinary ZenML steps in a dynamic pipeline, with the cache off."""

from zenml import __version__, pipeline, step

from benchmarks.workloads import Workload, body, measure, verify_zenml_run


@step
def call(index: int, size: int) -> str:
    return body(index, size)


@pipeline(dynamic=True, enable_cache=False)
def calls(count: int, size: int) -> None:
    for index in range(count):
        call(index, size)


def run(workload: Workload) -> str:
    return str(calls(workload.calls, workload.result_bytes).id)


def verify(run_id: str, workload: Workload) -> str:
    verify_zenml_run(run_id, workload)
    return f"zenml {__version__}, dynamic pipeline, cache off, {workload.calls} steps found in ZenML"


if __name__ == "__main__":
    measure(run, verify)
