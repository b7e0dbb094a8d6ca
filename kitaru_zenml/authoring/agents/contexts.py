"""What a model is sent beside its conversation, recorded so that a check can say what has changed."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping
from typing import Any

from pydantic_core import to_jsonable_python

from kitaru_zenml.engine.execution import Execution
from kitaru_zenml.engine.masking import MASKED

# Settings may carry credentials that no secret supplied.
_CREDENTIAL = re.compile(r"(headers|query|authorization|api[_-]?key|secret|password|token)$", re.IGNORECASE)
_SCHEMAS = ("tools", "handoffs", "output")


class Contexts:
    """Those of one run. With many tools one is large, and few of its parts change from turn to turn."""

    def __init__(self, execution: Execution) -> None:
        self._execution = execution
        self._last: dict[str, tuple[Any, str, str]] = {}

    def record(self, context: Mapping[str, Any]) -> tuple[str, dict[str, str]]:
        """The digest of the whole, and the id under which each part is kept."""
        execution, digests, ids = self._execution, [], {}
        for name, part in context.items():
            if not part:
                continue
            last = self._last.get(name)
            if not (last and last[0] == part):
                digest = execution.arguments({name: part}).fingerprint
                last = self._last[name] = part, digest, keep(execution, name, part)
            digests.append(last[1])
            ids[name] = last[2]
        return hashlib.sha256("".join(digests).encode()).hexdigest()[:32], ids


def keep(execution: Execution, name: str, part: Any) -> str:
    return execution.keep(part if name in _SCHEMAS else without_credentials(part))


def without_credentials(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(without_credentials, value))
    if not isinstance(value, dict):
        return value
    return {
        key: MASKED if item and _CREDENTIAL.search(str(key)) else without_credentials(item)
        for key, item in value.items()
    }


def plain(value: Any) -> Any:
    """A JSON copy of a framework's objects. What JSON cannot hold is known by its type."""
    return to_jsonable_python(value, bytes_mode="base64", fallback=lambda unknown: type(unknown).__name__)
