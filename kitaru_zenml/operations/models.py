"""What the client tells of executions, their calls and their artifacts."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from kitaru_zenml.backend import outputs
from kitaru_zenml.backend.runs import Run, in_utc
from kitaru_zenml.engine.gates import PendingWait
from kitaru_zenml.engine.history import STEP_KINDS, Entry, History
from kitaru_zenml.engine.journal import Record
from kitaru_zenml.engine.status import ExecutionStatus as Status
from kitaru_zenml.engine.values import Codec, Modules, view
from kitaru_zenml.runtime import answers, results

_CALL_STATUSES = {"done": "completed", "failed": "failed", "abandoned": "cancelled"}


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


@dataclass(frozen=True)
class ArtifactRef:
    name: str
    producing_call: str
    # ZenML's id, once it has been published.
    artifact_id: str | None
    _load: Callable[[], Any] = field(repr=False, compare=False)
    _view: Callable[[], Any] = field(repr=False, compare=False)

    def load(self) -> Any:
        """The value, of its own type. That may import the flow's module."""
        return self._load()

    def view(self) -> Any:
        """The value as plain JSON."""
        return self._view()


class Execution:
    """An execution as it was when it was fetched. Its journal is read when something needs it."""

    def __init__(self, run: Run, *, summary: bool = False) -> None:
        self.status = run.status()
        model = run.model
        self.exec_id = run.id
        self.flow_name = run.flow_name
        self.status_reason = model.get_body().status_reason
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
    def artifacts(self) -> list[ArtifactRef]:
        """The result of each finished call, under the name in its annotation or else the call's."""
        history = History(self._run.require_journal().read()) if self._history is None else self._history
        published = outputs.published_ids(self._run)
        found = []
        for entry in self._steps:
            if not entry.outcome or entry.outcome.kind != "done":
                continue
            if entry.kind == "checkpoint":
                name = history.definitions[entry.details["definition"]].get("output") or entry.name
                found.append(
                    self._artifact(name, entry.name, entry.outcome, published.get(entry.outcome.seq))
                )
                continue
            for name, artifact_id in view(entry.outcome.payload()):
                load = functools.partial(outputs.load, artifact_id)
                name = entry.name if name == "output" else name
                found.append(
                    ArtifactRef(name, entry.name, artifact_id, load, functools.partial(_as_view, load))
                )
        return found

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
        end = self._history.end if self._history and self.status == Status.COMPLETED else None
        return self._artifact("output", self.flow_name, end, None) if end else None

    def _artifact(self, name: str, call: str, record: Record, artifact_id: str | None) -> ArtifactRef:
        assert self._history
        load = functools.partial(results.load, self._run, self._history, record)
        return ArtifactRef(name, call, artifact_id, load, lambda: view(record.payload()))

    def _call(self, history: History, entry: Entry) -> CheckpointCall:
        last = entry.attempts[-1] if entry.attempts else None
        if last and (entry.outcome or self.status != Status.RUNNING):
            status = _CALL_STATUSES[last.kind]
        else:
            status = {Status.RUNNING: "running", Status.CANCELLED: "cancelled"}.get(
                self.status, "interrupted"
            )
        parent = history.calls.get(entry.details.get("parent", ""))
        return CheckpointCall(
            name=entry.name,
            status=status,
            call_id=entry.key,
            checkpoint_type=history.definitions[entry.details["definition"]].get("type"),
            parent=parent.name if parent else None,
            started_at=datetime.fromtimestamp(last.fields["start"], UTC) if last else None,
            ended_at=datetime.fromtimestamp(last.fields["end"], UTC) if last else None,
            attempts=len(entry.attempts),
            reused=last.fields.get("reused") if last else None,
            arguments=view(entry.claim.payload()),
            failure=FailureInfo.of(last) if last and last.kind == "failed" else None,
        )


def _as_view(load: Callable[[], Any]) -> Any:
    return view(Codec(Modules()).argument(load()).data)
