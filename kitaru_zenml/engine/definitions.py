"""What is recorded of a function, once an execution, for its steps to show."""

from __future__ import annotations

import hashlib
import inspect
from collections.abc import Callable
from typing import Any

from kitaru_zenml.engine.values import Modules

# The function of a `kitaru.save`, which has no body but its value.
SAVE = "kitaru:save"


def source_of(function: Callable[..., Any]) -> str:
    try:
        return inspect.getsource(function)
    except (OSError, TypeError):  # typed at a prompt, or built in
        return ""


def define(function: Callable[..., Any], **settings: Any) -> dict[str, Any]:
    definition = {
        "function": Modules.name_of(function),
        "source": source_of(function),
        "doc": inspect.getdoc(function) or "",
        **settings,
    }
    return {"id": hashlib.sha256(ascii(definition).encode()).hexdigest()[:16], **definition}
