"""The work that every peer does, and how one peer's process measures it."""

import hashlib
import itertools
import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

_WARM_UP_CALLS = 3
_starts: list[float] = []


@dataclass(frozen=True)
class Workload:
    """Calls made one after another, each with a result of its own."""

    calls: int
    result_bytes: int


WORKLOADS = {"1kb": Workload(calls=100, result_bytes=1000)}


def result_of(index: int, size: int) -> str:
    return hashlib.shake_128(str(index).encode()).hexdigest(size // 2)


def body(index: int, size: int) -> str:
    """What each call does. The time from one start to the next is what the flow waited for a call."""
    _starts.append(time.perf_counter())
    return result_of(index, size)


def require(holds: bool, what: str) -> None:
    if not holds:
        sys.exit(f"The work was not done: {what}.")


def verify_zenml_run(run_id: str, workload: Workload) -> None:
    """Every call must be a completed step whose artifact holds its result."""
    from zenml.client import Client

    run = Client().get_pipeline_run(run_id)
    steps = list(run.steps.values())
    require(run.status == "completed", f"the run is {run.status}")
    require(len(steps) == workload.calls, f"ZenML has {len(steps)} steps of {workload.calls}")
    require(all(step.status == "completed" for step in steps), "a step has not completed")
    expected = {result_of(index, workload.result_bytes) for index in range(workload.calls)}
    require({step.output.load() for step in steps} == expected, "the artifacts differ from the results")


def measure(run: Callable[[Workload], Any], verify: Callable[[Any, Workload], str]) -> None:
    """A peer's `main`. `verify` gets what `run` returned, and describes the settings that it found."""
    name, report = sys.argv[1:]
    workload = WORKLOADS[name]
    run(replace(workload, calls=_WARM_UP_CALLS))  # imports, and creates the database
    _starts.clear()
    began = time.perf_counter()
    outcome = run(workload)
    whole = time.perf_counter() - began
    require(len(_starts) == workload.calls, f"{len(_starts)} bodies ran of {workload.calls}")
    waits = [later - earlier for earlier, later in itertools.pairwise(_starts)]
    Path(report).write_text(json.dumps({"waits": waits, "whole": whole, "setup": verify(outcome, workload)}))
