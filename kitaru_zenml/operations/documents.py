"""The JSON form of what the client returns. Making it imports none of the user's code."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kitaru_zenml.operations.models import Execution
    from kitaru_zenml.runtime.steering.artifacts import ArtifactRef


def summary(execution: Execution) -> dict[str, Any]:
    plain = "exec_id flow_name status status_reason started_at ended_at stack_name original_exec_id"
    return {
        **{name: getattr(execution, name) for name in plain.split()},
        "pending_wait": execution.pending_wait and asdict(execution.pending_wait),
        "failure": execution.failure and asdict(execution.failure),
        "usage": execution.usage and execution.usage.fields(),
    }


def detail(execution: Execution) -> dict[str, Any]:
    return summary(execution) | {
        "arguments": execution.arguments,
        "metadata": execution.metadata,
        "gates": [asdict(gate) for gate in execution.gates],
        "result": execution.result_view,
        "checkpoints": [
            vars(call)
            | {"failure": call.failure and asdict(call.failure), "usage": call.usage and call.usage.fields()}
            for call in execution.checkpoints
        ],
    }


def artifact(ref: ArtifactRef) -> dict[str, Any]:
    return {"name": ref.name, "producing_call": ref.producing_call, "artifact_id": ref.artifact_id}


def artifact_with_value(ref: ArtifactRef) -> dict[str, Any]:
    return artifact(ref) | {"value": ref.view()}
