"""Appending to a journal: order, group commit, and what follows a failure."""

from __future__ import annotations

import os
import threading
from abc import ABC, abstractmethod
from typing import Any, Self

from kitaru_zenml.engine.journal.files import Files
from kitaru_zenml.engine.journal.records import (
    MAX_IN_LINE,
    SIDE_FILE,
    Log,
    Record,
    dump_fields,
    encode,
    side_file,
)
from kitaru_zenml.errors import KitaruBackendError, KitaruError, KitaruOwnershipError, KitaruUsageError


class Writer(ABC):
    """The owner's hold on a journal. Threads may share it."""

    def __init__(self, files: Files, records: list[Record]) -> None:
        self.files = files
        self.records = records
        self._appended = self._durable = len(records)
        self._append_lock = threading.Lock()
        self._sync_lock = threading.Lock()
        self._failure: BaseException | None = None
        self._closed = False
        self._pid = os.getpid()

    def append(self, kind: str, fields: dict[str, Any], payload: bytes = b"", *, sync: bool = True) -> Record:
        """Add a record. With `sync=False` it becomes durable at the next sync."""
        # Looking for an integer is several times faster than for a one-byte string.
        if 10 in payload or 9 in payload or payload[:1] == SIDE_FILE or not kind.isprintable():
            raise KitaruUsageError(f"A record needs a printable kind and a compact JSON payload: {kind!r}.")
        dumped = dump_fields(fields)
        self.check()
        if len(payload) > MAX_IN_LINE:
            payload = self._put_aside(payload)
        with self._append_lock:
            if self._closed or self._failure:
                raise self._refusal()
            seq = self._appended
            line = encode(seq, kind, dumped, payload)
            try:
                log, offset = self._put(line)
            except Exception as error:
                raise self._fail(error) from error
        if sync or self._is_backlogged():
            self._sync_to(seq + 1)
        return log.record(seq, kind, dumped, payload, offset, len(line))

    def sync(self) -> None:
        """Make every record appended so far durable."""
        self.check()
        self._sync_to(self._appended)

    def check(self) -> None:
        """Raise `KitaruOwnershipError` unless this worker still owns the journal."""
        # A forked child would repeat its parent's sequence numbers.
        if self._closed or self._pid != os.getpid():
            raise self._not_owner()

    @abstractmethod
    def cancel_requested(self) -> bool:
        """Tell, cheaply, whether somebody has asked to cancel."""

    def close(self) -> None:
        """Sync and give up ownership. A failure that was raised before is not raised again."""
        if self._pid != os.getpid():
            return
        with self._append_lock:
            if self._closed:
                return
            self._closed = True
        try:
            if not self._failure:
                self._sync_to(self._appended)
        finally:
            with self._sync_lock:
                self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def _sync_to(self, count: int) -> None:
        # Threads queue here during a flush, and the first of them flushes for all.
        with self._sync_lock:
            while self._durable < count:
                if self._failure:
                    raise self._refusal()
                try:
                    self._durable = self._flush()
                except Exception as error:
                    raise self._fail(error) from error

    def _put_aside(self, payload: bytes) -> bytes:
        if self._failure:
            raise self._refusal()
        path = side_file(payload)
        try:
            self._write_file(path, payload)
        except Exception as error:
            raise self._fail(error) from error
        return SIDE_FILE + path.encode()

    def _fail(self, error: BaseException) -> KitaruError:
        """Refuse all further writes: what reached the store is unknown, and a second fsync would lie."""
        self._failure = self._failure or error
        return self._refusal()

    def _refusal(self) -> KitaruError:
        if self._failure is None or isinstance(self._failure, KitaruOwnershipError):
            return self._not_owner()
        return KitaruBackendError(f"Cannot write to the journal at {self.files.uri}: {self._failure!r}")

    def _not_owner(self) -> KitaruOwnershipError:
        return KitaruOwnershipError(f"This worker no longer owns the journal at {self.files.uri}.")

    def _write_file(self, path: str, data: bytes) -> None:
        self.files.write(path, data)

    def _is_backlogged(self) -> bool:
        return False

    @abstractmethod
    def _put(self, line: bytes) -> tuple[Log, int]:
        """Take the next line, count it in `_appended`, and return its log and offset."""

    @abstractmethod
    def _flush(self) -> int:
        """Make more records durable, and return how many now are."""

    @abstractmethod
    def _release(self) -> None:
        """Let the next owner in."""
