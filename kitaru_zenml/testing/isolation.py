"""Gives a flow stand-ins for the store, and keeps it from the real one."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from kitaru_zenml.engine import offline
from kitaru_zenml.engine.secret import Secret
from kitaru_zenml.errors import KitaruNotFoundError
from kitaru_zenml.runtime import stand_ins
from kitaru_zenml.runtime.memories.memory_models import MemoryScope
from kitaru_zenml.runtime.memories.memory_rules import Caller
from kitaru_zenml.testing.memory import ShelvedMemory, Shelves
from kitaru_zenml.testing.outcomes import Outcome


class StandIns:
    """`secrets` has each secret's values, by its name."""

    def __init__(
        self, clock: Callable[[], float], secrets: Mapping[str, Mapping[str, str]] | None = None
    ) -> None:
        self.shelves = Shelves(clock)
        # Both by the execution's id.
        self.flow_names: dict[str, str] = {}
        self.outcomes: dict[str, Outcome[Any]] = {}
        self._secrets = secrets or {}

    def memory(self, scope: MemoryScope, caller: Caller) -> ShelvedMemory:
        return ShelvedMemory(self.shelves, scope, caller, self.flow_names.get(caller.execution.id, "flow"))

    def secret(self, name: str) -> Secret:
        if name not in self._secrets:
            offline.refuse(
                f"The flow reads secret {name!r}, and in memory it has only those that the test gives: "
                f'secrets={{{name!r}: {{"KEY": "value"}}}}.'
            )
        values = dict(self._secrets[name])
        return Secret(name, name, False, sorted(values), values)

    def artifact(self, exec_id: str, name: str) -> Any:
        if exec_id not in self.outcomes:
            offline.refuse(
                f"kitaru.load() asks for execution {exec_id}, and in memory it finds only the earlier "
                "runs of the same `kitaru.testing.Sandbox`."
            )
        outcome = self.outcomes[exec_id]
        found = {call.name: call.value for call in outcome.calls if call.status == "completed"}
        found |= outcome.artifacts
        if name not in found:
            known = ", ".join(found) or "none"
            raise KitaruNotFoundError(
                f"The execution has no artifact named {name!r}. Its artifacts: {known}."
            )
        return found[name]


@contextmanager
def isolated(store: stand_ins.Store) -> Iterator[None]:
    _watch_imports()
    if "zenml" in sys.modules:
        from kitaru_zenml.backend import fence

        fence.put_up()
    with offline.using(store):
        yield


class _ImportWatch:
    """ZenML can be fenced off only once it has been imported, so a flow may not be the one to import it."""

    @staticmethod
    def find_spec(name: str, path: object, target: object = None) -> None:
        if name == "zenml":
            offline.forbid(
                "An import that the flow made",
                "If that code uses no store, import it before the flow runs. If it does, replace it.",
            )


@functools.cache
def _watch_imports() -> None:
    sys.meta_path.insert(0, _ImportWatch())
