"""Which scope of memory is in force."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Hashable, Iterator, Mapping
from contextvars import ContextVar

from kitaru_zenml.engine import scopes
from kitaru_zenml.engine.history import Entry
from kitaru_zenml.engine.scopes import Scope
from kitaru_zenml.runtime.memories.memory_models import MemoryScope

_outside: ContextVar[MemoryScope | None] = ContextVar("kitaru_memory_outside", default=None)
# What the main program chose, for threads, which start with no context.
_default: MemoryScope | None = None
# By body. A resume skips a checkpoint's body, so what that configures must not outlast it.
_inside: ContextVar[Mapping[Hashable, MemoryScope] | None] = ContextVar("kitaru_memory_inside", default=None)


def configure(chosen: MemoryScope) -> None:
    global _default
    if scope := scopes.active.get():
        own, *outer = _bodies(scope)
        kept = {body: found for body, found in (_inside.get() or {}).items() if body in outer}
        _inside.set(kept | {own: chosen})
    else:
        _outside.set(chosen)
        if _is_main_program():
            _default = chosen


def configured() -> MemoryScope | None:
    scope = scopes.active.get()
    if scope is None:
        return _outside.get() or _default
    inside = _inside.get() or {}
    for body in _bodies(scope):
        if body in inside:
            return inside[body]
    launched = scope.execution.history.start.fields["launch"].get("memory")
    return MemoryScope(*launched) if launched else None


def enclosing_calls(scope: Scope) -> Iterator[Entry]:
    """The calls in whose bodies this scope lies, innermost first."""
    call = scope.call
    while call:
        yield call
        call = scope.execution.history.calls.get(call.details.get("parent", ""))


def _bodies(scope: Scope) -> list[Hashable]:
    """Innermost first. Each attempt, of a checkpoint or of the flow, is a body of its own."""
    flow = scope.execution.id, scope.execution.began
    return [*((flow, call.key, len(call.attempts)) for call in enclosing_calls(scope)), flow]


def _is_main_program() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return threading.current_thread() is threading.main_thread()
    return False
