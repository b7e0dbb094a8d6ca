"""`kitaru.configure`: defaults for the flows that this process starts."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any

from kitaru_zenml.errors import KitaruUsageError
from kitaru_zenml.runtime.launching.images import Image, image_settings
from kitaru_zenml.runtime.launching.run_options import RunOptions

_UNCHANGED: Any = object()


_configured = RunOptions()


def configure(*, stack: str | None = _UNCHANGED, image: Image | None = _UNCHANGED) -> RunOptions:
    """Set what a flow gets where it names nothing itself. None takes a default away again."""
    global _configured
    if stack is not _UNCHANGED:
        if not isinstance(stack, str | None):
            raise KitaruUsageError(f"stack must be a stack's name, not {stack!r}.")
        _configured = replace(_configured, stack=stack)
    if image is not _UNCHANGED:
        _configured = replace(_configured, image=image_settings(image))
    return _configured


def defaults() -> RunOptions:
    return _configured.over(RunOptions(stack=os.environ.get("KITARU_STACK") or None))


def classify_stack_deployment_type(name_or_id: str | None = None) -> str:
    """Where a stack, by default the active one, runs flows.

    One of "local", "kubernetes", "vertex", "sagemaker", "azureml" and "custom".
    """
    from kitaru_zenml.backend import stacks  # ZenML takes seconds to import

    return stacks.deployment_type(stacks.find(name_or_id or defaults().stack))
