"""The `kitaru` step operator: the one implementation of gates, as ZenML wait conditions."""

from __future__ import annotations

import uuid
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, cast

import zenml
from zenml.client import Client
from zenml.config.source import Source
from zenml.config.step_configurations import Step, StepConfiguration, StepSpec
from zenml.config.step_run_info import StepRunInfo
from zenml.enums import (
    ExecutionStatus,
    MetadataResourceTypes,
    RunWaitConditionResolution,
    RunWaitConditionStatus,
    RunWaitConditionType,
    StackComponentType,
)
from zenml.exceptions import IllegalOperationError
from zenml.models import (
    ComponentResponse,
    RunMetadataResource,
    RunWaitConditionFilter,
    RunWaitConditionRequest,
    RunWaitConditionResolveRequest,
    RunWaitConditionResponse,
    StackResponse,
    StepRunResponse,
)
from zenml.orchestrators.publish_utils import publish_successful_step_run
from zenml.step_operators.base_step_operator import BaseStepOperator

from kitaru_zenml.backend import internals
from kitaru_zenml.backend.connection import calling_zenml
from kitaru_zenml.backend.executions.runs import Run, clip, in_utc, metadata_key
from kitaru_zenml.backend.plugin import flavor
from kitaru_zenml.backend.steps import step_runs
from kitaru_zenml.engine import gates
from kitaru_zenml.engine.gates import PendingWait
from kitaru_zenml.engine.history import Entry
from kitaru_zenml.engine.host import Reply
from kitaru_zenml.errors import KitaruStateError, KitaruUsageError

# ZenML closes a condition only with an answer that fits its schema, or by stopping the run for good.
# So the schema of a gate with a deadline also takes this value, which means that time ran out.
_EXPIRED = "kitaru:timed-out"
_QUESTION_LIMIT = 255
_QUESTION = "kitaru_question"
_DEADLINE = "kitaru_deadline"
_IN_NO_STACK = uuid.UUID(int=0)

# The key, in a step's `extra`, of the wait condition that the step opens.
CONDITION = "kitaru_gate"


@zenml.step(enable_cache=False, enable_step_logs=False)
def open_gate() -> None:
    """Stands for a gate in its run. The `kitaru` step operator opens the gate, and runs no code."""


class KitaruStepOperator(BaseStepOperator):
    """Starts no compute. It opens a gate, reports on it, answers it and cancels it."""

    @property
    def config(self) -> flavor.KitaruStepOperatorConfig:
        return cast(flavor.KitaruStepOperatorConfig, self._config)

    def submit(self, info: StepRunInfo, entrypoint_command: list[str], environment: dict[str, str]) -> None:
        if CONDITION not in info.config.extra:
            raise KitaruUsageError(
                f"Step {info.pipeline_step_name} was given to step operator {self.name}, which only opens "
                "gates. Name another: step_operator=NAME."
            )
        # In this order, a crash leaves no open gate with an unfinished step, which nobody would come back to.
        publish_successful_step_run(info.step_run_id, {})
        _create_condition(info.snapshot.project_id, info.run_id, info.config.extra[CONDITION])

    def get_status(self, step_run: StepRunResponse) -> ExecutionStatus:
        return Client().get_run_step(step_run.id, hydrate=False).status

    def cancel(self, step_run: StepRunResponse) -> None:
        """A gate's step has ended by the time that `submit` returns."""

    def asking(self, entry: Entry, now: float) -> dict[str, Any]:
        """The record that puts a gate to people, with the stack's deadline unless it has its own."""
        fields = gates.asking(entry, now)
        if fields["deadline"] is None and self.config.default_timeout:
            fields["deadline"] = now + self.config.default_timeout
        return fields

    def open(self, run: Run, condition: str, gate: PendingWait) -> None:
        """Open a gate. Opening it again changes nothing."""
        schema = gate.schema
        if gate.deadline and schema:
            rest = {key: value for key, value in schema.items() if key != "$defs"}
            schema = {"anyOf": [rest, {"const": _EXPIRED}], "$defs": schema.get("$defs", {})}
        question = clip(gate.question, _QUESTION_LIMIT) if gate.question else None
        # A flow's metadata may come from a model, and must not pass for the question or the deadline.
        metadata = {key: value for key, value in gate.metadata.items() if key not in (_QUESTION, _DEADLINE)}
        if question != gate.question:
            metadata[_QUESTION] = gate.question
        if gate.deadline:
            metadata[_DEADLINE] = gate.deadline.isoformat()
        fields = {
            "name": condition,
            "question": question,
            "data_schema": schema,
            "metadata": {metadata_key(key): value for key, value in metadata.items() if value is not None},
        }
        with calling_zenml(f"open gate {gate.name}"):
            if self.id != _IN_NO_STACK:
                if not (launched := step_runs.versions(run, condition)):
                    return self._launch(run, fields)
                if not launched[-1].status.is_finished:  # its worker died
                    publish_successful_step_run(launched[-1].id, {})
            return _create_condition(run.project, run.model.id, fields)

    def _launch(self, run: Run, fields: dict[str, Any]) -> None:
        """Have ZenML's launcher run the gate's step, which it does by calling `submit`."""
        config = StepConfiguration(
            name=fields["name"],
            step_operator=self.name,
            enable_cache=False,
            enable_step_logs=False,
            extra={CONDITION: fields},
        )
        source = Source.from_import_path(f"{__name__}.open_gate")
        spec = StepSpec(source=source, invocation_id=config.name, upstream_steps=[])
        assert run.model.snapshot and run.model.orchestrator_run_id
        with internals.on_stack(run.stack):
            step = Step(spec=spec, config=config, step_config_overrides=config)
            internals.launch_step(run.model.snapshot, step, run.model.orchestrator_run_id)

    def open_condition(self, run: Run) -> str | None:
        """The name of the condition that was waiting for an answer when the run was read."""
        pending = run.model.active_wait_condition
        return pending.name if pending else None

    def describe(self, run: Run) -> PendingWait | None:
        """The open gate as far as ZenML knows it, which needs no journal."""
        pending = run.model.active_wait_condition
        if pending is None:
            return None
        with calling_zenml(f"read gate {pending.name}"):
            metadata, schema = dict(pending.run_metadata), pending.data_schema or {}
        if schema.get("anyOf", [None])[-1] == {"const": _EXPIRED}:
            schema = schema["anyOf"][0] | ({"$defs": schema["$defs"]} if schema["$defs"] else {})
        question = metadata.pop(_QUESTION, pending.question)
        deadline = datetime.fromisoformat(str(metadata.pop(_DEADLINE))) if _DEADLINE in metadata else None
        return PendingWait(
            pending.name.partition("#")[0], str(question) if question else None, schema, metadata, deadline
        )

    def reply(self, run: Run, condition: str, deadline: float | None) -> Reply | None:
        found = self._find(run, condition)
        if found is None or found.resolution != RunWaitConditionResolution.CONTINUE:
            return None
        answered = in_utc(found.resolved_at)
        if _has_expired(found, deadline):
            return Reply(expired=True)
        with calling_zenml(f"read who answered gate {condition}") as zen:
            account, by = found.get_body().resolved_by_user_id, None
            with suppress(KeyError, IllegalOperationError):  # a job's token may not read accounts
                by = account and zen.zen_store.get_user(account).name
        return Reply(
            found.result,
            by=by or (str(account) if account else None),
            at=answered.timestamp() if answered else None,
        )

    def answer(self, run: Run, value: Any, deadline: float | None) -> bool:
        """Gives False if the answer came too late by ZenML's clock, which is the one that counts."""
        if deadline and value == _EXPIRED:
            raise KitaruUsageError(f"The answer {_EXPIRED!r} is reserved for a timeout. The gate stays open.")
        return not _has_expired(self._resolve(run, RunWaitConditionResolution.CONTINUE, value), deadline)

    def expire(self, run: Run) -> None:
        self._resolve(run, RunWaitConditionResolution.CONTINUE, _EXPIRED)

    def abort(self, run: Run) -> None:
        """Close the open gate unanswered. ZenML stops the run."""
        self._resolve(run, RunWaitConditionResolution.ABORT, None)

    def _resolve(
        self, run: Run, resolution: RunWaitConditionResolution, result: Any
    ) -> RunWaitConditionResponse:
        pending = run.model.active_wait_condition
        assert pending
        request = RunWaitConditionResolveRequest(resolution=resolution, result=result)
        with calling_zenml(f"close gate {pending.name}") as zen:
            try:
                closed = zen.zen_store.resolve_run_wait_condition(pending.id, request)
            except IllegalOperationError:
                found = self._find(run, pending.name)
                if found and found.status != RunWaitConditionStatus.PENDING:
                    raise KitaruStateError(f"Gate {pending.name} has been answered already.") from None
                raise
        run.refresh()
        return closed

    def _find(self, run: Run, condition: str) -> RunWaitConditionResponse | None:
        query = RunWaitConditionFilter(
            project=run.project, pipeline_run=run.model.id, name=f"equals:{condition}"
        )
        with calling_zenml(f"read gate {condition}") as zen:
            return next(iter(zen.zen_store.list_run_wait_conditions(query, hydrate=True).items), None)


def _has_expired(closed: RunWaitConditionResponse, deadline: float | None) -> bool:
    at = in_utc(closed.resolved_at)
    return bool(deadline and (closed.result == _EXPIRED or (at and at.timestamp() > deadline)))


def _create_condition(project: uuid.UUID, run: uuid.UUID, fields: dict[str, Any]) -> None:
    made = Client().zen_store.create_run_wait_condition(
        RunWaitConditionRequest(project=project, run=run, type=RunWaitConditionType.EXTERNAL_INPUT, **fields)
    )
    # ZenML commits the metadata afterwards, and does not add to a condition that is there already.
    metadata = fields.get("metadata", {})
    if missing := {key: value for key, value in metadata.items() if key not in made.run_metadata}:
        resource = RunMetadataResource(id=made.id, type=MetadataResourceTypes.WAIT_CONDITION)
        Client().create_run_metadata(missing, [resource])


def component_in(stack: StackResponse | None) -> ComponentResponse | None:
    operators = stack.components.get(StackComponentType.STEP_OPERATOR, []) if stack else []
    return next((one for one in operators if one.flavor_name == flavor.NAME), None)


def operator_for(run: Run) -> KitaruStepOperator:
    """The stack's instance, or else a default one, since a user's stack is never changed to hold one."""
    with calling_zenml(f"read the stack of execution {run.id}"):
        held, now = component_in(run.model.stack), datetime.now(UTC)
        return KitaruStepOperator(
            name=held.name if held else flavor.NAME,
            id=held.id if held else _IN_NO_STACK,
            config=flavor.KitaruStepOperatorConfig(**held.configuration if held else {}),
            flavor=flavor.NAME,
            type=StackComponentType.STEP_OPERATOR,
            user=None,
            created=now,
            updated=now,
        )
