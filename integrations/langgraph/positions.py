"""Where in a recorded graph the running code is. LangGraph's own ids play no part: they change on resume."""

from __future__ import annotations

import hashlib
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from langgraph.pregel import Pregel

from kitaru_zenml.authoring.agents import Settings
from kitaru_zenml.engine import scopes
from kitaru_zenml.engine.calls import Call
from kitaru_zenml.engine.scopes import Scope

from .values import Digests

Graph = Pregel[Any, Any, Any, Any]


@dataclass
class Run:
    """One call of a runner."""

    settings: Settings
    scope: Scope
    caller: Scope
    may_pause: bool
    digest: Digests
    # Recorded, so that the ids which are derived from it are the same on resume.
    seed: uuid.UUID = field(default_factory=uuid.uuid4)
    # A digest of the run's `context` and `configurable`.
    given: str = ""
    # By a tool's id and the names of its arguments: the tool, and the names that are not injected.
    sent_names: dict[tuple[Any, ...], tuple[object, list[str]]] = field(default_factory=dict)
    # By an agent's model node: the ids of what it sends.
    setups: dict[object, dict[str, str]] = field(default_factory=dict)

    def here(self, scope: Scope) -> Scope:
        """The scope, as it is on the running thread and task."""
        running = scopes.active.get() or scope
        after = scope.after if scope.call else self.scope.after
        exempt = running.exempt or self.scope.exempt
        return replace(scope, tree=running.tree, exempt=exempt, thread=threading.get_ident(), after=after)

    def constant(
        self, name: str, produce: Callable[[], Any], sent: dict[str, str] | None = None, **arguments: Any
    ) -> Any:
        """A value that is made once for the run."""
        scope, execution = self.here(self.scope.keyed(name)), self.scope.execution
        entry = execution.claim(
            scope, "value", f"{self.settings.name}.{name}", execution.arguments(arguments), sent=sent
        )
        return Call(scope, entry).run(produce)

    def saw(self, call: Call) -> None:
        """Make the call a step upstream of what the graph, and then its caller, does next."""
        if call.entry.kind == "checkpoint" and call.scope.call is self.scope.call:
            self.scope.saw(call.entry)
            self.caller.saw(call.entry)


class Steps:
    """One pass through a graph or a subgraph, with a digest of its state that grows step by step."""

    def __init__(self, graph: Graph, scope: Scope, state: str) -> None:
        self.graph, self.scope = graph, scope
        self._state = state
        self._step: int | None = None
        self._written: list[bytes] = []
        self._lock = threading.Lock()

    def state_at(self, step: int) -> str:
        with self._lock:
            if step != self._step:
                self._state = hashlib.sha256(
                    b"".join([self._state.encode(), *sorted(self._written)])
                ).hexdigest()[:32]
                self._step, self._written = step, []
            return self._state

    def wrote(self, data: bytes) -> None:
        self._written.append(hashlib.sha256(data).digest())


@dataclass(frozen=True)
class Position:
    run: Run
    # A digest of the state that the code here can see. It tells a replay how far a change has reached.
    state: str
    steps: Steps | None = None
    node: str = ""
    # The scope of the `@task` that is being started.
    called: Scope | None = None


current: ContextVar[Position | None] = ContextVar("kitaru_graph_position", default=None)


@contextmanager
def at(position: Position | None, scope: Scope | None = None) -> Iterator[None]:
    """With no position, LangChain's calls are not recorded."""
    token = current.set(position)
    outer = scopes.active.set(position.run.here(scope)) if position and scope else None
    try:
        yield
    finally:
        if outer:
            scopes.active.reset(outer)
        current.reset(token)


def active_scope() -> Scope:
    """Unlike `scopes.required`, this allows the threads on which LangChain runs things side by side."""
    scope = scopes.active.get()
    assert scope
    return scope


def scope_for(name: str, digest: str) -> Scope:
    """For work that starts here. It is known by its input too, since threads start it in any order."""
    scope = active_scope()
    return scope.keyed(scope.next_key("scope", name, digest)[:16])
