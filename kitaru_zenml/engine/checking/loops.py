"""Gives an event loop a clock that jumps to the next timer when there is nothing else to wait for."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from typing import Any

_POLL = 0.005
# How long a socket or a thread that the flow's own code uses must be silent to count as idle.
_PATIENCE = 1.0
# Timers that fire without end, such as a heartbeat's, must not keep the held tasks for ever.
_MAX_JUMPS = 10_000


class SkippingLoop:
    """Changes one loop until `restore`. It can hold tasks until all the others have come as far as they can.

    Args:
        is_busy: Whether a call's body is running, which takes real time.
        is_done: Whether no timer is worth firing any more.
    """

    def __init__(
        self, loop: asyncio.BaseEventLoop, is_busy: Callable[[], bool], is_done: Callable[[], bool]
    ) -> None:
        self._loop, self._is_busy, self._is_done = loop, is_busy, is_done
        self._selector = vars(loop)["_selector"]
        self._real_select = self._selector.select
        self._threads = set(threading.enumerate())
        self._jobs: set[asyncio.Future[Any]] = set()
        self._held: list[asyncio.Future[None]] = []
        self._skipped = 0.0
        self._jumps = 0
        time, run_in_executor = loop.time, loop.run_in_executor

        def run_counted(*args: Any) -> asyncio.Future[Any]:
            job: asyncio.Future[Any] = run_in_executor(*args)
            self._jobs.add(job)
            job.add_done_callback(self._jobs.discard)
            return job

        vars(loop).update(time=lambda: time() + self._skipped, run_in_executor=run_counted)
        self._selector.select = self._select

    def restore(self) -> None:
        del self._selector.select, self._loop.time, self._loop.run_in_executor

    async def hold(self) -> None:
        """A cancel does not end it: the timeout around a call that was never made has not really passed."""
        released = self._loop.create_future()
        self._held.append(released)
        self._jumps = 0
        while not released.done():
            try:
                await asyncio.wait([released])
            except asyncio.CancelledError:
                continue

    def _select(self, timeout: float | None) -> Any:
        if timeout == 0 or self._jobs or self._is_busy():
            return self._real_select(_POLL if timeout is None else min(timeout, _POLL))
        if timeout is None and not self._held:
            return self._real_select(None)
        is_done = self._held and self._is_done()
        patience = _PATIENCE if self._has_other_work() and not is_done else 0
        if events := self._real_select(patience if timeout is None else min(timeout, patience)):
            return events
        if timeout is None or is_done or (self._held and self._jumps >= _MAX_JUMPS):
            while self._held:
                self._held.pop().set_result(None)
        else:
            self._skipped += max(timeout - patience, 0)
            self._jumps += 1
        return []

    def _has_other_work(self) -> bool:
        # Its own executor's jobs are counted, and it always listens to one socket of its own.
        started = set(threading.enumerate()) - self._threads
        has_sockets = len(getattr(self._selector, "get_map", tuple)()) > 1
        return has_sockets or any(not thread.name.startswith("asyncio_") for thread in started)
