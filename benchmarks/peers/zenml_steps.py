"""Ordinary ZenML steps in a dynamic pipeline, with the cache off."""

from typing import Any

from zenml import pipeline, step

from benchmarks.workloads import Workload, body, main, verify_zenml_run, zenml_settings


@step
def call(index: int) -> Any:
    return body(index)


@pipeline(dynamic=True, enable_cache=False)
def sequence(count: int) -> None:
    for index in range(count):
        call(index)


@pipeline(dynamic=True, enable_cache=False)
def fan_out(count: int) -> None:
    call(0)
    for future in [call.submit(index) for index in range(1, count - 1)]:
        future.result()
    call(count - 1)


@step
async def async_call(index: int) -> Any:
    return body(index)


@pipeline(dynamic=True, enable_cache=False)
def async_sequence(count: int) -> None:
    for index in range(count):
        async_call(index)


def run(workload: Workload) -> str:
    shapes = {"sequence": sequence, "async": async_sequence, "fan-out": fan_out}
    return str(shapes[workload.shape](workload.calls).id)


verify = verify_zenml_run


def settings() -> str:
    return f"dynamic pipeline, cache off; {zenml_settings()}"


if __name__ == "__main__":
    main()
