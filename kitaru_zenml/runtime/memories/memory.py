"""One scope's memory in ZenML, as flows, scripts and the client all use it."""

from __future__ import annotations

import functools
from collections import Counter, defaultdict
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

from kitaru_zenml.backend.executions import runs
from kitaru_zenml.backend.executions.deletion import original_of
from kitaru_zenml.backend.executions.runs import Run
from kitaru_zenml.backend.memory import Key, Version, newest_of_each, store_of
from kitaru_zenml.engine.execution import Execution
from kitaru_zenml.engine.history import History
from kitaru_zenml.errors import KitaruNotFoundError
from kitaru_zenml.runtime.memories.memory_models import MemoryScope, MemoryScopeInfo
from kitaru_zenml.runtime.memories.memory_rules import Caller, MemoryRules, entry_of, token_of

_replays: WeakKeyDictionary[Execution, _Replay] = WeakKeyDictionary()


class Memory(MemoryRules):
    """Writes go to the store of the caller's execution, or else to that of `stack`."""

    def __init__(self, scope: MemoryScope, caller: Caller | None = None, stack: str | None = None) -> None:
        super().__init__(scope, caller)
        self._stack = stack

    def _resolve(self, reading: str | None = None) -> str:
        """If the scope is a replay's, its memory is brought up to date."""
        scope, caller = self._scope, self._caller
        if scope.type == "execution" and scope.name is not None:
            return _settled(scope.name, reading)
        if scope.type == "execution" and caller:
            if caller.execution not in _replays:
                _replays[caller.execution] = _Replay(_run(caller.execution.id))
            _replays[caller.execution].catch_up(caller.execution.history)
        return super()._resolve(reading)

    def _flow_name(self, caller: Caller) -> str:
        return _run(caller.execution.id).flow_name

    def _key(self, scope: str, key: str) -> Key:
        return Key(self._scope.type, scope, key)

    def _newest_of_each(self, scope: str) -> list[Version]:
        return newest_of_each((self._scope.type, scope))

    def _append(self, scope: str, key: str, token: str, data: bytes, details: dict[str, Any]) -> Version:
        store = _run(self._caller.execution.id).store.id if self._caller else store_of(self._stack)
        return self._key(scope, key).append(store, token, data, details)


def all_scopes() -> list[MemoryScopeInfo]:
    entries = map(entry_of, newest_of_each())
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
            name = _settled(original, only)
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
        return Key("execution", self._run.id, version.details["key"]), token_of(self._run.id, version.id)


def _settled(exec_id: str, reading: str | None) -> str:
    """An execution's id in full, once it has the memory that it inherits."""
    with suppress(KitaruNotFoundError):  # its memory outlives it
        run = runs.find(exec_id)
        settle(run, reading)
        return run.id
    return exec_id


@functools.lru_cache(maxsize=64)
def _run(exec_id: str) -> Run:
    return runs.find(exec_id)
