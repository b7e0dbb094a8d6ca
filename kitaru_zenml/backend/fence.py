"""Keeps a flow that runs in memory from the store, in a process that has imported ZenML."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from zenml.config.global_config import GlobalConfiguration
from zenml.steps import BaseStep

from kitaru_zenml.engine import offline

_STEP_ADVICE = "Replace the step in the test, as with its `.entrypoint`, or test this flow with `.run()`."


@functools.cache
def put_up() -> None:
    """Outside such a flow, every call is passed on."""
    store = inspect.getattr_static(GlobalConfiguration, "zen_store").fget

    def zen_store(configuration: GlobalConfiguration) -> Any:
        offline.forbid("A request to ZenML's store")
        return store(configuration)

    GlobalConfiguration.zen_store = property(zen_store)  # type: ignore[method-assign,assignment]
    for name in ("__call__", "submit", "map", "product"):
        setattr(BaseStep, name, _fenced(getattr(BaseStep, name)))


def _fenced(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def fenced(step: BaseStep, /, *args: Any, **kwargs: Any) -> Any:
        offline.forbid(f"Step {step.name}", _STEP_ADVICE)
        return method(step, *args, **kwargs)

    return fenced
