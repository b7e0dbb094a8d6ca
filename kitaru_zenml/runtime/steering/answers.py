"""Checks an answer and gives it to the open gate."""

from __future__ import annotations

import getpass
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kitaru_zenml.backend.executions.runs import Run
from kitaru_zenml.backend.plugin.step_operator import operator_for
from kitaru_zenml.engine.gates import PendingWait
from kitaru_zenml.engine.history import Entry, History
from kitaru_zenml.engine.journal import Record, Writer
from kitaru_zenml.engine.status import ExecutionStatus as Status
from kitaru_zenml.errors import KitaruOwnershipError, KitaruStateError, KitaruUsageError
from kitaru_zenml.runtime import notices
from kitaru_zenml.runtime.steering import answer_rules, recovery, standing
from kitaru_zenml.runtime.workers import worker


def answer(
    run: Run,
    value: Any,
    name: str | None,
    *,
    left_until: float | None,
    by: str | None = None,
    condition: str | None = None,
) -> Record | None:
    """Gives the journal's record of the answer, if the journal is here.

    Until `left_until`, or for good if that is None, a supervisor leaves the resuming to the caller.
    `condition` names the one asking of the gate that the answer is for.
    """
    value = answer_rules.as_answer(value)
    with _alone(run, name) as writer:
        history = History(writer.records) if writer else None
        if condition not in (None, operator_for(run).open_condition(run)):
            raise KitaruStateError(f"Gate {name} is no longer open.")
        gate, entry = target(run, history, name), history and standing.open_gate(run, history)
        if gate.is_overdue:
            raise _too_late(run, gate, is_waiting=True)
        answer_rules.check_fit(gate, value)
        if entry and entry.asked and run.published_status != Status.PAUSED:  # its worker died opening it
            operator_for(run).open(run, entry.asked.fields["condition"], gate)
        with recovery.advising(lambda: recovery.command(run, "resume")):  # the answer may have arrived
            if not operator_for(run).answer(run, value, gate.deadline.timestamp() if gate.deadline else None):
                raise _too_late(run, gate, is_waiting=True)
            if not (writer and entry):
                return None
            who = by or local_user()
            return writer.append(
                "answered", {"key": entry.key, "by": who, "at": time.time(), "left_until": left_until}
            )


def local_user() -> str:
    return f"{_user()} on {socket.gethostname()}"


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container may run under a number with no name
        return "somebody"


def _too_late(run: Run, gate: PendingWait, *, is_waiting: bool) -> KitaruStateError:
    assert gate.deadline
    advice = f" To go on without an answer: kitaru executions resume {run.id}" if is_waiting else ""
    return KitaruStateError(
        f"The deadline of gate {gate.name} passed at {notices.moment(gate.deadline)}.{advice}"
    )


def _how_it_closed(run: Run, entry: Entry) -> str:
    if entry.asked:
        reply = operator_for(run).reply(run, entry.asked.fields["condition"], entry.asked.fields["deadline"])
        if reply is None:
            # ZenML closes the gate of a cancelled run before it changes the status.
            status = Status.CANCELLED if run.journal.cancel_requested() else run.published_status
            return f"Gate {entry.name} of execution {run.id} is not open: it is {status}."
        if reply.expired:
            return str(_too_late(run, PendingWait.of(entry), is_waiting=not entry.outcome))
    return f"Gate {entry.name} of execution {run.id} has been answered already."


def target(run: Run, history: History | None, name: str | None) -> PendingWait:
    """The open gate, provided that it is surely the one that the caller means."""
    gate = pending(run, history)
    gates = {entry.name: entry for entry in history.calls.values() if entry.kind == "gate"} if history else {}
    others = [other for other, entry in gates.items() if entry.askings and (not gate or other != gate.name)]
    if name in others or (name is None and gate is None and others):
        advice = f" Gate {gate.name} is open." if gate else ""
        raise KitaruStateError(_how_it_closed(run, gates[name or others[-1]]) + advice)
    if gate is None:
        raise KitaruStateError(f"Execution {run.id} has no open gate: it is {run.published_status}.")
    if name is not None and name != gate.name:
        raise KitaruUsageError(
            f"Execution {run.id} has no open gate named {name!r}. Gate {gate.name} is open."
        )
    # An answer that was meant for an earlier gate, and came twice or late, would otherwise approve this one.
    several = history is None or others or (history.end and history.end.fields.get("also_waiting"))
    if name is None and several:
        raise KitaruUsageError(
            "An answer with no gate's name is ambiguous here, as the execution "
            f"{'has' if history else 'may have'} more than one gate. {notices.how_to_answer(run.id, gate)}"
        )
    return gate


def pending(run: Run, history: History | None) -> PendingWait | None:
    if run.published_status not in (Status.PAUSED, Status.RUNNING):
        return None
    entry = history and standing.open_gate(run, history)
    return PendingWait.of(entry) if entry else operator_for(run).describe(run)


@contextmanager
def _alone(run: Run, name: str | None) -> Iterator[Writer | None]:
    """Own the journal meanwhile. On SQLite, ZenML would take both of two answers that come together."""
    if not run.journal.exists():
        run.refresh()
        yield None
        return
    _require_open(run, name)  # first, so as to stand in no worker's way
    try:
        writer = worker.own(run)
    except KitaruOwnershipError:
        _require_open(run, name)
        raise
    with writer:
        _require_open(run, name)
        yield writer


def _require_open(run: Run, name: str | None) -> None:
    if operator_for(run).open_condition(run.refresh()) is None:
        target(run, History(run.journal.read()), name)  # raises, with the reason
    if run.journal.cancel_requested():
        raise KitaruStateError(f"Execution {run.id} is being cancelled, and takes no answer.")
