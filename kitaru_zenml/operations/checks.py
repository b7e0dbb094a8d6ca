"""Whether today's code still does what executions have recorded."""

from __future__ import annotations

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from kitaru_zenml.backend.executions.runs import Run
from kitaru_zenml.engine.checking.differences import Difference
from kitaru_zenml.errors import KitaruError
from kitaru_zenml.runtime.workers import checks

# Each process holds ZenML, and the flow's own libraries.
_MAX_PROCESSES = 8
_MAX_NAMED = 5
_ON_RESUME = {
    "refuses": "A resume would refuse this change.",
    "fails": "A resume would fail with this exception.",
    "goes on": "A resume would not refuse this change.",
    "unknown": "A resume would run the new work, and refuse to go on if the recorded call did not follow.",
}


@dataclass(frozen=True)
class Check:
    """What came of running today's code against one execution's record."""

    exec_id: str
    flow_name: str
    passed: bool
    message: str
    # The first one.
    difference: Difference | None = None
    # How many recorded calls the flow made again.
    calls: int = 0
    # The new work at which its branches stopped. Empty if it came to the recorded end.
    reached: list[str] = field(default_factory=list)
    # Why one of several executions could not be checked.
    error: str | None = None


def check(run: Run) -> Check:
    found = checks.in_child(run)
    if found.differences:
        told = "\nAnd later: ".join(f"{one}\n{_ON_RESUME[one.resume]}" for one in found.differences)
        message = f"Execution {run.id} of {run.flow_name} differs from today's code.\n{told}"
    else:
        names = ", ".join(found.reached[:_MAX_NAMED]) + (", …" if found.reached[_MAX_NAMED:] else "")
        calls = f"{found.calls:,} recorded call{'' if found.calls == 1 else 's'}"
        message = f"Execution {run.id} of {run.flow_name} passes: {calls}, up to {names or 'its end'}."
    first = next(iter(found.differences), None)
    return Check(run.id, run.flow_name, first is None, message, first, found.calls, found.reached)


def check_each(runs: Sequence[Run]) -> list[Check]:
    """One that cannot be checked does not pass, and does not keep the others from being checked."""

    def attempt(run: Run) -> Check:
        try:
            return check(run)
        except KitaruError as error:
            return Check(run.id, run.flow_name, False, str(error), error=str(error))

    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_PROCESSES)) as processes:
        return list(processes.map(attempt, runs))
