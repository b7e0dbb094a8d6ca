"""Stops asking a store that is down. Its client's retries and the journal's would multiply to minutes."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager

PATIENCE = 10.0
# Long enough for a worker to give up and let go.
_REST = 5.0


class Breaker:
    def __init__(self) -> None:
        # When the requests that have all failed began, when the last one ended, and its error.
        self._outage: tuple[float, float, Exception] | None = None

    @contextmanager
    def trying(self) -> Iterator[None]:
        began = since = time.monotonic()
        if (outage := self._outage) and began - outage[1] < _REST:
            since = outage[0]
            if outage[1] - since >= PATIENCE:
                raise outage[2]
        try:
            yield
        except Exception as error:
            self._outage = since, time.monotonic(), error
            raise
        self._outage = None
