"""Passes the events of a streamed call to its reader while the checkpoint is still running."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any, Generic, Self, TypeVar

from kitaru_zenml.engine import scopes

E = TypeVar("E")
R = TypeVar("R")

_END: Any = object()


class Relay(Generic[E, R]):
    """Runs a call beside its reader, who can neither hold up the commit nor cut the response short.

    The call's body gives each event to `send`. A replayed call sends none.
    """

    def __init__(self, call: Callable[[Relay[E, R]], Coroutine[Any, Any, R]]) -> None:
        self.has_sent = False
        self._call = call
        self._events: asyncio.Queue[E] = asyncio.Queue()
        self._stirred = asyncio.Event()

    async def __aenter__(self) -> Self:
        """Wait for the first event, or for the end of the call."""
        self._task = asyncio.Task(self._call(self))  # not `create_task`: this is no branch of the flow
        self._task.add_done_callback(lambda _: self._put(_END))
        try:
            await self._stirred.wait()
        except BaseException as error:
            await self.__aexit__(type(error), error, None)
            raise
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, asyncio.CancelledError):
            self._task.cancel()
        await asyncio.wait([self._task])
        _ = self._task.cancelled() or self._task.exception()  # or asyncio logs it as never read

    async def __aiter__(self) -> AsyncIterator[E]:
        """Ends once the call is committed."""
        while (event := await self._events.get()) is not _END:
            yield event

    @property
    def must_finish(self) -> bool:
        """Whether the reader is leaving only because the worker stops, and will want all of it on resume."""
        scope = scopes.active.get()
        return bool(scope and scope.execution.signal)

    def send(self, event: E) -> None:
        self.has_sent = True
        self._put(event)

    def result(self) -> R:
        return self._task.result()

    def _put(self, event: E) -> None:
        self._events.put_nowait(event)
        self._stirred.set()
