"""What a paused execution waits for, and what each status allows."""

from __future__ import annotations

import time
from typing import Literal

from kitaru_zenml.backend.executions.runs import Run
from kitaru_zenml.backend.plugin.step_operator import operator_for
from kitaru_zenml.engine.gates import PendingWait
from kitaru_zenml.engine.history import Entry, History
from kitaru_zenml.engine.status import ExecutionStatus as Status
from kitaru_zenml.errors import KitaruStateError
from kitaru_zenml.runtime import notices

Action = Literal["start", "resume", "retry", "cancel"]

_ALLOWED: dict[Action, tuple[Status, ...]] = {
    "start": (Status.CRASHED,),
    "resume": (Status.PAUSED, Status.CRASHED),
    "retry": (Status.FAILED, Status.CRASHED),
    "cancel": (Status.PAUSED, Status.CRASHED),
}
PARTICIPLES: dict[Action, str] = {
    "start": "started",
    "resume": "resumed",
    "retry": "retried",
    "cancel": "cancelling",
}
_WHAT_HELPS = {
    Status.PAUSED: "resume",
    Status.FAILED: "retry",
    Status.CRASHED: "resume",
    Status.RUNNING: "get",
}


def open_gate(run: Run, history: History) -> Entry | None:
    condition = operator_for(run).open_condition(run)
    if condition is None:
        return None
    asked = (entry for entry in history.calls.values() if entry.asked)
    return next(
        (entry for entry in asked if entry.asked and entry.asked.fields["condition"] == condition), None
    )


def _paused_at(history: History) -> Entry | None:
    return history.calls.get(history.end.fields.get("waiting", "")) if history.end else None


def has_timed_out(run: Run, history: History) -> bool:
    """Whether the execution is at a gate whose deadline has passed. A late answer may have closed it."""
    entry = open_gate(run, history) or _paused_at(history)
    return bool(entry and not entry.outcome and not entry.answered and PendingWait.of(entry).is_overdue)


def wakes_at(history: History) -> float | None:
    """When the timer that paused the execution is due."""
    entry = _paused_at(history)
    return entry.details["until"] if entry and entry.kind == "timer" and not entry.outcome else None


def hindrance(run: Run, history: History) -> str | None:
    """Why a paused execution cannot go on yet, and what will change that."""
    if entry := open_gate(run, history):
        gate = PendingWait.of(entry)
        return None if gate.is_overdue else notices.how_to_answer(run.id, gate)
    due = wakes_at(history)
    if due and due > time.time():
        return f"Execution {run.id} sleeps until {notices.moment(due)}. {notices.who_wakes(run.id)}"
    return None


def check(run: Run, status: Status, action: Action, history: History) -> None:
    """Raise unless an execution with this status may be given to a worker for this action."""
    if status not in _ALLOWED[action]:
        raise refusal(run, status, action)
    if action == "resume" and status == Status.PAUSED and (reason := hindrance(run, history)):
        raise KitaruStateError(f"There is nothing to resume yet. {reason}")


def check_as_owner(run: Run, action: Action, history: History) -> None:
    """If ZenML calls it running although the caller owns it, its last worker is gone."""
    found = run.published_status
    check(run, Status.CRASHED if found == Status.RUNNING else found, action, history)


def refusal(run: Run, status: Status, action: str) -> KitaruStateError:
    if verb := _WHAT_HELPS.get(status):
        advice = f"Use `kitaru executions {verb} {run.id}`."
    else:
        advice = f"To run it again, use `kitaru executions replay {run.id} --from CHECKPOINT`."
    return KitaruStateError(f"Cannot {action} execution {run.id}: it is {status}. {advice}")
