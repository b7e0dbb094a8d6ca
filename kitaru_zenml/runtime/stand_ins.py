"""What takes the store's place for a flow that runs in memory."""

from __future__ import annotations

from typing import Any, Protocol

from kitaru_zenml.engine import offline
from kitaru_zenml.engine.secret import Secret
from kitaru_zenml.runtime.memories.memory_models import MemoryScope
from kitaru_zenml.runtime.memories.memory_rules import Caller, MemoryRules


class Store(Protocol):
    def memory(self, scope: MemoryScope, caller: Caller) -> MemoryRules: ...

    def secret(self, name: str) -> Secret: ...

    def artifact(self, exec_id: str, name: str) -> Any: ...


def current(what: str) -> Store | None:
    found: Store | None = offline.current(what)
    return found
