"""What a test learns of an execution that ran in memory."""

from __future__ import annotations

import functools
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Generic, TypeVar, cast

from kitaru_zenml.engine.flows import Ending
from kitaru_zenml.engine.gates import PendingWait
from kitaru_zenml.engine.history import STEP_KINDS, Entry, History
from kitaru_zenml.engine.journal import Record
from kitaru_zenml.engine.status import CALL_STATUSES
from kitaru_zenml.engine.status import ExecutionStatus as Status
from kitaru_zenml.engine.usage import Usage
from kitaru_zenml.engine.values import Codec, view
from kitaru_zenml.errors import KitaruExecutionError, KitaruPausedError

T = TypeVar("T", covariant=True)


@dataclass(frozen=True)
class CallOutcome:
    """A checkpoint call, as its last attempt left it."""

    name: str
    # The name without the number that tells repeated calls apart.
    checkpoint: str
    # "completed", "failed", "cancelled", or "interrupted" if the flow stopped first.
    status: str
    # As plain JSON, with large ones cut short.
    arguments: dict[str, Any]
    value: Any
    error: BaseException | None
    attempts: int
    # The call in whose body it was made.
    parent: str | None
    # Where the result came from if the body did not run, such as "cache".
    reused: str | None
    # What its body gave to `kitaru.log`.
    metadata: dict[str, Any]
    # In a replay of an export: whether its body ran, and the value or the exception that the export has.
    is_live: bool = False
    recorded: Any = None


@dataclass(frozen=True)
class GateOutcome:
    """A gate that the flow reached."""

    name: str
    question: str | None
    metadata: dict[str, Any]
    # "answered", "expired" or "waiting".
    status: str
    # What `kitaru.wait` returned.
    answer: Any


class Outcome(Generic[T]):
    """An execution that has run in memory."""

    def __init__(
        self,
        exec_id: str,
        history: History,
        codec: Codec,
        ending: Ending,
        recorded: Mapping[str, Record] | None = None,
        live: Collection[str] = (),
    ) -> None:
        self._recorded = recorded or {}
        self._live = live
        self.exec_id = exec_id
        self.status = Status(ending.status)
        self.exception = ending.error
        self._history = history
        self._codec = codec
        self._waiting = ending.waiting

    def __repr__(self) -> str:
        detail = self._waiting.name if self._waiting else self.exception and repr(self.exception)
        return f"<Outcome {self.status}{f': {detail}' if detail else ''}>"

    @property
    def result(self) -> T:
        """What the flow returned. If it failed, this raises its exception."""
        if self.exception:
            raise self.exception
        if self._waiting:
            name, question = self._waiting.name, self._waiting.details.get("question")
            raise KitaruPausedError(
                f"The flow has no result: it is paused at {name}{f' ({question})' if question else ''}. "
                f"To go on, give answers={{{name!r}: ...}}.",
                self.exec_id,
            )
        if self.status != Status.COMPLETED or self._history.end is None:
            raise KitaruExecutionError(
                f"The flow has no result: it is {self.status}.", self.exec_id, self.status
            )
        return cast(T, self._codec.decode(self._history.end.payload()))

    @property
    def pending_wait(self) -> PendingWait | None:
        return PendingWait.of(self._waiting) if self._waiting and self._waiting.kind == "gate" else None

    @property
    def ended_at(self) -> datetime:
        assert self._history.end
        return datetime.fromtimestamp(self._history.end.fields["at"], UTC)

    @functools.cached_property
    def calls(self) -> list[CallOutcome]:
        """In the order of calling."""
        return [self._call(entry) for entry in self._entries(*STEP_KINDS)]

    def call(self, name: str) -> CallOutcome:
        return self._call(self._history.named(name))

    @functools.cached_property
    def gates(self) -> list[GateOutcome]:
        return [self._gate(entry) for entry in self._entries("gate")]

    @property
    def metadata(self) -> dict[str, Any]:
        """What the flow's own code gave to `kitaru.log`."""
        notes = (note for entry in self._entries("note") for note in entry.attempts)
        return {name: value for note in notes for name, value in note.fields["metadata"].items()}

    @functools.cached_property
    def artifacts(self) -> dict[str, Any]:
        """The last value of each name, from `kitaru.save` or a checkpoint's named output."""
        definitions = self._history.definitions
        return {
            name: self._codec.decode(attempt.payload())
            for entry, attempt in self._history.attempts
            if attempt.kind == "done"
            and (name := definitions.get(entry.details.get("definition", ""), {}).get("output"))
        }

    @property
    def usage(self) -> Usage | None:
        return Usage.of(attempt for _, attempt in self._history.attempts)

    def _entries(self, *kinds: str) -> list[Entry]:
        return [entry for entry in self._history.calls.values() if entry.kind in kinds]

    def _last(self, entry: Entry, kind: str) -> Any:
        data = entry.attempts and entry.attempts[-1].kind == kind and entry.attempts[-1].payload()
        return self._codec.decode(data) if data else None

    def _call(self, entry: Entry) -> CallOutcome:
        last = entry.attempts[-1].fields if entry.attempts else {}
        parent = self._history.calls.get(entry.details.get("parent", ""))
        recorded = self._recorded[entry.key].payload() if entry.key in self._recorded else b""
        return CallOutcome(
            name=entry.name,
            checkpoint=entry.details["label"],
            status=CALL_STATUSES[entry.attempts[-1].kind] if entry.attempts else "interrupted",
            arguments=view(entry.claim.payload()),
            value=self._last(entry, "done"),
            error=self._last(entry, "failed"),
            attempts=len(entry.attempts),
            parent=parent.name if parent else None,
            reused=last.get("reused"),
            metadata=last.get("metadata", {}),
            is_live=entry.key in self._live,
            recorded=self._codec.decode(recorded) if recorded else None,
        )

    def _gate(self, entry: Entry) -> GateOutcome:
        gate, outcome = PendingWait.of(entry), entry.outcome
        status = "waiting"
        if outcome:
            status = "expired" if outcome.kind == "failed" or "expired" in outcome.fields else "answered"
        return GateOutcome(gate.name, gate.question, gate.metadata, status, self._last(entry, "done"))
