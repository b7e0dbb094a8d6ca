"""Runs a flow at each size that must work, and reports its time and peak memory."""

import json
import resource
import sys
import time
from pathlib import Path

from benchmarks.processes import run_module
from benchmarks.workloads import require, result_of
from kitaru import KitaruClient, checkpoint, flow, wait

# The number of calls, and the bytes of each result.
CASES = {
    "1 call of 1 kB": (1, 1000),
    "1 call of 100 MB": (1, 100_000_000),
    "10 calls of 5 MB": (10, 5_000_000),
    "200 calls of 5 MB": (200, 5_000_000),
    "20,000 calls of 100 B": (20_000, 100),
}
# The resume runs in a child.
_PROCESSES = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)


@checkpoint
def call(index: int, size: int) -> str:
    return result_of(index, size)


@flow
def calls(count: int, size: int) -> bool:
    are_right = all(call(index, size) == result_of(index, size) for index in range(count))
    return wait(schema=bool) and are_right


def measure(case: str, report: str) -> None:
    from zenml.client import Client

    count, size = CASES[case]
    began = time.perf_counter()
    handle = calls.run(count, size)
    paused = time.perf_counter()
    KitaruClient().executions.input(handle.exec_id, value=True)
    require(handle.wait(), "a replayed result differs")
    figures = {
        "to the pause, s": paused - began,
        "resume, s": time.perf_counter() - paused,
        "peak memory, MB": max(resource.getrusage(who).ru_maxrss for who in _PROCESSES) / 1000,
    }
    steps = Client().list_run_steps(pipeline_run_id=handle.exec_id, sort_by="desc:start_time", size=1)
    require(steps.total == count, f"ZenML has {steps.total} steps of {count}")
    require(steps[0].output.load() == result_of(count - 1, size), "the last artifact differs")
    Path(report).write_text(json.dumps(figures))


if __name__ == "__main__":
    if sys.argv[1:]:
        measure(*sys.argv[1:])
    else:
        for case in CASES:
            figures = run_module("benchmarks.limits", case, None)
            print(f"{case}:", "; ".join(f"{name} {value:.1f}" for name, value in figures.items()), flush=True)
