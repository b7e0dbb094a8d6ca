"""The `kitaru` step operator: the one implementation of gates, as ZenML wait conditions."""

from __future__ import annotations

import uuid
from datetime import UTC, datetime
from typing import Any

from zenml.enums import (
    RunWaitConditionResolution,
    RunWaitConditionStatus,
    RunWaitConditionType,
    StackComponentType,
)
from zenml.exceptions import IllegalOperationError
from zenml.models import (
    RunWaitConditionFilter,
    RunWaitConditionRequest,
    RunWaitConditionResolveRequest,
    RunWaitConditionResponse,
)
from zenml.step_operators.base_step_operator import BaseStepOperator, BaseStepOperatorConfig

from kitaru_zenml.backend.connection import calling_zenml
from kitaru_zenml.backend.runs import Run, clip, in_utc
from kitaru_zenml.engine.gates import PendingWait
from kitaru_zenml.engine.host import Reply
from kitaru_zenml.errors import KitaruStateError

# ZenML closes a condition only with an answer that fits its schema, or by stopping the run for good.
# So the schema of a gate with a deadline also takes this value, which means that time ran out.
_EXPIRED = "kitaru:timed-out"
_QUESTION_LIMIT = 255
_DEADLINE = "kitaru_deadline"


class KitaruStepOperator(BaseStepOperator):
    """Starts no compute. It opens a gate, reports on it, answers it and cancels it."""

    def open(self, run: Run, condition: str, gate: PendingWait) -> None:
        """Open a gate. Opening it again changes nothing."""
        schema = gate.schema
        if gate.deadline and schema:
            rest = {key: value for key, value in schema.items() if key != "$defs"}
            schema = {"anyOf": [rest, {"const": _EXPIRED}], "$defs": schema.get("$defs", {})}
        question = clip(gate.question, _QUESTION_LIMIT) if gate.question else None
        metadata = gate.metadata | ({} if question == gate.question else {"full_question": gate.question})
        if gate.deadline:
            metadata[_DEADLINE] = gate.deadline.isoformat()
        with calling_zenml(f"open gate {gate.name}") as zen:
            zen.zen_store.create_run_wait_condition(
                RunWaitConditionRequest(
                    project=run.project,
                    run=run.model.id,
                    name=condition,
                    type=RunWaitConditionType.EXTERNAL_INPUT,
                    question=question,
                    data_schema=schema,
                    metadata={clip(key, 255): value for key, value in metadata.items() if value is not None},
                )
            )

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
        question = metadata.pop("full_question", pending.question)
        deadline = datetime.fromisoformat(str(metadata.pop(_DEADLINE))) if _DEADLINE in metadata else None
        return PendingWait(
            pending.name.partition("#")[0], str(question) if question else None, schema, metadata, deadline
        )

    def reply(self, run: Run, condition: str, deadline: float | None) -> Reply | None:
        found = self._find(run, condition)
        if found is None or found.resolution != RunWaitConditionResolution.CONTINUE:
            return None
        answered = in_utc(found.resolved_at)
        if deadline and (found.result == _EXPIRED or (answered and answered.timestamp() > deadline)):
            return Reply(expired=True)
        return Reply(found.result)

    def answer(self, run: Run, value: Any) -> None:
        self._resolve(run, RunWaitConditionResolution.CONTINUE, value)

    def expire(self, run: Run) -> None:
        self._resolve(run, RunWaitConditionResolution.CONTINUE, _EXPIRED)

    def abort(self, run: Run) -> None:
        """Close the open gate unanswered. ZenML stops the run."""
        self._resolve(run, RunWaitConditionResolution.ABORT, None)

    def _resolve(self, run: Run, resolution: RunWaitConditionResolution, result: Any) -> None:
        pending = run.model.active_wait_condition
        assert pending
        request = RunWaitConditionResolveRequest(resolution=resolution, result=result)
        with calling_zenml(f"close gate {pending.name}") as zen:
            try:
                zen.zen_store.resolve_run_wait_condition(pending.id, request)
            except IllegalOperationError:
                found = self._find(run, pending.name)
                if found and found.status != RunWaitConditionStatus.PENDING:
                    raise KitaruStateError(f"Gate {pending.name} has been answered already.") from None
                raise
        run.refresh()

    def _find(self, run: Run, condition: str) -> RunWaitConditionResponse | None:
        query = RunWaitConditionFilter(
            project=run.project, pipeline_run=run.model.id, name=f"equals:{condition}"
        )
        with calling_zenml(f"read gate {condition}") as zen:
            return next(iter(zen.zen_store.list_run_wait_conditions(query, hydrate=True).items), None)


def operator_for(run: Run) -> KitaruStepOperator:
    """A default instance, since a user's stack is never changed to hold one."""
    now = datetime.now(UTC)
    return KitaruStepOperator(
        name="kitaru",
        id=uuid.uuid4(),
        config=BaseStepOperatorConfig(),
        flavor="kitaru",
        type=StackComponentType.STEP_OPERATOR,
        user=None,
        created=now,
        updated=now,
    )
