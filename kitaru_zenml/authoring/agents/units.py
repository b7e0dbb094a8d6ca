"""A piece of an agent's work, and how it becomes a call of its own in the journal."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from kitaru_zenml.authoring.agents.settings import CallSettings
from kitaru_zenml.engine import scopes, tasks
from kitaru_zenml.engine.arguments import Arguments
from kitaru_zenml.engine.calls import Call, Policy
from kitaru_zenml.engine.cleanup import cleaning_up
from kitaru_zenml.engine.definitions import define
from kitaru_zenml.engine.history import Kind
from kitaru_zenml.engine.scopes import Scope

Extras = Mapping[str, Any]


@dataclass(frozen=True)
class Outcome:
    # The step's artifact, which a replay may override.
    value: Any
    # JSON that is committed with the value, and is no part of the artifact. An override has none.
    extras: Extras = field(default_factory=dict)


@dataclass(frozen=True)
class Unit:
    # Where in the run it belongs, such as a turn or a tool call's id.
    key: str
    label: str
    arguments: Arguments
    context: str
    body: Callable[[], Awaitable[Outcome]]
    settings: CallSettings = field(default_factory=lambda: CallSettings(Policy(), None))
    # Whose source the step shows.
    function: Callable[..., Any] | None = None
    kind: Kind = "checkpoint"
    soft: bool = False
    # For a model request: the ids of what it is sent beside the conversation, by the name of each part.
    sent: Mapping[str, str] | None = None


class Places:
    """The scopes of one agent run. The framework's own tasks, and their timing, play no part in them."""

    def __init__(self, scope: Scope, caller: Scope | None = None) -> None:
        self._scope = scope
        self._watchers = [scope, caller] if caller else [scope]
        self._keyed: dict[str, Scope] = {}
        # Where the run was called decides. Later stacks mislead: PydanticAI calls tools from an `__aexit__`.
        self._is_cleanup = scope.exempt or cleaning_up()

    def at(self, key: str) -> Scope:
        if key not in self._keyed:
            self._keyed[key] = self._scope.keyed(key)
        running = scopes.active.get() or self._scope
        return replace(self._keyed[key], tree=running.tree, exempt=self._is_cleanup, after=self._scope.after)

    def claim(self, unit: Unit) -> Call:
        scope = self.at(unit.key)
        details: dict[str, Any] = {"context": unit.context, "soft": unit.soft or None, "sent": unit.sent}
        if unit.kind == "checkpoint":
            details["definition"] = scope.execution.define(definition(unit.function, unit.settings.type))
        entry = scope.execution.claim(scope, unit.kind, unit.label, unit.arguments, **details)
        call = Call(scope, entry, unit.settings.policy)
        if not (call.is_settled or scope.exempt) and scope.execution.cancel_requested():
            scope.execution.cut_short.add(scope.parent)
            scope.execution.cancel()
        return call

    async def record(self, unit: Unit, restore: Callable[[Extras], None]) -> Outcome:
        """Run the unit or replay it. `restore` gets the extras of one that did not run."""
        call = self.claim(unit)
        has_run = False

        async def body() -> Any:
            nonlocal has_run
            # It must find the state that the replayed calls beside it left behind.
            await tasks.after_recorded(sys.maxsize)
            outcome = await unit.body()
            if outcome.extras:
                scopes.required(unit.label).notes["extras"] = outcome.extras
            has_run = True
            return outcome.value

        value = await call.run_async(body)
        assert call.entry.outcome
        extras = call.entry.outcome.fields.get("extras", {})
        if not has_run:
            restore(extras)
        self.saw(call)
        return Outcome(value, extras)

    def saw(self, call: Call) -> None:
        """Make the call a step upstream of what the agent, and then its caller, does next."""
        if call.entry.kind == "checkpoint":
            for scope in self._watchers:
                scope.saw(call.entry)


def agent_call() -> None:
    """A call that an agent made."""


def definition(function: Callable[..., Any] | None, type: str | None) -> dict[str, Any]:
    return _definition(function if inspect.isroutine(function) else None, type)


@functools.lru_cache(maxsize=512)
def _definition(function: Callable[..., Any] | None, type: str | None) -> dict[str, Any]:
    return define(function or agent_call, type=type)
