"""One worker's hold on an execution: it admits calls, names them and writes their records."""

from __future__ import annotations

import _thread
import asyncio
import hashlib
import math
import sys
import threading
import time
from collections.abc import Callable, Coroutine, Mapping
from contextlib import nullcontext, suppress
from typing import Any, NoReturn, TypeVar

from kitaru_zenml.engine import divergence, failures, scopes
from kitaru_zenml.engine.arguments import Arguments, Lineage
from kitaru_zenml.engine.cleanup import cleaning_up
from kitaru_zenml.engine.history import Entry, History, Kind
from kitaru_zenml.engine.host import AroundAttempt, Cache, Observer, Replies
from kitaru_zenml.engine.journal import Record, Writer
from kitaru_zenml.engine.masking import Masks
from kitaru_zenml.engine.scopes import Scope
from kitaru_zenml.engine.signals import Cancelled, Halted, Overrun, Suspended
from kitaru_zenml.engine.values import Codec
from kitaru_zenml.errors import KitaruDivergenceError, KitaruError, KitaruLimitError, KitaruSerializationError

T = TypeVar("T")

MAX_CALLS = 100_000
# Well inside Python's own limit, which could strike between two steps of a commit.
MAX_NESTING = 64

_EMPTY: tuple[object, ...] = (None, (), {})


class Execution:
    # Whether the flow is only being held against its record, so that nothing outside it may change.
    is_rehearsal = False
    # Whether values in that record were masked after their fingerprints were taken.
    is_masked = False

    def __init__(
        self,
        exec_id: str,
        writer: Writer,
        history: History,
        codec: Codec,
        *,
        replies: Replies,
        cache: Cache,
        clock: Callable[[], float] = time.time,
        masks: Masks | None = None,
    ) -> None:
        self.masks = masks or Masks()
        self.id = exec_id
        self.history = history
        self.codec = codec
        self.replies = replies
        self.cache = cache
        self.clock = clock
        self.observers: list[Observer] = []
        self.around_attempt: AroundAttempt = nullcontext
        self.lineage = Lineage()
        self.expected = divergence.Expected(history)
        # Once set, every further call raises it, so that neither `finally` nor `except` gets past it.
        self.signal: BaseException | None = None
        self.cancelled = False
        # How often the user has pressed Ctrl-C.
        self.interrupts = 0
        # The calls in whose bodies a signal was raised. What they return, having caught it, does not count.
        self.cut_short: set[str | None] = set()
        # The scopes in which one was raised, which tell the same about spans.
        self.stopped_in: list[str] = []
        # The other branches that reached a gate while the flow was pausing.
        self.also_waiting: set[str] = set()
        # Turns what stands for a value in a flow, such as a ZenML artifact, into the value.
        self.resolve: Callable[[Any], Any] | None = None
        # Which call raised an exception, and which calls the flow made while it was handling one.
        self.raised = failures.Marks()
        self.handled = failures.Marks()
        # In real time, as asyncio's timeouts are, whatever the clock is.
        self.began = time.monotonic()
        # Moves a test's clock on, in place of a wait.
        self.skip: Callable[[float], None] | None = None
        # A flow that is started in an `except` block sees that block's exception all along.
        self._callers_error = sys.exception()
        self._writer = writer
        self._lock = threading.RLock()
        # In lower case, since ZenML on MySQL takes `Fetch` and `fetch` for one step.
        taken = (*(entry.name for entry in history.calls.values()), *history.reserved.values())
        self._names = set(map(str.casefold, taken))
        self._repeats: dict[str, int] = {}

    def arguments(self, named: Mapping[str, Any]) -> Arguments:
        return Arguments(named, self.codec, self.lineage, self.masks)

    def claim(self, scope: Scope, kind: Kind, label: str, arguments: Arguments, **details: Any) -> Entry:
        """Find a call in the journal, or enter it there. The entry is durable with the next commit.

        A call with `soft=True` is replayed like any other, but to add or drop one is no divergence.
        """
        self._obey_signal(scope)
        with self._lock:
            key = scope.next_key(kind, label, arguments.fingerprint)
            error = None if sys.exception() is self._callers_error else sys.exception()
            if error is not None:
                self.handled.add(error, key, scope.parent)
            place = scope.next_place(label)
            if entry := self._recorded(scope, key, label, arguments, details.get("sent")):
                self.expected.made(scope.path, entry.key)
                return entry
            self.admit(scope)
            self._keep_limits(scope, label)
            # A cancel may unwind a branch before it has made all its recorded calls again.
            held = not (details.get("soft") or self.cancelled)
            if held and (expected := self.expected.instead_of(scope.path, label, arguments.fingerprint)):
                self._diverge_at(expected, label, arguments, details.get("sent"))
            fields = {
                "key": key,
                "kind": kind,
                "name": self.history.reserved.pop(place, None) or self._name(key, label),
                "label": label,
                "scope": scope.path,
                "fingerprint": arguments.fingerprint,
            }
            details.update(parent=scope.parent, after=scope.after, inputs=arguments.inputs)
            details["unwinding"] = None if error is None else True
            fields.update((name, value) for name, value in details.items() if value not in _EMPTY)
            self.record("call", fields, arguments.summary, sync=False)
            return self.history.calls[key]

    def admit(self, scope: Scope, *, claimed: bool = False, exempt: bool = False) -> None:
        """Raise unless new work may start in this scope. A pause lets claimed work finish."""
        if not (claimed and isinstance(self.signal, Suspended)):
            self._obey_signal(scope)
        try:
            self._writer.check()
        except KitaruError as error:
            self.stop(Halted(error))
        if exempt or scope.exempt:
            return
        if self._writer.cancel_requested() and not cleaning_up():
            self.cut_short.add(scope.parent)
            self.cancel()
        if not claimed and scope.tree and scope.tree.has_ended_for(scope) and not cleaning_up():
            raise asyncio.CancelledError

    def is_cleanup(self, scope: Scope) -> bool:
        """Whether work that starts here must go on although the execution is being cancelled."""
        return scope.exempt or (self.cancel_requested() and cleaning_up())

    def cancel_requested(self) -> bool:
        return self._writer.cancel_requested()

    def record(self, kind: str, fields: dict[str, Any], payload: bytes = b"", *, sync: bool = True) -> Record:
        fields, payload = self.masks.record(fields, payload)
        try:
            # The sync is outside the lock, so that concurrent calls share it.
            with self._lock:
                record = self._writer.append(kind, fields, payload, sync=False)
                self.history.apply(record)
            if sync:
                self._writer.sync()
        except KitaruError as error:
            self.stop(Halted(error))
        return record

    def sync_in_background(self) -> None:
        def sync() -> None:
            # The writer remembers a failure, and refuses the next record.
            with suppress(KitaruError):
                self._writer.sync()

        # `Thread.start` would wait for the thread to begin, which takes about as long as the sync.
        _thread.start_new_thread(sync, ())

    def define(self, definition: dict[str, Any]) -> str:
        """Record a function's source and settings, once, and give their id."""
        identifier: str = definition["id"]
        if identifier not in self.history.definitions:
            self.record("define", definition, sync=False)
        return identifier

    def keep(self, value: Any, identifier: str | None = None, limit: float = math.inf) -> str:
        """Record a value that calls refer to, such as a model's instructions, once, and give its id."""
        data = self.masks.known.data(Codec(self.codec.modules).argument(value).data)
        if len(data) > limit:
            data = b'"(too large to record)"'
        identifier = identifier or hashlib.sha256(data).hexdigest()[:16]
        if identifier not in self.history.contents:
            self.record("content", {"id": identifier}, data, sync=False)
        return identifier

    def as_branch(
        self, scope: Scope, loop: asyncio.BaseEventLoop, work: Coroutine[Any, Any, T]
    ) -> Coroutine[Any, Any, T]:
        """What a task that starts with this scope is to run."""
        return work

    def causes(self, error: BaseException, scope: Scope) -> list[str]:
        """The failed calls of a body that `error` ended: those behind it, and those that it left unread."""
        submitted = list(scope.futures.items())
        unread = [call.entry.key for future, call in submitted if call.has_failed and not future.was_read]
        return list(dict.fromkeys([*self.raised.behind(error, scope.parent), *unread]))

    def decode(self, entry: Entry, data: bytes) -> Any:
        try:
            return self.codec.decode(data)
        except KitaruSerializationError as error:
            # Not raised as it is: the flow's `except` would take a path that the recorded run never took.
            message = (
                f"Execution {self.id} cannot go on: what {entry.name} recorded cannot be rebuilt. {error}"
            )
            self.stop(Halted(KitaruDivergenceError(message, self.id)))

    def read(self, record: Record) -> bytes:
        try:
            return record.payload()
        except KitaruError as error:
            self.stop(Halted(error))

    def diverge(self, expected: Entry, now: str) -> NoReturn:
        self.stop(Halted(KitaruDivergenceError(divergence.explain(self.id, expected, now), self.id)))

    def cancel(self) -> NoReturn:
        self.cancelled = True
        raise Cancelled(f"execution {self.id} was cancelled")

    def stop(self, signal: BaseException) -> NoReturn:
        if scope := scopes.active.get():
            self.cut_short.add(scope.parent)
            self.stopped_in.append(scope.path)
        with self._lock:
            pausing = isinstance(self.signal, Suspended)
            if self.signal is None or (pausing and not isinstance(signal, Suspended)):
                self.signal = signal
        raise self.signal.with_traceback(None)

    def _recorded(self, scope: Scope, key: str, label: str, arguments: Arguments, sent: Any) -> Entry | None:
        return self.history.calls.get(key)

    def _diverge_at(self, expected: Entry, label: str, arguments: Arguments, sent: Any) -> NoReturn:
        self.diverge(expected, divergence.show_call(label, arguments.summary))

    def _keep_limits(self, scope: Scope, label: str) -> None:
        if len(self.history.calls) >= MAX_CALLS and not self.cancelled:
            problem = (
                f"has made {MAX_CALLS:,} calls, which is the limit. Do more work in each checkpoint, "
                "or start another execution for the rest"
            )
        elif scope.depth >= MAX_NESTING:
            problem = f"has nested {MAX_NESTING} checkpoints in each other, which is the limit. Use a loop"
        else:
            return
        self.stop(Overrun(KitaruLimitError(f"{label} was not called: execution {self.id} {problem}.")))

    def _obey_signal(self, scope: Scope) -> None:
        # A checkpoint in flight finishes before a pause, and that takes its children.
        if self.signal and not (scope.call and isinstance(self.signal, Suspended)):
            self.cut_short.add(scope.parent)
            self.stopped_in.append(scope.path)
            raise self.signal.with_traceback(None)

    def _name(self, key: str, label: str) -> str:
        inherited = self.history.inherited.get(key)
        name: str = inherited.fields["name"] if inherited else label
        while name.casefold() in self._names:
            count = self._repeats[label] = self._repeats.get(label, 1) + 1
            name = f"{label}_{count}"
        self._names.add(name.casefold())
        return name
