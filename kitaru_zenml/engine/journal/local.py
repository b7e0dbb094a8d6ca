"""A journal on disk: one append-only file under an operating-system lock."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import FileIO
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from kitaru_zenml.engine.journal.base import CANCEL, Journal
from kitaru_zenml.engine.journal.files import LocalFiles, make_folder, sync_folder
from kitaru_zenml.engine.journal.records import Log, Record, is_intact
from kitaru_zenml.engine.journal.writer import Writer
from kitaru_zenml.errors import KitaruOwnershipError

_LOG = "journal.log"
_OWNER_LOCK = "owner.lock"
_TURN_LOCK = "turn.lock"
_TURN_TIMEOUT = 5.0

_sync_data = getattr(os, "fdatasync", os.fsync)


class LocalJournal(Journal):
    """A journal in a folder on disk. The kernel ends ownership when the owner dies."""

    def __init__(self, path: str) -> None:
        super().__init__(LocalFiles(path))
        self._folder = Path(self.files.uri)
        self._log = _LocalLog(self.files, _LOG)

    def _exists(self) -> bool:
        return self.files.exists(_LOG)

    def _read(self) -> list[Record]:
        return self._scan()[0]

    def _scan(self) -> tuple[list[Record], int]:
        """Return the records, and the offset at which they end."""
        end = 0

        def without_torn_tail(lines: Iterable[bytes]) -> Iterator[bytes]:
            nonlocal end
            for line in lines:
                # A whole record with another byte for its newline is damaged, not torn.
                if not line.endswith(b"\n") and not is_intact(line):
                    return
                end += len(line)
                yield line

        with (self._folder / _LOG).open("rb") as file:
            records = self._log.parse(without_torn_tail(file), 0)
        return records, end

    def _is_held(self) -> bool:
        if not self.files.exists(_OWNER_LOCK):
            return False
        try:
            with self._turn(), self._lock(_OWNER_LOCK).acquire(timeout=0):
                return False
        except Timeout:
            return True

    def _own(self) -> Writer:
        make_folder(self._folder)
        with ExitStack() as held:
            try:
                with self._turn():
                    held.enter_context(self._lock(_OWNER_LOCK).acquire(timeout=0))
            except Timeout:
                raise KitaruOwnershipError(f"Another worker owns the journal at {self.files.uri}.") from None
            file = held.enter_context(
                FileIO(self._folder / _LOG, "a", opener=lambda path, flags: os.open(path, flags, 0o600))
            )
            records, end = self._scan()
            file.truncate(end)
            # A killed owner may have left records unsynced, and this one is about to act on them.
            _sync_data(file.fileno())
            sync_folder(self._folder)
            return _LocalWriter(self._log, records, file, end, held.pop_all())

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Try the owner's lock one at a time: a probe takes it briefly and must not pass for an owner."""
        with ExitStack() as turn:
            # Exclusion does not depend on the turn, so a process frozen in its turn is passed over.
            with suppress(Timeout):
                turn.enter_context(self._lock(_TURN_LOCK).acquire(_TURN_TIMEOUT, poll_interval=0.001))
            yield

    def _lock(self, name: str) -> BaseFileLock:
        return FileLock(self._folder / name, mode=0o600, thread_local=False)


class _LocalLog(Log):
    def fetch(self, offset: int, size: int) -> bytes:
        with Path(self.files.uri, self.path).open("rb") as file:
            file.seek(offset)
            return file.read(size)


class _LocalWriter(Writer):
    def __init__(self, log: Log, records: list[Record], file: FileIO, size: int, held: ExitStack) -> None:
        super().__init__(log.files, records)
        self._log = log
        self._file = file
        self._size = size
        self._held = held
        self._cancel = str(Path(log.files.uri, CANCEL))

    def cancel_requested(self) -> bool:
        return os.access(self._cancel, os.F_OK)

    def _put(self, line: bytes) -> tuple[Log, int]:
        offset = self._size
        end, count = offset + len(line), self._appended + 1
        try:
            written = self._file.write(line)
            while written < len(line):
                written += self._file.write(line[written:])
            self._size, self._appended = end, count
        except BaseException as error:
            # Ctrl-C tends to surface just after the write, and then the line must be counted.
            if os.fstat(self._file.fileno()).st_size == end:
                self._size, self._appended = end, count
            else:
                self._fail(error)
            raise
        return self._log, offset

    def _flush(self) -> int:
        count = self._appended
        _sync_data(self._file.fileno())
        return count

    def _release(self) -> None:
        self._held.close()
