"""Resumes whatever is ready: answered gates, due timers and deadlines, and crashed executions."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from kitaru_zenml.backend.executions import runs
from kitaru_zenml.backend.executions.runs import Run
from kitaru_zenml.engine.history import History
from kitaru_zenml.engine.status import ExecutionStatus as Status
from kitaru_zenml.errors import KitaruNotFoundError
from kitaru_zenml.runtime import notices
from kitaru_zenml.runtime.launching import environment
from kitaru_zenml.runtime.launching.launch import Launch
from kitaru_zenml.runtime.steering import waking
from kitaru_zenml.runtime.workers import spare

_INTERVAL = 2.0
# Asking an object store who owns an execution costs requests.
_REMOTE_PROBE = 10.0
# Allows for a store whose clock is behind ours, and for a slow commit.
_OVERLAP = 30.0
# Makes up for whatever the overlap does not.
RESCAN = 900.0
_AFTER_ERROR = 30.0
_PAGE = 200


@dataclass
class _Watched:
    run: Run
    # When to look at it next. None: when it changes.
    at: float | None = 0.0
    # Whether `at` comes from its journal, and so is the time to wake it.
    is_read: bool = False
    # Whether it is paused, and a spare worker could take it.
    suits_spare: bool = False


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
            spare.dismiss()

    def nudge(self) -> None:
        """Sweep now."""
        self._nudged.set()

    def sweep(self) -> None:
        self._read_changes()
        for watched in self._ready():
            if not watched.is_read:
                self._attempt(self._read, watched)
        # Only now, since those that have ended make room, and the one that has waited longest goes first.
        for watched in self._ready():
            if watched.is_read and len(self._woken) < self._limit:
                self._attempt(self._wake, watched)

    def _loop(self) -> None:
        while not self._stopping.is_set():
            self._nudged.clear()
            try:
                self.sweep()
                if any(watched.suits_spare for watched in self._watched.values()):
                    spare.keep(environment.pristine())
            except Exception as error:  # the store may be restarting
                self._complain(f"could not look for executions: {error}")
            self._nudged.wait(_INTERVAL)

    def _read_changes(self) -> None:
        began = time.time()
        is_scan = began - self._scanned > RESCAN
        found = runs.unfinished(_PAGE) if is_scan else runs.changed_since(self._swept - _OVERLAP, _PAGE)
        unseen = set(self._watched)
        for run in found:
            unseen.discard(run.id)
            self._watch(run)
        if is_scan:
            # Each has ended, has been deleted, or slipped between two pages as another ended.
            for exec_id in unseen:
                try:
                    self._watch(runs.find(exec_id))
                except KitaruNotFoundError:
                    self._forget(exec_id)
            self._scanned = began
        self._swept = began

    def _watch(self, run: Run) -> None:
        known = self._watched.get(run.id)
        if run.published_status not in (Status.RUNNING, Status.PAUSED):
            self._forget(run.id)
        elif known is None or known.run.version != run.version:
            self._watched[run.id] = _Watched(run)

    def _ready(self) -> list[_Watched]:
        now = time.time()
        ready = (one for one in self._watched.values() if one.at is not None and one.at <= now)
        return sorted(ready, key=lambda one: one.at or 0.0)

    def _attempt(self, step: Callable[[_Watched], None], watched: _Watched) -> None:
        if self._stopping.is_set():
            return
        try:
            step(watched)
        except Exception as error:  # one execution's trouble must not hold up the others, or keep their room
            watched.at, watched.is_read = time.time() + _AFTER_ERROR, False
            self._woken.discard(watched.run.id)
            self._complain(f"could not attend to {watched.run.id}: {error}")

    def _read(self, watched: _Watched) -> None:
        run = watched.run
        # Without its journal, it is on another machine.
        status = run.status() if run.journal.exists() else None
        if status == Status.RUNNING:
            watched.at = time.time() + (0 if run.is_local else _REMOTE_PROBE)
        elif status in (Status.PAUSED, Status.CRASHED):
            self._woken.discard(run.id)
            history = History(run.journal.read())
            if status == Status.PAUSED:
                self._on_paused(run, history)
                watched.suits_spare = run.is_local and Launch.of(history).has_this_python
            moment = waking.due(run, history, status)
            watched.at, watched.is_read = None if moment is None else max(moment, time.time()), True
        else:
            self._forget(run.id)

    def _wake(self, watched: _Watched) -> None:
        run, watched.is_read = watched.run, False
        if waking.wake(run):
            self._woken.add(run.id)
            watched.suits_spare = False
            notices.say(f"woke {run.flow_name} ({run.id})")

    def _forget(self, exec_id: str) -> None:
        self._watched.pop(exec_id, None)
        self._woken.discard(exec_id)

    def _complain(self, message: str) -> None:
        if message != self._last_complaint:
            notices.say(f"the supervisor {message}")
        self._last_complaint = message
