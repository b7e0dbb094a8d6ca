"""Turns a call's attempts into ZenML step runs. Each attempt is one version of the call's step."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from uuid import UUID

import orjson
from zenml.config.retry_config import StepRetryConfig
from zenml.config.step_configurations import (
    ArtifactConfiguration,
    GroupInfo,
    InputSpec,
    Step,
    StepConfiguration,
    StepSpec,
)
from zenml.enums import ExecutionStatus, StepType
from zenml.models import StepRunFilter, StepRunRequest, StepRunResponse, StepRunUpdate

from kitaru_zenml.backend import internals
from kitaru_zenml.backend.connection import client
from kitaru_zenml.backend.executions.runs import Run, clip, exception_info
from kitaru_zenml.backend.steps.artifacts import publish_value, source_of
from kitaru_zenml.engine.history import Entry, History
from kitaru_zenml.engine.journal import Record
from kitaru_zenml.engine.usage import Usage
from kitaru_zenml.engine.values import view

_STATUSES = {
    "done": ExecutionStatus.COMPLETED,
    "failed": ExecutionStatus.FAILED,
    "abandoned": ExecutionStatus.STOPPED,
}
_TEXT_LIMIT = 65_000


@dataclass
class _Published:
    """What ZenML has of one call."""

    ended: list[UUID] = field(default_factory=list)
    running: UUID | None = None
    succeeded: bool = False
    output: UUID | None = None
    # Somebody may have begun to publish the next attempt, and made its artifact.
    doubtful: bool = False
    # The newest version, if it has no artifacts. ZenML commits a step first, and all its links after.
    unlinked: UUID | None = None


def versions(run: Run, name: str) -> list[StepRunResponse]:
    """The step runs of one call, oldest first."""
    query = StepRunFilter(
        project=run.project, pipeline_run_id=run.model.id, name=f"equals:{name}", sort_by="version", size=1000
    )
    return list(client().zen_store.list_run_steps(query).items)


def as_version(step: Step, earlier: int) -> Step:
    """ZenML takes another version of a step only while its retries are not used up."""
    retry = {"retry": StepRetryConfig(max_retries=earlier) if earlier else None}
    parts = {
        part: getattr(step, part).model_copy(update=retry) for part in ("config", "step_config_overrides")
    }
    return step.model_copy(update=parts)


class StepRuns:
    """Publishing is idempotent: what an earlier worker may have published is looked up first."""

    def __init__(self, run: Run, history: History) -> None:
        self._run = run
        self._history = history
        self._origin = history.start.fields["launch"]["modules"]
        self._published: dict[str, _Published] = {}
        self.forget()

    def forget(self) -> None:
        """After a request failed, ZenML may or may not have carried it out."""
        self._published.clear()
        self._doubtful = set(self._history.calls)

    def show_running(self, entry: Entry, start: float) -> None:
        if entry.details.get("launched"):
            return
        state = self._state(entry)
        if state.running is None and len(state.ended) == len(entry.attempts) and entry.outcome is None:
            state.running = self._create(entry, state, start, status=ExecutionStatus.RUNNING)

    def publish(self, entry: Entry, attempt: Record) -> None:
        fields = attempt.fields
        if entry.kind == "note":
            self._run.annotate(fields["metadata"])
        # ZenML's launcher publishes the ordinary steps that it runs.
        if entry.kind != "checkpoint" and not (entry.kind == "step" and "reused" in fields):
            return
        if entry.details.get("launched"):
            state, number = self._complete_launched(entry, attempt), -1
        else:
            state, number = self._state(entry), entry.attempts.index(attempt)
            if state.unlinked and state.unlinked == [*state.ended, state.running][number]:
                self._link_again(entry, attempt, state)
        if number == len(state.ended):
            self._end(entry, attempt, state)
        # Apart from the step, since a crash may come between the two. ZenML keeps the last value of a key.
        usage = Usage.of([attempt])
        used = usage and usage.fields() | {"model": fields["requests"][-1]["model"]}
        if state.ended:
            self._run.annotate(fields.get("metadata", {}) | {"usage": used}, state.ended[number])

    def _link_again(self, entry: Entry, attempt: Record, state: _Published) -> None:
        """Give a step the links that a crash kept from it. An update can add only "manual" inputs."""
        assert state.unlinked
        outputs = self._outputs(entry, attempt, state) if state.succeeded else {}
        update = StepRunUpdate(loaded_artifact_versions=self._inputs(entry), outputs=outputs)
        client().zen_store.update_run_step(state.unlinked, update)
        state.unlinked = None

    def _complete_launched(self, entry: Entry, attempt: Record) -> _Published:
        """ZenML's launcher makes the step of a call that has a job, but the result is in the journal."""
        self._doubtful.add(entry.key)
        self._published.pop(entry.key, None)
        state = self._state(entry)
        if attempt.kind == "done" and state.succeeded and not state.output:
            update = StepRunUpdate(outputs=self._outputs(entry, attempt, state))
            client().zen_store.update_run_step(state.ended[-1], update)
        # It was reused or never launched, or its job died between recording the result and telling ZenML.
        elif (attempt.kind == "done" and not state.succeeded) or not (state.ended or state.running):
            self._end(entry, attempt, state)
        return state

    def _end(self, entry: Entry, attempt: Record, state: _Published) -> None:
        fields = attempt.fields
        ending: dict[str, Any] = {"status": _STATUSES[attempt.kind], "end_time": _time(fields["end"])}
        if attempt.kind == "done":
            ending["outputs"] = self._outputs(entry, attempt, state)
            if "reused" in fields:
                ending["status"] = ExecutionStatus.CACHED
        elif attempt.kind == "failed":
            ending["exception_info"] = exception_info(fields["error"])
        if state.running:
            client().zen_store.update_run_step(state.running, StepRunUpdate(**ending))
        state.ended.append(state.running or self._create(entry, state, fields["start"], **ending))
        state.running = None

    def artifact_with(self, result: Record) -> UUID | None:
        """The last checkpoint's artifact, if it holds the flow's result.

        A run's output must be a step's: `zenml artifact prune` deletes the files of any other, and
        then fails on the run's link to it.
        """
        for entry, attempt in reversed(self._history.attempts):
            if entry.kind == "checkpoint" and attempt.kind == "done":
                return self._state(entry).output if attempt.payload() == result.payload() else None
        return None

    def stop_unfinished(self) -> None:
        """When an execution ends for good, no step of it may stay running."""
        for entry in self._history.calls.values():
            if entry.kind == "checkpoint" and not entry.outcome and (running := self._state(entry).running):
                update = StepRunUpdate(status=ExecutionStatus.STOPPED, end_time=_time(None))
                client().zen_store.update_run_step(running, update)

    def _state(self, entry: Entry) -> _Published:
        if entry.key not in self._published:
            state = _Published(doubtful=entry.key in self._doubtful)
            for step in versions(self._run, entry.name) if state.doubtful else ():
                if step.status.is_finished:
                    state.ended.append(step.id)
                else:
                    state.running = step.id
                state.succeeded = step.status.is_successful
                state.unlinked = None if step.inputs or step.outputs else step.id
                if state.succeeded and step.outputs:
                    state.output = next(iter(step.outputs.values()))[0].id
            self._published[entry.key] = state
        return self._published[entry.key]

    def _definition(self, entry: Entry) -> dict[str, Any]:
        return self._history.definitions[entry.details["definition"]]

    def _output_name(self, entry: Entry) -> str:
        return self._definition(entry).get("output") or "output"

    def _outputs(self, entry: Entry, attempt: Record, state: _Published) -> dict[str, list[UUID]]:
        if entry.kind == "step":
            return {name: [UUID(artifact)] for name, artifact in orjson.loads(attempt.payload())}
        custom = self._definition(entry).get("output")
        name = custom or clip(f"{self._run.flow_name}::{entry.name}::output", 255)
        state.output = publish_value(
            self._run, attempt, name, self._origin, custom_name=bool(custom), may_exist=state.doubtful
        )
        return {self._output_name(entry): [state.output]}

    def _inputs(self, entry: Entry) -> dict[str, UUID]:
        """An artifact that has been deleted since is no input."""
        sources = {name: self._history.calls[key] for name, key in entry.details.get("inputs", {}).items()}
        return {name: output for name, source in sources.items() if (output := self._state(source).output)}

    def _create(self, entry: Entry, state: _Published, start: float, **more: Any) -> UUID:
        definition, inputs = self._definition(entry), self._inputs(entry)
        sources = {name: self._history.calls[entry.details["inputs"][name]] for name in inputs}
        step = self._step(entry, sources, list(more.get("outputs", [self._output_name(entry)])))
        request = StepRunRequest(
            project=self._run.project,
            pipeline_run_id=self._run.model.id,
            name=entry.name,
            start_time=_time(start),
            source_code=clip(definition["source"], _TEXT_LIMIT),
            docstring=clip(definition["doc"], _TEXT_LIMIT) or None,
            code_hash=definition["id"],
            inputs={name: [artifact] for name, artifact in inputs.items()},
            dynamic_config=as_version(step, len(state.ended)),
            **more,
        )
        return internals.id_of_new(client().zen_store.create_run_step, request)

    def _step(self, entry: Entry, sources: dict[str, Entry], outputs: list[str]) -> Step:
        definition, calls = self._definition(entry), self._history.calls
        parent = calls.get(entry.details.get("parent", ""))
        label = definition.get("type")
        config = StepConfiguration(
            name=entry.details["label"],
            parameters=view(entry.claim.payload()),
            outputs={name: ArtifactConfiguration(materializer_source=()) for name in outputs},
            enable_cache=bool(definition.get("cache")),
            step_type=StepType(label) if label in StepType.values() else None,
            group=GroupInfo(id=parent.key, name=parent.name) if parent else None,
            extra={"type": label} if label else {},
        )
        upstream = {calls[key].name for key in entry.details.get("after", ())}
        spec = StepSpec(
            source=source_of(definition["function"].replace("__main__", self._script(), 1)),
            invocation_id=entry.name,
            upstream_steps=sorted(upstream.union(source.name for source in sources.values())),
            inputs={
                name: InputSpec(step_name=source.name, output_name=self._output_name(source))
                for name, source in sources.items()
            },
        )
        return Step(spec=spec, config=config, step_config_overrides=config)

    def _script(self) -> str:
        return Path(self._origin["main"] or "__main__").stem


def _time(timestamp: float | None) -> datetime:
    moment = datetime.now(UTC) if timestamp is None else datetime.fromtimestamp(timestamp, UTC)
    return moment.replace(tzinfo=None)
