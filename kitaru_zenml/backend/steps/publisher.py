"""Brings ZenML up to date with the journal, on a thread of its own, while the flow waits for other things."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable

from zenml.exceptions import IllegalOperationError

from kitaru_zenml.backend.connection import calling_zenml, is_unreachable
from kitaru_zenml.backend.executions.runs import Run
from kitaru_zenml.backend.steps.step_runs import StepRuns
from kitaru_zenml.engine.history import Entry, History
from kitaru_zenml.engine.journal import Record, Writer
from kitaru_zenml.engine.status import ExecutionStatus
from kitaru_zenml.errors import KitaruBackendError, KitaruOwnershipError

# Publishing holds the GIL, which would slow a burst of quick calls tenfold. It waits for a lull...
_LULL = 0.005
# ...but not for ever.
_MAX_HOLD = 2.0
# A call shows as running once it has taken this long.
_LONG_CALL = 0.5
_IDLE = 0.1
_SYNC_EVERY = 1.0
_MARK_EVERY = 100
_RETRY_DELAYS = (0.2, 1.0, 3.0, 6.0)


class Publisher:
    def __init__(self, run: Run, history: History, writer: Writer, say: Callable[[str], None]) -> None:
        self._say = say
        self.steps = StepRuns(run, history)
        self._run = run
        self._history = history
        self._writer = writer
        self._count = self._marked = history.published
        self._running: dict[Entry, float] = {}
        self._last_active = self._last_published = time.monotonic()
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._work, name="kitaru-publisher", daemon=True)

    def __enter__(self) -> Publisher:
        self._thread.start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._stopping.set()
        self._thread.join()

    def started(self, entry: Entry) -> None:
        if entry.kind == "checkpoint":
            self._running[entry] = time.time()
        self._last_active = time.monotonic()

    def ended(self, entry: Entry, attempt: Record) -> None:
        self._running.pop(entry, None)
        self._last_active = time.monotonic()

    def drain(self, progress: Callable[[int, int], None] = lambda done, total: None) -> None:
        """Publish all that has been recorded so far."""
        first, last = self._count, len(self._history.attempts)
        delays = iter(_RETRY_DELAYS)
        while self._count < last:
            self._writer.sync()  # a journal that has failed stays so, and is not worth waiting for
            try:
                self._publish_next()
            except KitaruBackendError as error:
                # ZenML's client has tried again already.
                if is_unreachable(error) or (delay := next(delays, None)) is None:
                    raise
                time.sleep(delay)
            else:
                delays = iter(_RETRY_DELAYS)
                progress(min(self._count, last) - first, last - first)
        with self._lock:
            self._mark()

    def _work(self) -> None:
        pause, synced, is_behind = _IDLE, time.monotonic(), False
        while not self._stopping.wait(pause):
            now = time.monotonic()
            try:
                if self._count == len(self._history.attempts):
                    # The best time for a step is right after its call, while the next call waits.
                    self._last_published = now
                    pause = 2 * _LULL if now - self._last_active < _LONG_CALL else _IDLE
                    self._show_long_calls()
                    if now - synced > _SYNC_EVERY:  # so that `logs --follow` sees what a long call prints
                        self._writer.sync()
                        synced = now
                elif now - self._last_active < _LULL and now - self._last_published < _MAX_HOLD:
                    pause = 2 * _LULL
                else:
                    self._publish_next()
                    self._last_published, pause, is_behind = time.monotonic(), 0, False
            except KitaruBackendError as error:
                pause = _RETRY_DELAYS[-1]  # the flow goes on; `drain` reports it if it lasts
                if is_unreachable(error) and not (is_behind or self._stopping.is_set()):
                    self._say("the ZenML server cannot be reached. The flow goes on, and is published later.")
                    is_behind = True
            except KitaruOwnershipError:
                return

    def _publish_next(self) -> None:
        with self._lock:
            if self._count < len(self._history.attempts):
                entry, attempt = self._history.attempts[self._count]
                self._send(lambda: self.steps.publish(entry, attempt))
                self._count += 1
                if self._count - self._marked >= _MARK_EVERY:
                    self._mark()

    def _show_long_calls(self) -> None:
        for entry, start in self._running.copy().items():
            with self._lock:
                # A step's upstream steps must be there before it.
                caught_up = self._count == len(self._history.attempts)
                if caught_up and time.time() - start > _LONG_CALL and self._running.pop(entry, 0):
                    self._send(lambda: self.steps.show_running(entry, start))  # noqa: B023

    def _send(self, request: Callable[[], None]) -> None:
        self._writer.sync()  # ZenML must never show what a crash could still take from the journal
        with calling_zenml(f"take the steps of execution {self._run.id}"):
            try:
                request()
            except Exception as error:
                self.steps.forget()
                if isinstance(error, IllegalOperationError) and self._run.refresh().is_being_stopped:
                    # Stopped through ZenML, which then takes no steps. Make it a cancel of our own.
                    self._run.journal.request_cancel()
                    self._run.move_to(ExecutionStatus.RUNNING, "Cancelling.")
                raise

    def _mark(self) -> None:
        if self._marked < self._count:
            self._writer.append("published", {"count": self._count}, sync=False)
            self._marked = self._count
