"""What the client tells of executions, their calls and their artifacts."""

from __future__ import annotations

import functools
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from kitaru_zenml.backend.executions.runs import Run, in_utc
from kitaru_zenml.backend.steps import outputs
from kitaru_zenml.engine.gates import PendingWait
from kitaru_zenml.engine.history import STEP_KINDS, Entry, History
from kitaru_zenml.engine.journal import Record
from kitaru_zenml.engine.status import CALL_STATUSES
from kitaru_zenml.engine.status import ExecutionStatus as Status
from kitaru_zenml.engine.usage import Usage
from kitaru_zenml.engine.values import view
from kitaru_zenml.errors import KitaruJournalError
from kitaru_zenml.runtime.steering import answers, artifacts, control
from kitaru_zenml.runtime.steering.artifacts import ArtifactRef


@dataclass(frozen=True)
class FailureInfo:
    exception_type: str | None
    message: str
    traceback: str

    @classmethod
    def of(cls, record: Record) -> FailureInfo:
        error = record.fields["error"]
        return cls(error["type"], error["message"], error["traceback"])


@dataclass(frozen=True)
class CheckpointCall:
    name: str
    # "running", "completed", "failed", "cancelled", or "interrupted" if its worker stopped first.
    status: str
    call_id: str | None = None
    checkpoint_type: str | None = None
    # The checkpoint in whose body it was called.
    parent: str | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None
    attempts: int = 0
    # Where the result came from if the body did not run: "replay", "override" or "cache".
    reused: str | None = None
    arguments: dict[str, Any] = field(default_factory=dict)
    failure: FailureInfo | None = None
    # Over all its attempts. None if it asked no model, or was reused.
    usage: Usage | None = None
    metadata: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class GateAnswer:
    name: str
    question: str | None
    # "answered", "expired", or "reused" if a replay took the answer over.
    status: str
    # As plain JSON. None until the flow has taken it.
    answer: Any
    answered_by: str | None
    answered_at: datetime | None

    @classmethod
    def of(cls, entry: Entry) -> GateAnswer:
        taken = entry.outcome.fields if entry.outcome else {}
        # ZenML knows only the account, which for a link or a webhook is the server's own.
        ours = entry.answered
        given = ours.fields if ours else taken
        has_expired = "expired" in taken or "error" in taken
        return cls(
            entry.name,
            entry.details.get("question"),
            "expired" if has_expired else "reused" if "reused" in taken else "answered",
            view(entry.outcome.payload()) if entry.outcome and "error" not in taken else None,
            given.get("by"),
            datetime.fromtimestamp(given["at"], UTC) if given.get("at") else None,
        )


class Execution:
    """An execution as it was when it was fetched. Its journal is read when something needs it."""

    def __init__(self, run: Run, *, summary: bool = False) -> None:
        self.status = run.status()
        model = run.model
        self.exec_id = run.id
        self.flow_name = run.flow_name
        self.status_reason = model.get_body().status_reason
        if run.is_queued and run.awaits_its_job:
            self.status_reason = "Its job has been submitted, and has not started yet."
        self.started_at = in_utc(model.start_time)
        self.ended_at = in_utc(model.end_time)
        self.stack_name = model.stack.name if model.stack else None
        self.original_exec_id = str(model.original_run.id) if model.original_run else None
        info = model.exception_info if self.status == Status.FAILED else None
        self.failure = FailureInfo(info.source, info.message or "", info.traceback) if info else None
        self._run = run
        self._summary = summary

    def __repr__(self) -> str:
        return f"<Execution {self.exec_id} of {self.flow_name}: {self.status}>"

    def refresh(self) -> Execution:
        return Execution(self._run.copy().refresh())

    @functools.cached_property
    def pending_wait(self) -> PendingWait | None:
        # A list of many executions asks ZenML, and does not read their journals.
        return answers.pending(self._run, None if self._summary else self._history)

    @functools.cached_property
    def arguments(self) -> dict[str, Any]:
        """The flow's arguments as plain JSON, with large ones cut short."""
        shown = self._run.model.run_metadata.get("arguments")
        return shown if isinstance(shown, dict) else {}

    @property
    def result(self) -> Any:
        """What the flow returned, or None if it has not completed. That may import the flow's module."""
        return self._output.load() if self._output else None

    @property
    def result_view(self) -> Any:
        """The result as plain JSON."""
        return self._output.view() if self._output else None

    @functools.cached_property
    def checkpoints(self) -> list[CheckpointCall]:
        if self._history is None:
            return [CheckpointCall(name, status) for name, status in outputs.step_statuses(self._run)]
        return [self._call(self._history, entry) for entry in self._steps]

    @functools.cached_property
    def gates(self) -> list[GateAnswer]:
        """The gates that are no longer open."""
        calls = self._history.calls.values() if self._history else ()
        gates = (entry for entry in calls if entry.kind == "gate")
        return [GateAnswer.of(entry) for entry in gates if entry.outcome or entry.answered]

    @functools.cached_property
    def artifacts(self) -> list[ArtifactRef]:
        """Newest first."""
        return artifacts.newest_first(self._run, self._history or control.history_of(self._run))

    @functools.cached_property
    def usage(self) -> Usage | None:
        """Tokens and cost of this execution's own model requests, or None if it made none."""
        # A worker publishes the sum when it stops, which spares a list the journals.
        if not self._summary or self.status in (Status.RUNNING, Status.CRASHED):
            # One journal that cannot be read must not hide every other execution.
            with suppress(KitaruJournalError) if self._summary else nullcontext():
                if self._history:
                    return Usage.of(attempt for _, attempt in self._history.attempts)
        return self.published_usage

    @property
    def published_usage(self) -> Usage | None:
        """The usage as of the last time that a worker stopped, which needs no journal."""
        published = self._run.model.run_metadata.get("usage")
        return Usage.from_fields(published) if isinstance(published, dict) else None

    @functools.cached_property
    def metadata(self) -> dict[str, Any]:
        """What the flow's own code gave to `kitaru.log`."""
        notes = (
            (attempt for entry, attempt in self._history.attempts if entry.kind == "note")
            if self._history
            else ()
        )
        return {name: value for note in notes for name, value in note.fields["metadata"].items()}

    @functools.cached_property
    def _history(self) -> History | None:
        journal = self._run.journal
        return History(journal.read()) if journal.exists() else None

    @property
    def _steps(self) -> list[Entry]:
        calls = self._history.calls.values() if self._history else ()
        return [entry for entry in calls if entry.kind in STEP_KINDS]

    @property
    def _output(self) -> ArtifactRef | None:
        history = self._history if self.status == Status.COMPLETED else None
        if not (history and history.end):
            return None
        return artifacts.recorded(self._run, history, history.end, "output", self.flow_name, None)

    def _status_of(self, entry: Entry) -> str:
        if entry.attempts and (entry.outcome or self.status != Status.RUNNING):
            return CALL_STATUSES[entry.attempts[-1].kind]
        return {Status.RUNNING: "running", Status.CANCELLED: "cancelled"}.get(self.status, "interrupted")

    def _call(self, history: History, entry: Entry) -> CheckpointCall:
        last = entry.attempts[-1] if entry.attempts else None
        parent = history.calls.get(entry.details.get("parent", ""))
        return CheckpointCall(
            name=entry.name,
            status=self._status_of(entry),
            call_id=entry.key,
            checkpoint_type=history.definitions[entry.details["definition"]].get("type"),
            parent=parent.name if parent else None,
            started_at=datetime.fromtimestamp(last.fields["start"], UTC) if last else None,
            ended_at=datetime.fromtimestamp(last.fields["end"], UTC) if last else None,
            attempts=len(entry.attempts),
            reused=last.fields.get("reused") if last else None,
            arguments=view(entry.claim.payload()),
            failure=FailureInfo.of(last) if last and last.kind == "failed" else None,
            usage=Usage.of(entry.attempts),
            metadata=last.fields.get("metadata", {}) if last else {},
        )
