"""`kitaru.memory`, kept in this process."""

from __future__ import annotations

import builtins
import threading
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from kitaru_zenml.runtime.launching import launch
from kitaru_zenml.runtime.memories.memory_models import (
    Encoded,
    MemoryEntry,
    MemoryScope,
    check_name,
    check_version,
)
from kitaru_zenml.runtime.memories.memory_rules import Caller, MemoryRules


@dataclass
class _Version:
    id: str
    number: int
    created: datetime
    details: dict[str, Any]
    content: bytes

    def data(self) -> bytes:
        return self.content


class _Key:
    def __init__(self) -> None:
        self.oldest_first: list[_Version] = []
        self.by_token: dict[str, _Version] = {}

    def find(self, number: int | None = None) -> _Version | None:
        number = number or len(self.oldest_first)
        return self.oldest_first[number - 1] if 0 < number <= len(self.oldest_first) else None

    def versions(self) -> list[_Version]:
        return self.oldest_first[::-1]

    def written_by(self, token: str) -> _Version | None:
        return self.by_token.get(token)


class Shelves:
    """The memory of every scope."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        # Each scope's keys, in the order of their last writes.
        self._scopes: dict[MemoryScope, dict[str, _Key]] = {}
        self._lock = threading.Lock()

    def key(self, scope: MemoryScope, name: str) -> _Key:
        with self._lock:
            return self._scopes.get(scope, {}).get(name) or _Key()

    def newest_of_each(self, scope: MemoryScope) -> list[_Version]:
        """The last written first, which a clock that stands still could not tell."""
        with self._lock:
            return [key.oldest_first[-1] for key in reversed(self._scopes.get(scope, {}).values())]

    def append(
        self, scope: MemoryScope, name: str, token: str, data: bytes, details: dict[str, Any]
    ) -> _Version:
        details = details | {"scope_type": scope.type, "scope": scope.name, "key": name}
        with self._lock:
            keys = self._scopes.setdefault(scope, {})
            key = keys[name] = keys.pop(name, _Key())
            if token not in key.by_token:
                now = datetime.fromtimestamp(self._clock(), UTC)
                key.by_token[token] = _Version(str(uuid.uuid4()), len(key.by_token) + 1, now, details, data)
                key.oldest_first.append(key.by_token[token])
            return key.by_token[token]


class ShelvedMemory(MemoryRules):
    def __init__(
        self, shelves: Shelves, scope: MemoryScope, caller: Caller | None = None, flow_name: str = ""
    ) -> None:
        super().__init__(scope, caller)
        self._shelves = shelves
        self._flow = flow_name

    def _flow_name(self, caller: Caller) -> str:
        return self._flow

    def _key(self, scope: str, key: str) -> _Key:
        return self._shelves.key(self._scope._replace(name=scope), key)

    def _newest_of_each(self, scope: str) -> builtins.list[_Version]:
        return self._shelves.newest_of_each(self._scope._replace(name=scope))

    def _append(self, scope: str, key: str, token: str, data: bytes, details: dict[str, Any]) -> _Version:
        return self._shelves.append(self._scope._replace(name=scope), key, token, data, details)


class ScopeMemory:
    """One scope of a sandbox's memory, with the functions of `kitaru.memory`."""

    def __init__(self, memory: MemoryRules) -> None:
        self._memory = memory

    def get(self, key: str, *, version: int | None = None, default: Any = None) -> Any:
        check_name(key)
        check_version(version)
        found = self._memory.read(key, version)
        return found[1].load() if found else default

    def set(self, key: str, value: Any) -> MemoryEntry:
        check_name(key)
        return self._memory.set(key, Encoded.of(key, value, launch.current_modules()))

    def list(self) -> builtins.list[MemoryEntry]:
        return self._memory.list()

    def history(self, key: str) -> builtins.list[MemoryEntry]:
        check_name(key)
        return self._memory.history(key)

    def delete(self, key: str) -> MemoryEntry | None:
        check_name(key)
        return self._memory.delete(key)
