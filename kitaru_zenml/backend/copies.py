"""Copies of remote objects that never change: in memory, and beyond a limit in a file with no name."""

from __future__ import annotations

import threading
import weakref
from io import SEEK_END
from tempfile import SpooledTemporaryFile

_MAX_IN_MEMORY = 8 << 20


class Copies:
    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_MAX_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close).atexit = False  # a flow may still run at exit
        self._places: dict[str, tuple[int, int]] = {}
        self._lock = threading.Lock()

    def keep(self, path: str, data: bytes) -> None:
        with self._lock:
            if path not in self._places:
                self._places[path] = self._file.seek(0, SEEK_END), self._file.write(data)

    def get(self, path: str) -> bytes | None:
        with self._lock:
            if path not in self._places:
                return None
            start, size = self._places[path]
            self._file.seek(start)
            return self._file.read(size)
