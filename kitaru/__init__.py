"""Durable execution for AI agents, on ZenML. Each name is imported when it is first used."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kitaru import errors as errors
    from kitaru_zenml.authoring.checkpoints import checkpoint as checkpoint
    from kitaru_zenml.authoring.flows import flow as flow
    from kitaru_zenml.authoring.handles import FlowHandle as FlowHandle
    from kitaru_zenml.authoring.values import current_execution_id as current_execution_id
    from kitaru_zenml.authoring.values import idempotency_key as idempotency_key
    from kitaru_zenml.authoring.values import now as now
    from kitaru_zenml.authoring.values import random as random
    from kitaru_zenml.authoring.values import uuid4 as uuid4
    from kitaru_zenml.authoring.waits import sleep as sleep
    from kitaru_zenml.authoring.waits import wait as wait
    from kitaru_zenml.engine.futures import Future as Future
    from kitaru_zenml.engine.gates import PendingWait as PendingWait
    from kitaru_zenml.engine.status import ExecutionStatus as ExecutionStatus
    from kitaru_zenml.errors import *  # noqa: F403
    from kitaru_zenml.operations.client import KitaruClient as KitaruClient
    from kitaru_zenml.operations.models import ArtifactRef as ArtifactRef
    from kitaru_zenml.operations.models import CheckpointCall as CheckpointCall
    from kitaru_zenml.operations.models import Execution as Execution
    from kitaru_zenml.operations.models import FailureInfo as FailureInfo

_NAMES = {
    "authoring.checkpoints": "checkpoint",
    "authoring.flows": "flow",
    "authoring.handles": "FlowHandle",
    "authoring.values": "current_execution_id idempotency_key now random uuid4",
    "authoring.waits": "sleep wait",
    "engine.futures": "Future",
    "engine.gates": "PendingWait",
    "engine.status": "ExecutionStatus",
    "operations.client": "KitaruClient",
    "operations.models": "ArtifactRef CheckpointCall Execution FailureInfo",
}
_HOMES = {name: f"kitaru_zenml.{module}" for module, names in _NAMES.items() for name in names.split()}
_SUBMODULES = ("errors",)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in _SUBMODULES:
            return importlib.import_module(f"kitaru.{name}")
        home = "kitaru_zenml.errors" if name.endswith("Error") else _HOMES.get(name)
        if home is None:
            raise AttributeError(f"module 'kitaru' has no attribute {name!r}")
        globals()[name] = value = getattr(importlib.import_module(home), name)
        return value


def __dir__() -> list[str]:
    return sorted([*_HOMES, *_SUBMODULES])
