"""An execution as calls in time. No value is read until one call is asked for."""

from __future__ import annotations

import bisect
import functools
import itertools
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from kitaru_zenml.backend.executions import runs
from kitaru_zenml.backend.plugin.step_operator import operator_for
from kitaru_zenml.backend.steps import outputs
from kitaru_zenml.engine.history import STEP_KINDS, Entry, History
from kitaru_zenml.engine.journal import Record
from kitaru_zenml.engine.status import ExecutionStatus as Status
from kitaru_zenml.engine.usage import Usage
from kitaru_zenml.engine.values import view
from kitaru_zenml.errors import KitaruNotFoundError
from kitaru_zenml.operations import conversations
from kitaru_zenml.operations.models import Execution, FailureInfo, GateAnswer
from kitaru_zenml.runtime.disclosure import OutboundMask
from kitaru_zenml.runtime.steering import standing, waking
from kitaru_zenml.runtime.workers import logs
from kitaru_zenml.runtime.workers.logs import LogEntry

_WAITS = ("gate", "timer")
_SOON = 10.0


@dataclass(frozen=True)
class Stretch:
    """An attempt, or a wait."""

    start: float
    end: float
    # "done", "failed", "abandoned", "reused", "running" or "waiting".
    state: str


@dataclass(frozen=True)
class Row:
    # The call's place in the journal.
    seq: int
    name: str
    kind: str
    type: str | None
    depth: int
    status: str
    reused: str | None
    stretches: list[Stretch]
    usage: Usage | None
    answered_by: str | None
    answered_at: datetime | None

    @property
    def is_wait(self) -> bool:
        return self.kind in _WAITS

    @property
    def seconds(self) -> float:
        return sum(one.end - one.start for one in self.stretches)


@dataclass(frozen=True)
class CallDetail:
    row: Row
    arguments: dict[str, Any]
    has_output: bool
    output: Any
    # By the number of the attempt.
    failures: dict[int, FailureInfo]
    metadata: dict[str, Any]
    logs: list[LogEntry]

    @property
    def conversation(self) -> list[conversations.Turn]:
        """Empty unless the call is a model request."""
        is_request = self.row.type == "llm_call" or self.row.usage is not None
        return conversations.turns(self.arguments, self.output) if is_request else []


class Timeline(Execution):
    def __init__(self, exec_id: str) -> None:
        super().__init__(runs.find(exec_id))

    @property
    def has_journal(self) -> bool:
        return self._history is not None

    @property
    def history(self) -> History | None:
        return self._history

    def add_secrets_to(self, mask: OutboundMask) -> None:
        mask.cover(self._run, self._history)

    @property
    def is_moving(self) -> bool:
        """Whether it runs, or a supervisor is about to resume it."""
        if self._history and self.status in (Status.PAUSED, Status.CRASHED):
            due = waking.due(self._run, self._history, self.status)
            return due is not None and due < time.time() + _SOON
        return self.status == Status.RUNNING

    @property
    def condition(self) -> str | None:
        """Names the open gate's present asking."""
        return operator_for(self._run).open_condition(self._run)

    @property
    def rejection(self) -> str | None:
        """Why the flow's own validation refused the open gate's last answer."""
        entry = standing.open_gate(self._run, self._history) if self._history else None
        return entry.attempts[-1].fields.get("reason") if entry and entry.attempts else None

    @property
    def wakes_at(self) -> float | None:
        return standing.wakes_at(self._history) if self._history and self.status == Status.PAUSED else None

    @functools.cached_property
    def rows(self) -> list[Row]:
        """In the order of calling, with children under their parent."""
        children: dict[str | None, list[Entry]] = defaultdict(list)
        for entry in self._history.calls.values() if self._history else ():
            if entry.kind in (*STEP_KINDS, *_WAITS):
                children[entry.details.get("parent")].append(entry)

        def below(parent: str | None, depth: int) -> Iterator[Row]:
            for entry in children.pop(parent, ()):
                yield self.row(entry, depth)
                yield from below(entry.key, depth + 1)

        # Whatever is left has a parent that is no step.
        return [row for parent in list(children) for row in below(parent, 0)]

    @functools.cached_property
    def named_outputs(self) -> dict[str, Entry]:
        """The last call that gave a value to each name, newest first."""
        found: dict[str, Entry] = {}
        for entry, attempt in reversed(self._history.attempts) if self._history else ():
            if attempt.kind == "done" and (name := self._definition(entry).get("output")):
                found.setdefault(name, entry)
        return found

    def call(self, seq: int) -> CallDetail:
        history = self._journal
        entry = next((one for one in history.calls.values() if one.claim.seq == seq), None)
        if entry is None or entry.kind not in (*STEP_KINDS, *_WAITS):
            raise KitaruNotFoundError(f"Execution {self.exec_id} has no such call.")
        last = entry.attempts[-1] if entry.attempts else None
        done = last if last and last.kind == "done" and entry.kind != "timer" else None
        output = view(done.payload()) if done else None
        if output and entry.kind == "step":
            output = {name: outputs.view(artifact_id) for name, artifact_id in output}
        attempts = enumerate(entry.attempts, 1)
        return CallDetail(
            self.row(entry),
            view(entry.claim.payload()),
            done is not None,
            output,
            {number: FailureInfo.of(one) for number, one in attempts if one.kind == "failed"},
            last.fields.get("metadata", {}) if last else {},
            [line for line in self.logs(entry.name) if line.stream != "error"],
        )

    def logs(self, call: str | None = None) -> list[LogEntry]:
        history = self._journal
        return list(logs.read(self._records, history, call))

    @property
    def _journal(self) -> History:
        return self._history or History(self._run.require_journal().read())

    @functools.cached_property
    def _records(self) -> list[Record]:
        return self._run.journal.read() if self._run.journal.exists() else []

    @functools.cached_property
    def _history(self) -> History | None:
        return History(self._records) if self._records else None

    @functools.cached_property
    def _clock(self) -> tuple[list[int], list[float]]:
        """Records that tell the time, and the latest time told up to each."""
        told = {0: self.started_at.timestamp() if self.started_at else time.time()}
        for record in self._records:
            if record.kind in ("done", "failed", "abandoned", "woken", "answered"):
                told[record.seq] = record.fields.get("end") or record.fields.get("at") or 0.0
        return list(told), list(itertools.accumulate(told.values(), max))

    def _time_of(self, record: Record) -> float:
        """An estimate: the journal notes when an attempt began only once it has ended."""
        places, times = self._clock
        return times[bisect.bisect(places, record.seq) - 1]

    def _definition(self, entry: Entry) -> dict[str, Any]:
        return self._journal.definitions.get(entry.details.get("definition", ""), {})

    def row(self, entry: Entry, depth: int = 0) -> Row:
        ended = [one for one in entry.attempts if one.kind != "rejected"]
        reused = ended[-1].fields.get("reused") if ended else None
        stretches = [
            Stretch(one.fields["start"], one.fields["end"], "reused" if "reused" in one.fields else one.kind)
            for one in ended
        ]
        is_answered = entry.kind == "gate" and (entry.outcome or entry.answered)
        answer = GateAnswer.of(entry) if is_answered else None
        status = answer.status if answer else self._status_while_waiting(entry) or self._status_of(entry)
        if entry.kind in _WAITS and not reused:
            end = stretches[-1].end if entry.outcome else (self.ended_at and self.ended_at.timestamp())
            stretches = [Stretch(self._time_of(entry.claim), end or time.time(), "waiting")]
        elif status == "running":
            start = self._time_of(ended[-1] if ended else entry.claim)
            stretches.append(Stretch(start, max(start, time.time()), "running"))
        return Row(
            entry.claim.seq,
            entry.name,
            entry.kind,
            self._definition(entry).get("type"),
            depth,
            status,
            reused,
            stretches,
            Usage.of(entry.attempts),
            answer.answered_by if answer else None,
            answer.answered_at if answer else None,
        )

    def _status_while_waiting(self, entry: Entry) -> str | None:
        if entry.outcome:
            return None
        if entry.kind not in _WAITS:
            # A span, such as a node of a graph, stays open while a gate in it waits.
            return "paused" if "span" in entry.details and self.status == Status.PAUSED else None
        return "waiting" if self.status in (Status.RUNNING, Status.PAUSED) else "interrupted"
