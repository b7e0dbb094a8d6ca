"""`kitaru.memory`. In a flow each use is a recorded call, so a resume reads the same and writes nothing."""

from __future__ import annotations

import builtins
from collections.abc import Callable
from typing import Any, TypeVar, cast

from kitaru_zenml.authoring import config
from kitaru_zenml.engine import calls, scopes
from kitaru_zenml.errors import KitaruStateError
from kitaru_zenml.runtime import stand_ins
from kitaru_zenml.runtime.launching import launch
from kitaru_zenml.runtime.memories import memory_scopes
from kitaru_zenml.runtime.memories.memory_models import (
    Encoded,
    MemoryEntry,
    MemoryScope,
    ScopeType,
    check_name,
    check_version,
)
from kitaru_zenml.runtime.memories.memory_rules import Caller, MemoryRules
from kitaru_zenml.runtime.tracebacks import users_frames

T = TypeVar("T")


@users_frames
def configure(scope: str | None = None, *, scope_type: ScopeType | None = None) -> None:
    """Choose the scope. A bare `scope` is a namespace; a bare type means the calling flow or execution."""
    memory_scopes.configure(MemoryScope.of(scope, scope_type))


@users_frames
def get(key: str, *, version: int | None = None, default: Any = None) -> Any:
    """The key's value, or `default` if it is missing or deleted."""
    check_name(key)
    check_version(version)
    found = _use("get", lambda memory: memory.read(key, version), key=key, version=version)
    return found[1].load() if found else default


@users_frames
def set(key: str, value: Any) -> MemoryEntry:
    """Add a version of the key."""
    check_name(key)
    encoded = Encoded.of(key, value, launch.current_modules())
    return _use("set", lambda memory: memory.set(key, encoded), key=key, value=value)


@users_frames
def list() -> builtins.list[MemoryEntry]:
    """The latest version of each key that is not deleted, newest first."""
    return _use("list", lambda memory: memory.list())


@users_frames
def history(key: str) -> builtins.list[MemoryEntry]:
    """Every version of the key, deletions too, newest first."""
    check_name(key)
    return _use("history", lambda memory: memory.history(key), key=key)


@users_frames
def delete(key: str) -> MemoryEntry | None:
    """Add a version that marks the key as deleted. Gives None if there was nothing to delete."""
    check_name(key)
    return _use("delete", lambda memory: memory.delete(key), key=key)


def _use(verb: str, action: Callable[[MemoryRules], T], **named: Any) -> T:
    scope = scopes.current(f"kitaru.memory.{verb}()")
    chosen = memory_scopes.configured()
    if scope is None:
        if chosen is None:
            raise KitaruStateError('Outside a flow, memory needs a scope: memory.configure(scope="NAME").')
        return action(_open(chosen, None))
    execution = scope.execution
    where = chosen or MemoryScope("flow", None)
    if where == ("execution", execution.id):  # a replay has another id, and must make the same call
        where = MemoryScope("execution", None)
    arguments = execution.arguments(named | {"scope": where.name, "scope_type": where.type})
    entry = execution.claim(scope, "value", f"kitaru.memory.{verb}", arguments)
    caller = Caller(execution, [entry.key, *(call.key for call in memory_scopes.enclosing_calls(scope))])
    return cast(T, calls.Call(scope, entry).run(lambda: action(_open(where, caller))))


def _open(where: MemoryScope, caller: Caller | None) -> MemoryRules:
    if caller and (store := stand_ins.current("kitaru.memory")):
        return store.memory(where, caller)
    from kitaru_zenml.runtime.memories.memory import Memory  # ZenML takes seconds to import

    return Memory(where, caller) if caller else Memory(where, stack=config.defaults().stack)
