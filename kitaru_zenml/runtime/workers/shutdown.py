"""Winds down every worker of a process that has been told to end."""

from __future__ import annotations

import _thread
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from kitaru_zenml.errors import KitaruError

# For calls in flight to finish, and then for letting go. Docker kills ten seconds after its SIGTERM.
GRACE = 5.0
_LETTING_GO = 3.0


@dataclass(eq=False)
class Duty:
    """What a thread must see to before the process ends. Both are called on another thread."""

    # Start no further call. It is given the signal.
    stop: Callable[[signal.Signals], None]
    # Give the execution up, whether or not its calls have finished.
    let_go: Callable[[signal.Signals], None]
    left: threading.Event = field(default_factory=threading.Event)


_duties: set[Duty] = set()
_received: signal.Signals | None = None


def received() -> signal.Signals | None:
    """The signal that is ending this process."""
    return _received


def listen() -> None:
    """Take SIGTERM, unless the program has a use of its own for it. Only the main thread can."""
    _replace_handler(signal.SIG_DFL, _on_sigterm)


@contextmanager
def attending(duty: Duty) -> Iterator[None]:
    _duties.add(duty)
    listen()
    try:
        yield
    finally:
        duty.left.set()
        if _received == signal.SIGTERM:
            threading.Event().wait()  # the program must not go on, as it would not without our handler
        _duties.discard(duty)
        if not _duties:
            _replace_handler(_on_sigterm, signal.SIG_DFL)


def stop_all(cause: signal.Signals) -> None:
    global _received
    _received = _received or cause
    for duty in _duties.copy():
        duty.stop(cause)


def let_all_go(cause: signal.Signals) -> None:
    def let_go(duty: Duty, done: threading.Event) -> None:
        with suppress(KitaruError):  # the lease then runs out by itself
            duty.let_go(cause)
        done.set()

    pending = {duty: threading.Event() for duty in _duties.copy()}
    for arguments in pending.items():
        _aside(let_go, *arguments)
    _wait(list(pending.values()), _LETTING_GO)


def _on_sigterm(*_: object) -> None:
    global _received
    if not _duties:
        # Whichever is installed, since a later handler may have passed the signal on to this one.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)
    elif _received != signal.SIGTERM:  # a child gets one from its parent, and may get its group's too
        _received = signal.SIGTERM
        _aside(_terminate)  # this thread may have been interrupted while it held the journal's lock


def _aside(function: Callable[..., None], *arguments: object) -> None:
    try:
        _thread.start_new_thread(function, arguments)
    except RuntimeError:  # no thread starts while the interpreter shuts down
        function(*arguments)


def _terminate() -> None:
    try:
        stop_all(signal.SIGTERM)
        _wait([duty.left for duty in _duties.copy()], GRACE)
        let_all_go(signal.SIGTERM)
    finally:
        os._exit(128 + signal.SIGTERM)


def _wait(events: list[threading.Event], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for event in events:
        event.wait(max(deadline - time.monotonic(), 0))


def _replace_handler(old: object, new: Callable[..., None] | signal.Handlers) -> None:
    if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) is old:
        signal.signal(signal.SIGTERM, new)


def _after_fork() -> None:
    """`multiprocessing` ends its children with SIGTERM, and they own nothing."""
    _duties.clear()
    _replace_handler(_on_sigterm, signal.SIG_DFL)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
