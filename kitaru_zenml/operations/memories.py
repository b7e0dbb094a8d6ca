"""`KitaruClient.memories`."""

from __future__ import annotations

import builtins
from typing import Any

from kitaru_zenml.authoring import config
from kitaru_zenml.errors import KitaruNotFoundError
from kitaru_zenml.runtime.launching import launch
from kitaru_zenml.runtime.memories.memory import Memory, all_scopes
from kitaru_zenml.runtime.memories.memory_models import (
    Encoded,
    MemoryEntry,
    MemoryScope,
    MemoryScopeInfo,
    ScopeType,
    check_name,
    check_version,
)
from kitaru_zenml.runtime.tracebacks import users_frames


class Memories:
    """Any scope's memory. Nothing here is recorded, so in a flow use `kitaru.memory`."""

    @users_frames
    def get(
        self, key: str, *, scope: str, scope_type: ScopeType = "namespace", version: int | None = None
    ) -> MemoryEntry | None:
        found = self.read(key, scope=scope, scope_type=scope_type, version=version)
        return found[0] if found else None

    @users_frames
    def read(
        self, key: str, *, scope: str, scope_type: ScopeType = "namespace", version: int | None = None
    ) -> tuple[MemoryEntry, Encoded] | None:
        """The entry and its value, which has `load()`, and `view()` for JSON that needs no import."""
        check_name(key)
        check_version(version)
        return _memory(scope, scope_type).read(key, version)

    @users_frames
    def set(self, key: str, value: Any, *, scope: str, scope_type: ScopeType = "namespace") -> MemoryEntry:
        check_name(key)
        return _memory(scope, scope_type).set(key, Encoded.of(key, value, launch.current_modules()))

    @users_frames
    def list(
        self, *, scope: str, scope_type: ScopeType = "namespace", prefix: str = ""
    ) -> builtins.list[MemoryEntry]:
        return _memory(scope, scope_type).list(prefix)

    @users_frames
    def history(
        self, key: str, *, scope: str, scope_type: ScopeType = "namespace"
    ) -> builtins.list[MemoryEntry]:
        check_name(key)
        return _memory(scope, scope_type).history(key)

    @users_frames
    def delete(self, key: str, *, scope: str, scope_type: ScopeType = "namespace") -> MemoryEntry | None:
        check_name(key)
        return _memory(scope, scope_type).delete(key)

    @users_frames
    def scopes(self) -> builtins.list[MemoryScopeInfo]:
        """The scopes that hold a key."""
        return all_scopes()


def _memory(scope: str, scope_type: ScopeType) -> Memory:
    return Memory(MemoryScope.of(scope, scope_type), stack=config.defaults().stack)


def missing(key: str, version: int | None, scope: str, scope_type: str) -> KitaruNotFoundError:
    what = f"key {key!r}" if version is None else f"value at version {version} of key {key!r}"
    return KitaruNotFoundError(
        f"The memory of {scope_type} {scope!r} has no {what}. See `kitaru memory list` and `history`."
    )
