"""A journal that lasts as long as its object, for flows that run in memory."""

from __future__ import annotations

import io
import threading
from collections.abc import Iterable

from kitaru_zenml.engine.journal.base import Journal
from kitaru_zenml.engine.journal.files import MemoryFiles
from kitaru_zenml.engine.journal.records import Log, Record
from kitaru_zenml.engine.journal.writer import Writer
from kitaru_zenml.errors import KitaruOwnershipError


class MemoryJournal(Journal):
    """It begins with `records`, which are another journal's first ones. That journal is not changed."""

    def __init__(self, records: Iterable[Record] = ()) -> None:
        super().__init__(MemoryFiles())
        self._log = _MemoryLog(self, list(records))
        self._owner = threading.Lock()

    def _exists(self) -> bool:
        return bool(self._log.given or self._log.lines)

    def _read(self) -> list[Record]:
        return self._log.read()

    def _is_held(self) -> bool:
        return self._owner.locked()

    def _own(self) -> Writer:
        if not self._owner.acquire(blocking=False):
            raise KitaruOwnershipError(f"Another worker owns the journal at {self.files.uri}.")
        return _MemoryWriter(self, self._log, self._owner)


class _MemoryLog(Log):
    def __init__(self, journal: Journal, given: list[Record]) -> None:
        super().__init__(journal.files, "journal.log")
        self.given = given
        self.lines = bytearray()

    def read(self) -> list[Record]:
        return self.given + self.parse(io.BytesIO(self.lines), len(self.given))

    def fetch(self, offset: int, size: int) -> bytes:
        return bytes(self.lines[offset : offset + size])


class _MemoryWriter(Writer):
    def __init__(self, journal: Journal, log: _MemoryLog, owner: threading.Lock) -> None:
        super().__init__(log.files, log.read())
        self._journal = journal
        self._log = log
        self._owner = owner

    def cancel_requested(self) -> bool:
        return self._journal.cancel_requested()

    def _put(self, line: bytes) -> tuple[Log, int]:
        offset = len(self._log.lines)
        self._log.lines += line
        self._appended += 1
        return self._log, offset

    def _flush(self) -> int:
        return self._appended

    def _release(self) -> None:
        self._owner.release()
