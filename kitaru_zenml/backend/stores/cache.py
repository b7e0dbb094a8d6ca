"""The results of `cache=True` checkpoints, shared by the executions of a project on one artifact store."""

from __future__ import annotations

import zlib
from contextlib import suppress

from kitaru_zenml.backend.stores.objects import copy_objects
from kitaru_zenml.engine.journal import Files


class StoreCache:
    """A cache may lose things, so an entry that cannot be read or written is only a miss."""

    def __init__(self, entries: Files, journal: Files) -> None:
        self._entries = entries
        self._journal = journal

    def get(self, key: str) -> bytes | None:
        with suppress(OSError):
            checksum, _, data = self._entries.read(f"{key}/value").partition(b" ")
            if checksum == _checksum(data):
                copy_objects(data, self._entries.under(key), self._journal)
                return data
        return None

    def put(self, key: str, data: bytes) -> None:
        with suppress(OSError):
            copy_objects(data, self._journal, self._entries.under(key))
            self._entries.write(f"{key}/value", _checksum(data) + b" " + data)


def _checksum(data: bytes) -> bytes:
    return b"%08x" % zlib.crc32(data)
