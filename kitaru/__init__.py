"""Durable execution for AI agents, on ZenML. Each name is imported when it is first used."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kitaru import config as config
    from kitaru import errors as errors
    from kitaru import memory as memory
    from kitaru import testing as testing
    from kitaru.adapters.pydantic_ai import llm as llm
    from kitaru_zenml.authoring.checkpoints import checkpoint as checkpoint
    from kitaru_zenml.authoring.config import configure as configure
    from kitaru_zenml.authoring.flows import flow as flow
    from kitaru_zenml.authoring.handles import FlowHandle as FlowHandle
    from kitaru_zenml.authoring.records import load as load
    from kitaru_zenml.authoring.records import log as log
    from kitaru_zenml.authoring.records import save as save
    from kitaru_zenml.authoring.secrets import create_secret as create_secret
    from kitaru_zenml.authoring.secrets import delete_secret as delete_secret
    from kitaru_zenml.authoring.secrets import get_secret as get_secret
    from kitaru_zenml.authoring.secrets import list_secrets as list_secrets
    from kitaru_zenml.authoring.values import current_execution_id as current_execution_id
    from kitaru_zenml.authoring.values import idempotency_key as idempotency_key
    from kitaru_zenml.authoring.values import now as now
    from kitaru_zenml.authoring.values import random as random
    from kitaru_zenml.authoring.values import uuid4 as uuid4
    from kitaru_zenml.authoring.waits import sleep as sleep
    from kitaru_zenml.authoring.waits import wait as wait
    from kitaru_zenml.engine.futures import Future as Future
    from kitaru_zenml.engine.gates import PendingWait as PendingWait
    from kitaru_zenml.engine.secret import Secret as Secret
    from kitaru_zenml.engine.status import ExecutionStatus as ExecutionStatus
    from kitaru_zenml.engine.usage import Usage as Usage
    from kitaru_zenml.errors import *  # noqa: F403
    from kitaru_zenml.operations.client import KitaruClient as KitaruClient
    from kitaru_zenml.operations.comparing.models import ExecutionDiff as ExecutionDiff
    from kitaru_zenml.operations.models import CheckpointCall as CheckpointCall
    from kitaru_zenml.operations.models import Execution as Execution
    from kitaru_zenml.operations.models import FailureInfo as FailureInfo
    from kitaru_zenml.operations.stacks import StackInfo as StackInfo
    from kitaru_zenml.operations.stacks import create_stack as create_stack
    from kitaru_zenml.operations.stacks import current_stack as current_stack
    from kitaru_zenml.operations.stacks import delete_stack as delete_stack
    from kitaru_zenml.operations.stacks import list_stacks as list_stacks
    from kitaru_zenml.operations.stacks import use_stack as use_stack
    from kitaru_zenml.runtime.launching.images import ImageSettings as ImageSettings
    from kitaru_zenml.runtime.steering.artifacts import ArtifactRef as ArtifactRef
    from kitaru_zenml.runtime.workers.logs import LogEntry as LogEntry

_NAMES = {
    "authoring.checkpoints": "checkpoint",
    "authoring.config": "configure",
    "authoring.flows": "flow",
    "authoring.handles": "FlowHandle",
    "authoring.records": "load log save",
    "authoring.secrets": "create_secret delete_secret get_secret list_secrets",
    "authoring.values": "current_execution_id idempotency_key now random uuid4",
    "authoring.waits": "sleep wait",
    "engine.futures": "Future",
    "engine.gates": "PendingWait",
    "engine.secret": "Secret",
    "engine.status": "ExecutionStatus",
    "engine.usage": "Usage",
    "operations.client": "KitaruClient",
    "operations.comparing.models": "ExecutionDiff",
    "operations.models": "CheckpointCall Execution FailureInfo",
    "operations.stacks": "StackInfo create_stack current_stack delete_stack list_stacks use_stack",
    "runtime.steering.artifacts": "ArtifactRef",
    "runtime.launching.images": "ImageSettings",
    "runtime.workers.logs": "LogEntry",
}
_HOMES = {name: f"kitaru_zenml.{module}" for module, names in _NAMES.items() for name in names.split()}
_HOMES["llm"] = "kitaru.adapters.pydantic_ai"
_SUBMODULES = ("config", "errors", "memory", "testing")

if not TYPE_CHECKING:
    __all__ = [name for name in _HOMES if name != "llm"] + ["memory"]  # `llm` needs an extra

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
