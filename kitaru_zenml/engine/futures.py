"""Submitted calls, which run on threads while the flow goes on."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextvars
import threading
from collections import deque
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any, Generic, TypeVar
from weakref import WeakKeyDictionary

if TYPE_CHECKING:
    from kitaru_zenml.engine.calls import Call
    from kitaru_zenml.engine.scopes import Scope

T = TypeVar("T")

MAX_THREADS = 64
# How long a thread waits for another call. To start one takes longer than to commit a call.
_LINGER = 0.05


class Future(Generic[T]):
    """A call that runs concurrently. It has no `done()`: what a flow sees must not depend on timing."""

    def __init__(self, fetch: Callable[[], T]) -> None:
        self._fetch = fetch
        self._settled: concurrent.futures.Future[None] = concurrent.futures.Future()
        self._settled.set_running_or_notify_cancel()
        self._value: tuple[T] | None = None
        self._call: Call | None = None
        self.was_read = False

    def result(self) -> T:
        """Wait for the call, then return its value or raise its exception."""
        self.was_read = True
        self._settled.result()
        if self._value is None:
            self._value = (self._fetch(),)
        return self._value[0]

    def __await__(self) -> Generator[Any, None, T]:
        if self._call:
            yield from self._call.awaited(lambda: asyncio.wrap_future(self._settled)).__await__()
        return self.result()


class Futures(list[Future[T]]):
    """The futures of a `map`, in the order of its items."""

    def result(self) -> list[T]:
        return [future.result() for future in self]


class _Pool:
    """Threads for the calls that one body submits.

    Each body has its own, so parents that wait for children cannot starve them. The standard pool
    would refuse work once the main thread has ended, which a flow begun with `start()` outlives.
    """

    def __init__(self) -> None:
        self._jobs: deque[Callable[[], None]] = deque()
        self._changed = threading.Condition()
        self._threads = self._idle = 0

    def submit(self, job: Callable[[], None]) -> None:
        with self._changed:
            self._jobs.append(job)
            self._changed.notify()
            if len(self._jobs) <= self._idle or self._threads == MAX_THREADS:
                return
            self._threads += 1
        threading.Thread(target=self._work, name="kitaru-call", daemon=True).start()

    def _work(self) -> None:
        while job := self._next():
            job()

    def _next(self) -> Callable[[], None] | None:
        with self._changed:
            self._idle += 1
            self._changed.wait_for(lambda: self._jobs, _LINGER)
            self._idle -= 1
            if self._jobs:
                return self._jobs.popleft()
            self._threads -= 1
            return None


_pools: WeakKeyDictionary[object, dict[str | None, _Pool]] = WeakKeyDictionary()


def submit(call: Call, body: Callable[[], Any], future: Future[T]) -> Future[T]:
    scope = call.scope
    scope.futures[future] = future._call = call

    def settle() -> None:
        try:
            call.settle(body)
        except BaseException as signal:
            future._settled.set_exception(signal)
            return
        if not call.has_failed:
            scope.futures.pop(future, None)
        future._settled.set_result(None)

    if call.is_settled:
        settle()
    else:
        context = contextvars.copy_context()
        pools = _pools.setdefault(scope.execution, {})
        pool = pools.get(scope.parent) or pools.setdefault(scope.parent, _Pool())
        pool.submit(lambda: context.run(settle))
    return future


def finished(compute: Callable[[], T]) -> Future[T]:
    """A future for a call outside any flow, which is made at once."""
    future: Future[T] = Future(lambda: value)
    try:
        value = compute()
    except Exception as error:
        future._settled.set_exception(error)
    else:
        future._settled.set_result(None)
    return future


def wait_for(scope: Scope) -> None:
    for future in list(scope.futures):
        future._settled.exception()


async def wait_for_async(scope: Scope) -> None:
    if scope.futures:
        waits = [asyncio.wrap_future(future._settled) for future in list(scope.futures)]
        await asyncio.gather(*waits, return_exceptions=True)


def raise_unread(scope: Scope) -> None:
    """Raise the failures of the submitted calls whose results nobody asked for."""
    errors = []
    for future in list(scope.futures):
        if not future.was_read:
            try:
                future.result()
            except Exception as error:
                errors.append(error)
    if errors:
        raise errors[0] if len(errors) == 1 else ExceptionGroup("Several submitted calls failed", errors)
