"""The life of a call: reuse what is recorded, or run the body until it succeeds or may not try again."""

from __future__ import annotations

import asyncio
import hashlib
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from kitaru_zenml.engine import failures, forks, futures, scopes, tasks
from kitaru_zenml.engine.history import STEP_KINDS, Entry
from kitaru_zenml.engine.journal import Record
from kitaru_zenml.engine.scopes import Scope
from kitaru_zenml.engine.values import Unstorable
from kitaru_zenml.errors import KitaruError, KitaruSerializationError

_MAX_BACKOFF = 60.0
_POLL = 0.1
# How much longer than the first time a replayed call waits to be given up on again.
_ABANDON_GRACE = 1.0


@dataclass(frozen=True, slots=True)
class Policy:
    retries: int = 0
    retry_delay: float = 0.5
    cache_key: str | None = None
    # Turns the JSON of a replay's override into the type that the call returns.
    coerce: Callable[[Any], Any] = lambda value: value
    # False for an error that another attempt would only repeat.
    is_retryable: Callable[[Exception], bool] = lambda error: True
    # Exceptions that steer a framework and are no failures. They leave the call unfinished.
    passes: tuple[type[Exception], ...] = ()
    # False lets the flow go on while the outcome is being synced. The next commit waits for both.
    waits_for_sync: bool = True

    def backoff(self, failures: int) -> float:
        """The seconds to wait before the next attempt."""
        return min(self.retry_delay * 2.0 ** min(failures - 1, 32), max(self.retry_delay, _MAX_BACKOFF))


class Call:
    """A claimed call. `run` and `run_async` differ only in how they wait."""

    def __init__(self, scope: Scope, entry: Entry, policy: Policy = Policy()) -> None:
        self.scope = scope
        self.entry = entry
        self.execution = scope.execution
        self._policy = policy
        self._exempt = entry.outcome is None and self.execution.is_cleanup(scope)
        self._started = self.execution.clock()
        # Replayed only once, since a flow may go on to await a future again.
        self._given_up = entry.given_up
        # What this worker's own attempt gave, which saves reading it back.
        self._value: tuple[bytes, Any] | None = None
        self._error: Exception | None = None
        self._notes: dict[str, Any] = {}

    def run(self, body: Callable[[], Any]) -> Any:
        self.settle(body)
        return self.result()

    def settle(self, body: Callable[[], Any]) -> None:
        for pause in self._attempts():
            if pause:
                time.sleep(pause)
                continue
            with self.execution.around_attempt(self.entry), self._attempt() as inner:
                try:
                    value = body()
                finally:
                    futures.wait_for(inner)
                self._finish(inner, value)

    async def run_async(self, body: Callable[[], Awaitable[Any]]) -> Any:
        await self.awaited(lambda: tasks.shielded(self.execution, self._settle_async(body)))
        tasks.watch_if_failed(self)
        return self.result()

    async def awaited(self, settling: Callable[[], Awaitable[None]]) -> None:
        """Wait until the call is settled, so that races and timeouts come out on replay as they did live."""
        entry, execution = self.entry, self.execution
        given_up, self._given_up = self._given_up, None
        if given_up:
            # The flow gave up on this call, at a timeout say. Let it give up again and take the same path.
            await asyncio.sleep(given_up.fields["after"] + _ABANDON_GRACE)
            execution.record("awaited", {"key": entry.key}, sync=False)
        if recorded := entry.outcome or execution.history.inherited.get(entry.key):
            await tasks.in_recorded_order(recorded.seq)
        try:
            if not self.is_settled:
                await settling()
                if entry.outcome and not recorded:
                    await tasks.after_recorded(entry.outcome.seq)
        except asyncio.CancelledError:
            # Even if the call has just finished: what counts is that the flow never saw its result.
            if not (execution.signal or execution.cancelled or self.scope.call):
                # No timeout that has fired can be longer than this worker's life.
                execution.record("given_up", {"key": entry.key, "after": time.monotonic() - execution.began})
            raise

    async def _settle_async(self, body: Callable[[], Awaitable[Any]]) -> None:
        for pause in self._attempts():
            if pause:
                await asyncio.sleep(pause)
                continue
            with self.execution.around_attempt(self.entry), self._attempt() as inner:
                try:
                    value = await body()
                finally:
                    await futures.wait_for_async(inner)
                self._finish(inner, value)

    @property
    def is_settled(self) -> bool:
        return self.entry.outcome is not None and self.entry.outcome.kind != "abandoned"

    @property
    def has_failed(self) -> bool:
        return self.entry.outcome is not None and self.entry.outcome.kind == "failed"

    def result(self) -> Any:
        """Return the recorded value, or raise the recorded exception."""
        entry, execution = self.entry, self.execution
        assert entry.outcome
        if self.has_failed:
            error = self._error
            if error is None:
                error = execution.decode(entry, execution.read(entry.outcome))
            execution.raised.add(error, entry.key, self.scope.parent)
            raise error
        if self._value:
            (data, value), self._value = self._value, None
        else:
            data = execution.read(entry.outcome)
            value = execution.decode(entry, data)
        if entry.kind in STEP_KINDS:
            execution.lineage.note(value, data, entry.key)
            self.scope.saw(entry)
        return value

    def _attempts(self) -> Iterator[float]:
        """Yield 0 for each attempt to make, and between attempts the seconds to sleep."""
        entry, execution = self.entry, self.execution
        while not self.is_settled:
            execution.admit(self.scope, claimed=True, exempt=self._exempt)
            if not entry.attempts and self.reuse():
                return
            yield 0
            if not self.is_settled:
                backoff = self._policy.backoff(entry.failures)
                if execution.skip:
                    execution.skip(backoff)
                else:
                    yield from self.pauses(time.monotonic() + backoff, time.monotonic)

    def pauses(self, until: float, clock: Callable[[], float]) -> Iterator[float]:
        """A wait, in slices, so that a cancel or a signal ends it early."""
        while (left := until - clock()) > 0:
            self.execution.admit(self.scope, claimed=True, exempt=self._exempt)
            yield min(left, _POLL)

    def reuse(self) -> bool:
        """Settle the call without running it, from an override, a replay's original, or the cache."""
        entry, execution, history = self.entry, self.execution, self.execution.history
        if override := history.overrides.get(entry.name):
            value = self._policy.coerce(execution.decode(entry, execution.read(override)))
            self.succeed(value, reused="override")
        elif inherited := forks.inherited_by(entry, history):
            fields = inherited.fields["fields"] | {"reused": "replay"}
            self._commit(inherited.fields["outcome"], execution.read(inherited), **fields)
        elif self._policy.cache_key:
            # A cached value that cannot be read, or no longer fits its class, is a miss.
            with suppress(KitaruError, OSError):
                if data := execution.cache.get(self._policy.cache_key):
                    self._value = data, execution.codec.decode(data)
                    self._commit("done", data, reused="cache")
        return self.is_settled

    @contextmanager
    def _attempt(self) -> Iterator[Scope]:
        entry, execution = self.entry, self.execution
        inner = self._begin()
        self._started, self._notes = execution.clock(), inner.notes
        token = scopes.active.set(inner)
        try:
            yield inner
        except self._policy.passes:
            raise
        except Exception as error:
            self._pass_signal_on()
            final = entry.failures >= self._policy.retries or not self._policy.is_retryable(error)
            self.fail(error, final=final, causes=execution.causes(error, inner))
        except KeyboardInterrupt as interrupt:
            execution.stop(interrupt)
        except asyncio.CancelledError:
            if execution.signal is None:
                self._commit("abandoned", b"", final=self.scope.call is None)
            raise
        finally:
            scopes.active.reset(token)

    def _begin(self) -> Scope:
        """The scope of a new attempt's body."""
        for observer in self.execution.observers:
            observer.started(self.entry)
        return Scope(
            self.execution,
            self.entry.key,
            self.entry,
            self.scope.depth + 1,
            tree=tasks.current_tree(),
            exempt=self._exempt,
        )

    def _pass_signal_on(self) -> None:
        """Raise again a signal that the body swallowed, or wrapped in an exception of its own."""
        execution = self.execution
        if self.entry.key in execution.cut_short:
            execution.cut_short.add(self.scope.parent)
            execution.admit(self.scope, claimed=True, exempt=True)
            execution.cancel()

    def _finish(self, inner: Scope, value: Any) -> None:
        self._pass_signal_on()
        futures.raise_unread(inner)
        self.succeed(value)
        if self._policy.cache_key and self._value:
            # The call has succeeded, whatever becomes of the cache.
            with suppress(KitaruError, OSError):
                self.execution.cache.put(self._policy.cache_key, self._value[0])

    def succeed(self, value: Any, **fields: Any) -> None:
        try:
            self._value = self.execution.codec.freeze(value)
        except Unstorable as refusal:
            # Final, since another attempt would repeat the body's effects only to be refused again.
            self.fail(cannot_store(f"The result of {self.entry.name}", "result", refusal))
        except MemoryError:
            self.fail(
                KitaruSerializationError(f"Memory ran out as the result of {self.entry.name} was stored.")
            )
        else:
            self._commit("done", self._value[0], **fields)

    def fail(self, error: Exception, *, final: bool = True, causes: Sequence[str] = ()) -> None:
        self._error = error
        data = self.execution.codec.encode_error(error) if final else b""
        self._commit("failed", data, final=final, causes=causes, error=failures.describe(error))

    def _commit(self, kind: str, payload: bytes, **fields: Any) -> Record:
        entry, execution = self.entry, self.execution
        fields.update(self._notes, key=entry.key, start=self._started, end=execution.clock())
        record = execution.record(kind, fields, payload, sync=self._policy.waits_for_sync)
        if not self._policy.waits_for_sync:
            execution.sync_in_background()
        for observer in execution.observers:
            observer.ended(entry, record)
        return record


def idempotency_key(scope: Scope) -> str:
    """The same for every attempt of a call, and for no other call of any execution."""
    return hashlib.sha256(f"{scope.execution.id}/{scope.parent}".encode()).hexdigest()[:32]


def cannot_store(what: str, root: str, refusal: Unstorable) -> KitaruSerializationError:
    return KitaruSerializationError(f"{what} cannot be stored, at {root}{refusal.place}: {refusal.reason}")
