"""Copies of remote objects that never change: in memory, and beyond a limit in a file with no name."""

from __future__ import annotations

import threading
import weakref
from contextlib import suppress
from tempfile import SpooledTemporaryFile

_MAX_IN_MEMORY = 8 << 20
# The temporary folder may itself be memory, or count against a pod's allowance of disk.
MAX_SIZE = 128 << 20


class Copies:
    """Any copy may be missing. When they fill their room, or the disk, all are dropped."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._start_anew()

    def keep(self, path: str, data: bytes) -> None:
        with self._lock:
            if path in self._places:
                return
            if self._size + len(data) > MAX_SIZE:
                self._drop()
            try:
                self._file.seek(self._size)
                self._file.write(data)
                self._file.flush()
            except OSError:
                self._drop()
            else:
                self._places[path] = self._size, len(data)
                self._size += len(data)

    def get(self, path: str) -> bytes | None:
        with self._lock:
            if path not in self._places:
                return None
            start, size = self._places[path]
            self._file.seek(start)
            return self._file.read(size)

    def _start_anew(self) -> None:
        self._file = SpooledTemporaryFile(_MAX_IN_MEMORY)  # noqa: SIM115
        self._close = weakref.finalize(self, self._file.close)
        self._close.atexit = False  # a flow may still run at exit
        self._places: dict[str, tuple[int, int]] = {}
        self._size = 0

    def _drop(self) -> None:
        with suppress(OSError):  # closing tries once more to write what did not fit
            self._close()
        self._start_anew()
