"""One scope's memory, as flows, scripts and the client all use it."""

from __future__ import annotations

import builtins
import functools
import hashlib
import uuid
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from kitaru_zenml.backend.executions import runs
from kitaru_zenml.backend.executions.deletion import original_of
from kitaru_zenml.backend.executions.runs import Run
from kitaru_zenml.backend.memory import Key, Version, newest_of_each, store_of
from kitaru_zenml.engine.execution import Execution
from kitaru_zenml.engine.history import History
from kitaru_zenml.errors import KitaruNotFoundError, KitaruStateError
from kitaru_zenml.runtime.memories.memory_models import Encoded, MemoryEntry, MemoryScope, MemoryScopeInfo

_TOMBSTONE = Encoded("null", "NoneType", {})
_replays: WeakKeyDictionary[Execution, _Replay] = WeakKeyDictionary()


@dataclass(frozen=True)
class Caller:
    """A call in an execution. `calls` has its key, and then those of the checkpoints around it."""

    execution: Execution
    calls: Sequence[str]

    @property
    def run(self) -> Run:
        return _run(self.execution.id)


class Memory:
    """Writes go to the store of the caller's execution, or else to that of `stack`."""

    def __init__(self, scope: MemoryScope, caller: Caller | None = None, stack: str | None = None) -> None:
        self._stack = stack
        self._caller = caller
        self._scope = scope
        self._resolved: str | None = None

    def read(self, key: str, version: int | None = None) -> tuple[MemoryEntry, Encoded] | None:
        found = self._key_to_read(key).find(version)
        if found is None or found.details["is_deleted"]:
            return None
        details = found.details
        return _entry(found), Encoded(found.data().decode(), details["value_type"], details["origin"])

    def list(self, prefix: str = "") -> builtins.list[MemoryEntry]:
        entries = map(_entry, newest_of_each((self._scope.type, self._name)))
        live = [entry for entry in entries if not entry.is_deleted and entry.key.startswith(prefix)]
        return sorted(live, key=lambda entry: entry.created_at, reverse=True)

    def history(self, key: str) -> builtins.list[MemoryEntry]:
        return [_entry(version) for version in self._key_to_read(key).versions()]

    def set(self, key: str, value: Encoded) -> MemoryEntry:
        caller = self._caller
        details = {
            "value_type": value.value_type,
            "origin": value.origin,
            "is_deleted": value is _TOMBSTONE,
            "execution_id": caller.execution.id if caller else None,
            "flow_name": caller.run.flow_name if caller else None,
            "calls": caller.calls if caller else [],
        }
        store = caller.run.store.id if caller else store_of(self._stack)
        return _entry(self._key(key).append(store, self._token(), value.text.encode(), details))

    def delete(self, key: str) -> MemoryEntry | None:
        if done := self._key(key).written_by(self._token()):
            return _entry(done)
        newest = self._key(key).find()
        return self.set(key, _TOMBSTONE) if newest and not newest.details["is_deleted"] else None

    @property
    def _name(self) -> str:
        self._resolved = self._resolved or _resolve(self._scope, self._caller)
        return self._resolved

    def _key(self, key: str) -> Key:
        return Key(self._scope.type, self._name, key)

    def _key_to_read(self, key: str) -> Key:
        return Key(self._scope.type, _resolve(self._scope, self._caller, key), key)

    def _token(self) -> str:
        """The same whenever a call is made again, so that its write is found and not repeated."""
        caller = self._caller
        return _token(caller.execution.id, caller.calls[0]) if caller else uuid.uuid4().hex


def all_scopes() -> list[MemoryScopeInfo]:
    entries = map(_entry, newest_of_each())
    counts = Counter((entry.scope, entry.scope_type) for entry in entries if not entry.is_deleted)
    return [MemoryScopeInfo(*scope, count) for scope, count in sorted(counts.items())]


def settle(run: Run, key: str | None = None) -> None:
    """Give a replay the memory that it has inherited, which only its journal can tell.

    To read one `key`, it is enough that this has been copied before.
    """
    if not (original_of(run) and run.journal.exists()):
        return
    history = History(run.journal.read())
    if key is None or not _Replay(run, key).has_caught_up(history):
        _Replay(run).catch_up(history)


class _Replay:
    """A replay skips its original's writes, so what they put in that execution's own scope is copied."""

    def __init__(self, run: Run, only: str | None = None) -> None:
        self._run = run
        self._versions: list[Version] = []
        if original := original_of(run):
            name = _resolve(MemoryScope("execution", original), None, only)
            keys = [only] if only else [one.details["key"] for one in newest_of_each(("execution", name))]
            for key in keys:
                self._versions += reversed(Key("execution", name, key).versions())
        # Where the versions that each call wrote are in that list.
        self._written: dict[str, list[int]] = defaultdict(list)
        for index, version in enumerate(self._versions):
            for call in version.details["calls"]:
                self._written[call].append(index)
        self._attempts_seen = 0

    def catch_up(self, history: History) -> None:
        """Copy what the calls that have been reused so far wrote. Doing so twice adds nothing."""
        attempts = len(history.attempts)
        for version in self._due(history):
            key, token = self._copy_of(version)
            key.append(self._run.store.id, token, version.data(), version.details)
        self._attempts_seen = attempts

    def has_caught_up(self, history: History) -> bool:
        return all(key.written_by(token) for key, token in map(self._copy_of, self._due(history)))

    def _due(self, history: History) -> list[Version]:
        ended = (entry for entry, _ in history.attempts[self._attempts_seen :])
        reused = (
            entry for entry in ended if entry.outcome and entry.outcome.fields.get("reused") == "replay"
        )
        due = {index for entry in reused for index in self._written.get(entry.key, ())}
        return [self._versions[index] for index in sorted(due)]

    def _copy_of(self, version: Version) -> tuple[Key, str]:
        return Key("execution", self._run.id, version.details["key"]), _token(self._run.id, version.id)


def _resolve(scope: MemoryScope, caller: Caller | None, reading: str | None = None) -> str:
    """The scope's name in full. If it is a replay's, its memory is brought up to date."""
    if scope.name is None:
        if caller is None:
            raise KitaruStateError(f"Outside a flow, say which {scope.type}'s memory: give a scope.")
        if scope.type == "flow":
            return caller.run.flow_name
        if caller.execution not in _replays:
            _replays[caller.execution] = _Replay(caller.run)
        _replays[caller.execution].catch_up(caller.execution.history)
        return caller.execution.id
    if scope.type == "execution":
        with suppress(KitaruNotFoundError):  # its memory outlives it
            run = runs.find(scope.name)
            settle(run, reading)
            return run.id
    return scope.name


@functools.lru_cache(maxsize=64)
def _run(exec_id: str) -> Run:
    return runs.find(exec_id)


def _token(exec_id: str, within: str) -> str:
    return hashlib.sha256(f"{exec_id}/{within}".encode()).hexdigest()[:32]


def _entry(version: Version) -> MemoryEntry:
    kept = ("key", "scope", "scope_type", "value_type", "is_deleted", "execution_id", "flow_name")
    details = {name: version.details[name] for name in kept}
    return MemoryEntry(version=version.number, created_at=version.created, artifact_id=version.id, **details)
