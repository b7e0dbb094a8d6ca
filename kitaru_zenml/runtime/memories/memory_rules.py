"""How memory's scopes, versions and deletions behave, wherever they are kept."""

from __future__ import annotations

import builtins
import hashlib
import uuid
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Protocol

from kitaru_zenml.engine.execution import Execution
from kitaru_zenml.errors import KitaruStateError
from kitaru_zenml.runtime.memories.memory_models import Encoded, MemoryEntry, MemoryScope

_TOMBSTONE = Encoded("null", "NoneType", {})


class StoredVersion(Protocol):
    id: str
    number: int
    created: datetime
    details: dict[str, Any]

    def data(self) -> bytes: ...


class StoredKey(Protocol):
    def find(self, number: int | None = None) -> StoredVersion | None:
        """That version, or else the newest."""

    def versions(self) -> Sequence[StoredVersion]:
        """Newest first."""

    def written_by(self, token: str) -> StoredVersion | None: ...


@dataclass(frozen=True)
class Caller:
    """A call in an execution. `calls` has its key, and then those of the checkpoints around it."""

    execution: Execution
    calls: Sequence[str]


class MemoryRules(ABC):
    """One scope's memory."""

    def __init__(self, scope: MemoryScope, caller: Caller | None = None) -> None:
        self._caller = caller
        self._scope = scope
        self._resolved: str | None = None

    def read(self, key: str, version: int | None = None) -> tuple[MemoryEntry, Encoded] | None:
        found = self._key(self._resolve(key), key).find(version)
        if found is None or found.details["is_deleted"]:
            return None
        details = found.details
        return entry_of(found), Encoded(found.data().decode(), details["value_type"], details["origin"])

    def list(self, prefix: str = "") -> builtins.list[MemoryEntry]:
        entries = map(entry_of, self._newest_of_each(self._name))
        live = [entry for entry in entries if not entry.is_deleted and entry.key.startswith(prefix)]
        return sorted(live, key=lambda entry: entry.created_at, reverse=True)

    def history(self, key: str) -> builtins.list[MemoryEntry]:
        return [entry_of(version) for version in self._key(self._resolve(key), key).versions()]

    def set(self, key: str, value: Encoded) -> MemoryEntry:
        caller = self._caller
        details = {
            "value_type": value.value_type,
            "origin": value.origin,
            "is_deleted": value is _TOMBSTONE,
            "execution_id": caller.execution.id if caller else None,
            "flow_name": self._flow_name(caller) if caller else None,
            "calls": caller.calls if caller else [],
        }
        return entry_of(self._append(self._name, key, self._token(), value.text.encode(), details))

    def delete(self, key: str) -> MemoryEntry | None:
        stored = self._key(self._name, key)
        if done := stored.written_by(self._token()):
            return entry_of(done)
        newest = stored.find()
        return self.set(key, _TOMBSTONE) if newest and not newest.details["is_deleted"] else None

    @property
    def _name(self) -> str:
        self._resolved = self._resolved or self._resolve()
        return self._resolved

    def _resolve(self, reading: str | None = None) -> str:
        """The scope's name in full. `reading` is the one key that the caller needs."""
        scope, caller = self._scope, self._caller
        if scope.name is not None:
            return scope.name
        if caller is None:
            raise KitaruStateError(f"Outside a flow, say which {scope.type}'s memory: give a scope.")
        return self._flow_name(caller) if scope.type == "flow" else caller.execution.id

    def _token(self) -> str:
        """The same whenever a call is made again, so that its write is found and not repeated."""
        caller = self._caller
        return token_of(caller.execution.id, caller.calls[0]) if caller else uuid.uuid4().hex

    @abstractmethod
    def _flow_name(self, caller: Caller) -> str: ...

    @abstractmethod
    def _key(self, scope: str, key: str) -> StoredKey: ...

    @abstractmethod
    def _newest_of_each(self, scope: str) -> Sequence[StoredVersion]: ...

    @abstractmethod
    def _append(
        self, scope: str, key: str, token: str, data: bytes, details: dict[str, Any]
    ) -> StoredVersion:
        """Add a version, unless one has this token already."""


def token_of(exec_id: str, within: str) -> str:
    return hashlib.sha256(f"{exec_id}/{within}".encode()).hexdigest()[:32]


def entry_of(version: StoredVersion) -> MemoryEntry:
    kept = ("key", "scope", "scope_type", "value_type", "is_deleted", "execution_id", "flow_name")
    details = {name: version.details[name] for name in kept}
    return MemoryEntry(version=version.number, created_at=version.created, artifact_id=version.id, **details)
