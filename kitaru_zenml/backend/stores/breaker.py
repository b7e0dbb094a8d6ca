"""Gives a store that is down one spell of patience. Layers of retries would multiply it to minutes."""

from __future__ import annotations

import time
from collections.abc import Callable

# Giving up makes the call in flight run again, so a brief outage is worth sitting out.
PATIENCE = 10.0
_PAUSE = 0.25
# Long enough for a worker to give up and let go.
_REST = 5.0


class Breaker:
    def __init__(self) -> None:
        # When patience last ran out, and the error.
        self._tripped: tuple[float, Exception] | None = None

    def persist(self, request: Callable[[], None]) -> None:
        """Repeat a request until it succeeds, or until it or another has failed for too long."""
        deadline = time.monotonic() + PATIENCE
        while True:
            if (tripped := self._tripped) and time.monotonic() - tripped[0] < _REST:
                raise tripped[1]
            try:
                return request()
            except Exception as error:
                if time.monotonic() >= deadline:
                    self._tripped = time.monotonic(), error
                    raise
            time.sleep(_PAUSE)
