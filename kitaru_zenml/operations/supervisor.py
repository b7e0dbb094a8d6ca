"""Resumes whatever is ready: answered gates, due timers and deadlines, and crashed executions."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from kitaru_zenml.backend import runs
from kitaru_zenml.backend.runs import Run
from kitaru_zenml.engine.history import History
from kitaru_zenml.engine.status import ExecutionStatus as Status
from kitaru_zenml.runtime import notices, waking

_INTERVAL = 2.0
# Asking an object store who owns an execution costs requests.
_REMOTE_PROBE = 10.0
# Allows for a store whose clock is behind ours, and for a slow commit.
_OVERLAP = 30.0
# Makes up for whatever the overlap does not.
_RESCAN = 900.0
_AFTER_ERROR = 30.0
_PAGE = 200


@dataclass
class _Watched:
    run: Run
    # When to look at it next. None: when it changes.
    at: float | None = 0.0


class Supervisor:
    """What it remembers only saves it reading: a new one finds it all again."""

    def __init__(
        self, limit: int, on_paused: Callable[[Run, History], None] = lambda run, history: None
    ) -> None:
        self._limit = limit
        self._on_paused = on_paused
        self._watched: dict[str, _Watched] = {}
        self._woken: set[str] = set()
        self._scanned = self._swept = 0.0
        self._nudged, self._stopping = threading.Event(), threading.Event()
        self._last_complaint = ""

    @contextmanager
    def in_background(self) -> Iterator[None]:
        thread = threading.Thread(target=self._loop, name="kitaru-supervisor", daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._stopping.set()
            self.nudge()
            thread.join(_AFTER_ERROR)

    def nudge(self) -> None:
        """Sweep now."""
        self._nudged.set()

    def sweep(self) -> None:
        self._read_changes()
        now = time.time()
        ready = [one for one in self._watched.values() if one.at is not None and one.at <= now]
        # The executions that were woken come first, since those that have ended make room.
        for watched in sorted(ready, key=lambda one: (one.run.id not in self._woken, one.at)):
            if self._stopping.is_set():
                return
            try:
                self._attend(watched)
            except Exception as error:  # one execution's trouble must not hold up the others
                watched.at = time.time() + _AFTER_ERROR
                self._complain(f"could not attend to {watched.run.id}: {error}")

    def _loop(self) -> None:
        while not self._stopping.is_set():
            self._nudged.clear()
            try:
                self.sweep()
            except Exception as error:  # the store may be restarting
                self._complain(f"could not look for executions: {error}")
            self._nudged.wait(_INTERVAL)

    def _read_changes(self) -> None:
        began = time.time()
        is_scan = began - self._scanned > _RESCAN
        found = runs.unfinished(_PAGE) if is_scan else runs.changed_since(self._swept - _OVERLAP, _PAGE)
        seen = set()
        for run in found:
            seen.add(run.id)
            known = self._watched.get(run.id)
            if run.published_status not in (Status.RUNNING, Status.PAUSED):
                self._forget(run.id)
            elif known is None or known.run.version != run.version:
                self._watched[run.id] = _Watched(run)
        if is_scan:
            # Runs shift between pages as they end, so the next sweep's changes are the check on this.
            for gone in self._watched.keys() - seen:
                self._watched[gone].at = 0.0
            self._scanned = began
        self._swept = began

    def _attend(self, watched: _Watched) -> None:
        run = watched.run
        if not run.journal.exists():  # it is on another machine, or has been deleted
            self._forget(run.id)
            return
        status = run.status()
        if status == Status.RUNNING:
            watched.at = time.time() + (0 if run.is_local else _REMOTE_PROBE)
            return
        self._woken.discard(run.id)
        if status not in (Status.PAUSED, Status.CRASHED):
            self._forget(run.id)
            return
        if watched.at and len(self._woken) >= self._limit:
            return  # it has been read, and waits for room
        history = History(run.journal.read())
        if status == Status.PAUSED:
            self._on_paused(run, history)
        moment = waking.due(run, history, status)
        watched.at = None if moment is None else max(moment, time.time() - 1)
        if (
            moment is not None
            and moment <= time.time()
            and len(self._woken) < self._limit
            and waking.wake(run)
        ):
            self._woken.add(run.id)
            notices.say(f"woke {run.flow_name} ({run.id})")

    def _forget(self, exec_id: str) -> None:
        self._watched.pop(exec_id, None)
        self._woken.discard(exec_id)

    def _complain(self, message: str) -> None:
        if message != self._last_complaint:
            notices.say(f"the supervisor {message}")
        self._last_complaint = message
