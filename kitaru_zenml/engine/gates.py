"""Gates and timers: the calls that pause an execution."""

from __future__ import annotations

import json
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from pydantic import TypeAdapter, ValidationError

from kitaru_zenml.engine.calls import Call, cannot_store
from kitaru_zenml.engine.execution import Execution
from kitaru_zenml.engine.history import Entry
from kitaru_zenml.engine.host import Reply
from kitaru_zenml.engine.journal import Record
from kitaru_zenml.engine.scopes import Scope
from kitaru_zenml.engine.signals import Halted, Suspended
from kitaru_zenml.engine.values import Unstorable, view
from kitaru_zenml.errors import KitaruContextError, KitaruError, KitaruWaitTimeoutError

NO_DEFAULT: Any = object()
# A timer with less than this left is slept through, which is cheaper than a pause and a resume.
SHORT_SLEEP = 60.0


@dataclass(frozen=True)
class Gate:
    name: str
    question: str | None = None
    schema: dict[str, Any] = field(default_factory=dict)
    # Builds the Python value from a JSON answer. It may know rules that the JSON schema cannot hold.
    adapter: TypeAdapter[Any] | None = None
    timeout: float | None = None
    default: Any = NO_DEFAULT
    metadata: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class PendingWait:
    """A gate that is waiting for its answer."""

    name: str
    question: str | None
    # The JSON schema of the answer. It is empty if any JSON value will do.
    schema: dict[str, Any]
    metadata: dict[str, Any]
    deadline: datetime | None = None

    @classmethod
    def of(cls, entry: Entry) -> PendingWait:
        details = entry.details
        deadline = entry.asked and entry.asked.fields["deadline"]
        return cls(
            entry.name,
            details.get("question"),
            details.get("schema", {}),
            details.get("metadata", {}),
            datetime.fromtimestamp(deadline, UTC) if deadline else None,
        )

    @property
    def is_overdue(self) -> bool:
        return self.deadline is not None and self.deadline <= datetime.now(UTC)


def wait(scope: Scope, gate: Gate) -> Any:
    execution = scope.execution
    _refuse_in_checkpoint(scope, "kitaru.wait()")
    if isinstance(execution.signal, Suspended) and execution.signal.entry.details["scope"] != scope.path:
        execution.also_waiting.add(scope.path)
    try:
        metadata = view(execution.codec.encode(gate.metadata))
    except Unstorable as refusal:
        raise cannot_store(f"The metadata of gate {gate.name}", "metadata", refusal) from None
    shown = {"question": gate.question, "schema": gate.schema, "metadata": gate.metadata}
    entry = execution.claim(
        scope,
        "gate",
        gate.name,
        execution.arguments({name: value for name, value in shown.items() if value}),
        **shown | {"metadata": metadata, "timeout": gate.timeout},
    )
    call = Call(scope, entry)
    if entry.outcome is None:
        _refuse_if_cancelling(scope)
        if entry.asked:
            _take(call, gate, _reply(execution, entry.asked))
        elif not entry.askings:
            call.reuse()
    if entry.outcome is None:
        execution.stop(Suspended(entry))
    return call.result()


def asking(entry: Entry, now: float) -> dict[str, Any]:
    """The fields of the record that puts a gate to people. Its deadline runs from now."""
    deadline = now + entry.details["timeout"] if "timeout" in entry.details else None
    # ZenML's wait conditions are answered once and named uniquely, so a gate asked again takes a new one.
    condition = f"{entry.name}#{entry.askings + 1}" if entry.askings else entry.name
    return {"key": entry.key, "condition": condition, "deadline": deadline}


def sleep(scope: Scope, seconds: float) -> None:
    execution = scope.execution
    _refuse_in_checkpoint(scope, "kitaru.sleep()")
    entry = execution.claim(
        scope, "timer", "sleep", execution.arguments({}), until=execution.clock() + seconds
    )
    call = Call(scope, entry)
    if entry.outcome is None and not call.reuse():
        if entry.details["until"] - execution.clock() > SHORT_SLEEP:
            _refuse_if_cancelling(scope)
            execution.stop(Suspended(entry))
        if execution.skip:
            execution.skip(max(entry.details["until"] - execution.clock(), 0))
        else:
            for pause in call.pauses(entry.details["until"], execution.clock):
                time.sleep(pause)
        call.succeed(None)


def _reply(execution: Execution, asked: Record) -> Reply | None:
    try:
        return execution.replies(asked)
    except KitaruError as error:
        execution.stop(Halted(error))


def _take(call: Call, gate: Gate, reply: Reply | None) -> None:
    if reply is None:
        return
    if reply.expired and gate.default is NO_DEFAULT:
        call.fail(KitaruWaitTimeoutError(f"Gate {call.entry.name} was not answered in time."))
    elif reply.expired:
        call.succeed(gate.default, expired=True)
    elif gate.adapter is None:
        call.succeed(reply.value, by=reply.by, at=reply.at)
    else:
        try:
            value = gate.adapter.validate_json(json.dumps(reply.value))
        except ValidationError as error:
            reasons = (": ".join([*map(str, problem["loc"]), problem["msg"]]) for problem in error.errors())
            call.execution.record("rejected", {"key": call.entry.key, "reason": "; ".join(reasons)})
        else:
            call.succeed(value, by=reply.by, at=reply.at)


def _refuse_if_cancelling(scope: Scope) -> None:
    # Even in a clean-up: an execution that is being cancelled never pauses.
    if scope.execution.cancel_requested():
        scope.execution.cancel()


def _refuse_in_checkpoint(scope: Scope, what: str) -> None:
    if scope.call:
        raise KitaruContextError(
            f"{what} was called inside checkpoint {scope.call.name}, whose effects would repeat when the "
            "flow resumes. Call it in the flow's body, between checkpoints."
        )
