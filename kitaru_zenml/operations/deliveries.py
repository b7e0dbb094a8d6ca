"""Answers that come over HTTP. They may come twice, and the supervisor does the resuming."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import orjson

from kitaru_zenml.backend.executions import runs
from kitaru_zenml.backend.executions.runs import Run
from kitaru_zenml.backend.plugin.step_operator import operator_for
from kitaru_zenml.engine.gates import PendingWait
from kitaru_zenml.errors import KitaruOwnershipError, KitaruStateError
from kitaru_zenml.runtime.steering import answers, control
from kitaru_zenml.runtime.typed_json import as_json


@dataclass(frozen=True)
class Asking:
    """One asking of a gate, which is what a link is for."""

    exec_id: str
    flow_name: str
    condition: str
    gate: PendingWait


def asking(exec_id: str, *, gate: str | None = None, condition: str | None = None) -> Asking:
    """The open gate, provided that it is the one that is named."""
    run = runs.find(exec_id)
    is_open = operator_for(run).open_condition(run)
    if condition not in (None, is_open):
        raise KitaruStateError("This gate is no longer open.")
    history = control.history_of(run) if run.journal.exists() else None
    found = answers.target(run, history, gate or (condition and _gate_of(condition)))
    assert is_open
    return Asking(run.id, run.flow_name, is_open, found)


def deliver(exec_id: str, gate: str, value: Any, *, by: str) -> bool:
    """Gives False, and changes nothing, if the gate has this very answer already."""
    run = runs.find(exec_id)
    try:
        answers.answer(run, value, gate, by=by, left_until=0.0)
    except KitaruStateError:
        if _has_answer(run, gate, value):
            return False
        raise
    return True


def deliver_by_link(exec_id: str, condition: str, value: Any, *, by: str) -> None:
    """A link that has been used is refused, with no word on what the execution has done since."""
    run = runs.find(exec_id)
    try:
        answers.answer(run, value, _gate_of(condition), by=by, left_until=0.0, condition=condition)
    except KitaruOwnershipError:
        raise KitaruStateError("The answer was not taken, as the flow is busy. Try again shortly.") from None
    except KitaruStateError:
        raise KitaruStateError("This gate is no longer open.") from None


def _gate_of(condition: str) -> str:
    return condition.partition("#")[0]


def _has_answer(run: Run, gate: str, value: Any) -> bool:
    if not run.journal.exists():
        return False
    calls = control.history_of(run).calls.values()
    asked = next((entry.asked for entry in calls if entry.kind == "gate" and entry.name == gate), None)
    reply = asked and operator_for(run).reply(run, asked.fields["condition"], asked.fields["deadline"])
    if not reply or reply.expired:
        return False
    # As JSON, since 1 equals True in Python.
    given, recorded = (
        orjson.dumps(one, option=orjson.OPT_SORT_KEYS) for one in (as_json(value, "The answer"), reply.value)
    )
    return given == recorded
