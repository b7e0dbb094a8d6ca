"""A clock that stands still until a flow waits."""

from __future__ import annotations

import threading


class FakeClock:
    def __init__(self, start: float) -> None:
        self._now = start
        self._lock = threading.Lock()

    def __call__(self) -> float:
        return self._now

    def skip(self, seconds: float) -> None:
        with self._lock:
            self._now += seconds

    def skip_to(self, moment: float) -> None:
        with self._lock:
            self._now = max(self._now, moment)
