"""Values that differ from run to run, recorded so that a resume sees the same ones."""

from __future__ import annotations

import random as _random
import time
import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, TypeVar, cast

from kitaru_zenml.engine import calls, scopes
from kitaru_zenml.errors import KitaruContextError

T = TypeVar("T")


def now() -> datetime:
    """The time, in UTC."""
    scope = scopes.active.get()
    return recorded(
        "now", lambda: datetime.fromtimestamp((scope.execution.clock if scope else time.time)(), UTC)
    )


def uuid4() -> uuid.UUID:
    return recorded("uuid4", uuid.uuid4)


def random() -> float:
    """A number from 0 up to 1."""
    return recorded("random", _random.random)


def current_execution_id() -> str | None:
    """The id of the execution that is calling, or None outside a flow."""
    scope = scopes.active.get()
    return scope.execution.id if scope else None


def idempotency_key() -> str:
    """A key for the running checkpoint call, the same across its retries and crashes."""
    scope = scopes.required("kitaru.idempotency_key()")
    if scope.call is None:
        raise KitaruContextError("kitaru.idempotency_key() names a checkpoint call, so use it inside one.")
    return calls.idempotency_key(scope)


def recorded(what: str, produce: Callable[[], T], /, **arguments: Any) -> T:
    scope = scopes.current(f"kitaru.{what}()")
    if scope is None:
        return produce()
    entry = scope.execution.claim(scope, "value", f"kitaru.{what}", scope.execution.arguments(arguments))
    return cast(T, calls.Call(scope, entry).run(produce))
