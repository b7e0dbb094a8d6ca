"""Where a call is made. Each branch of a flow counts its own calls, so timing cannot mix them up."""

from __future__ import annotations

import hashlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from kitaru_zenml.errors import KitaruContextError

if TYPE_CHECKING:
    from kitaru_zenml.engine.calls import Call
    from kitaru_zenml.engine.execution import Execution
    from kitaru_zenml.engine.futures import Future
    from kitaru_zenml.engine.history import Entry
    from kitaru_zenml.engine.tasks import TaskTree

# Keeps the edges between two wide fan-outs from growing with the square of their width.
_MAX_UPSTREAM = 16

active: ContextVar[Scope | None] = ContextVar("kitaru_scope", default=None)
_running: set[Execution] = set()
_launcher = threading.local()


@dataclass(slots=True, eq=False)
class Scope:
    """The flow's body, a checkpoint's body, or an asyncio task inside either."""

    execution: Execution
    path: str = ""
    # The call whose body this is, or None in the flow's own code.
    call: Entry | None = None
    # How many bodies lie around it.
    depth: int = 0
    thread: int = field(default_factory=threading.get_ident)
    tree: TaskTree | None = None
    # Part of a clean-up, which a cancel does not stop.
    exempt: bool = False
    # The calls whose results this scope saw last: the upstream steps of its next call.
    after: tuple[str, ...] = ()
    counts: dict[str, int] = field(default_factory=dict)
    # The submitted calls that this body must wait for. Its branches share the set.
    futures: dict[Future[Any], Call] = field(default_factory=dict)
    # What goes into the record of this attempt, such as the model requests that it made. Shared likewise.
    notes: dict[str, Any] = field(default_factory=dict)

    @property
    def parent(self) -> str | None:
        return self.call.key if self.call else None

    def next_key(self, kind: str, label: str, fingerprint: str) -> str:
        """Who a call is: its scope, its name and arguments, and how many such came before it here."""
        identity = self._number(f"{kind}:{label}:{fingerprint}")
        return hashlib.sha256(f"{self.path}/{identity}".encode()).hexdigest()[:32]

    def next_place(self, label: str) -> str:
        """Where a call stands, whatever its arguments are."""
        count = self.counts[f"call {label}"] = self.counts.get(f"call {label}", 0) + 1
        return place(self.path, label, count)

    def branch(self, label: str) -> Scope:
        """The scope of concurrent work that starts here, known by its name and the order of starting."""
        path = f"{self.path}/{self._number(label.replace('/', '_'))}"
        self.execution.expected.enter(path)
        return replace(self, path=path, counts={})

    def keyed(self, key: str) -> Scope:
        """A scope that is known by a key of its own, such as a tool call's id, and not by its order."""
        path = f"{self.path}/key#{key.replace('/', '%2F').replace('#', '%23')}"
        self.execution.expected.enter(path)
        return replace(self, path=path, counts={})

    def saw(self, entry: Entry) -> None:
        implied = entry.details.get("after", ())
        others = [key for key in self.after if key not in implied and key != entry.key]
        self.after = (*others[1 - _MAX_UPSTREAM :], entry.key)

    def _number(self, label: str) -> str:
        count = self.counts[label] = self.counts.get(label, 0) + 1
        return f"{label}#{count}"


def place(path: str, label: str, count: int) -> str:
    return f"{path}/{label}#{count}"


def current(what: str) -> Scope | None:
    """The scope in which `what` is being called, or None outside any flow."""
    scope = active.get()
    if scope is None:
        # Such a thread may be one that a flow started, and then the call would not be recorded.
        if _running and threading.current_thread() is not threading.main_thread() and not vars(_launcher):
            raise _lost_context(what)
        return None
    if scope.execution not in _running:
        raise KitaruContextError(f"{what} was called after its execution, {scope.execution.id}, had ended.")
    # A task's `asyncio.to_thread` is orderly, as the task waits for it. Threads of a flow's own are not.
    if scope.call is None and scope.tree is None and scope.thread != threading.get_ident():
        raise _lost_context(what)
    return scope


def required(what: str) -> Scope:
    scope = current(what)
    if scope is None:
        raise KitaruContextError(f"{what} works only inside a flow.")
    return scope


def mark_launcher() -> None:
    """Note that this thread starts flows, so it is no flow's stray thread."""
    _launcher.marked = True


@contextmanager
def running(execution: Execution) -> Iterator[Scope]:
    scope = Scope(execution)
    token = active.set(scope)
    _running.add(execution)
    try:
        yield scope
    finally:
        _running.discard(execution)
        active.reset(token)


def _lost_context(what: str) -> KitaruContextError:
    return KitaruContextError(
        f"{what} was called from thread {threading.current_thread().name!r}, which has lost the flow's "
        "context, so the call could not be recorded. For concurrent checkpoints use `.submit()`, `.map()` or "
        "asyncio. To call one as a plain function beside a running flow, use its `.__wrapped__`."
    )
