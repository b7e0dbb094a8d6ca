"""Runs a worker on a thread of its own."""

from __future__ import annotations

import asyncio
import concurrent.futures.thread
import contextvars
import signal
import sys
import threading
from collections.abc import Callable
from typing import TypeVar

from kitaru_zenml.runtime.workers import shutdown

T = TypeVar("T")

_alive: set[threading.Thread] = set()


def in_background(work: Callable[[], T]) -> concurrent.futures.Future[T]:
    """The process does not exit before the work is done."""
    future: concurrent.futures.Future[T] = concurrent.futures.Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)
        finally:
            _alive.discard(thread)

    thread = threading.Thread(
        target=contextvars.copy_context().run, args=(run,), name="kitaru-flow", daemon=True
    )
    _alive.add(thread)
    shutdown.listen()
    thread.start()
    return future


def outside_event_loop(work: Callable[[], T]) -> T:
    """A flow may start an event loop, which a thread that runs one already, as a notebook's does, cannot."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return in_background(work).result()
    return work()


def _join() -> None:
    try:
        if isinstance(getattr(sys, "last_value", None), KeyboardInterrupt) and not hasattr(sys, "ps1"):
            shutdown.stop_all(signal.SIGINT)  # Ctrl-C has ended the program, and reaches no other thread
        while threads := _alive.copy():
            for thread in threads:
                thread.join()
    except KeyboardInterrupt:
        shutdown.let_all_go(signal.SIGINT)


# Runs before the standard thread pools shut down, which flows use through `asyncio.to_thread`.
threading._register_atexit(_join)  # type: ignore[attr-defined]
