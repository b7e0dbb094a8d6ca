"""A journal on an object store, which has no append, no lock and no conditional write."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

from kitaru_zenml.engine.journal.base import CANCEL, Journal
from kitaru_zenml.engine.journal.epochs import Epochs, Lease
from kitaru_zenml.engine.journal.files import Files, write_with_retries
from kitaru_zenml.engine.journal.records import Log, Record, store_errors
from kitaru_zenml.engine.journal.segments import Segment, list_segments, read_segments, segment_path
from kitaru_zenml.engine.journal.writer import Writer
from kitaru_zenml.errors import KitaruOwnershipError, KitaruUsageError

_BEAT = 2.0
_RENEWALS_PER_LEASE = 6
_MAX_UNSENT = 1 << 20


class ObjectJournal(Journal):
    """A journal in `files`. `claim(epoch)` must be atomic, and true for its first caller only."""

    def __init__(
        self,
        files: Files,
        claim: Callable[[int], bool],
        *,
        lease: float = 30,
        clock: Callable[[], float] = time.time,
    ) -> None:
        if lease <= 0:
            raise KitaruUsageError(f"A lease must last more than 0 seconds, not {lease}.")
        super().__init__(files, clock)
        self._epochs = Epochs(files, clock)
        self._claim = claim
        self._lease_seconds = lease

    def _exists(self) -> bool:
        return bool(self._epochs.survey()[0] or list_segments(self.files))

    def _read(self) -> list[Record]:
        return read_segments(self._epochs)[0]

    def _is_held(self) -> bool:
        return any(map(self._epochs.is_live, self._epochs.survey()[1]))

    def _own(self) -> Writer:
        with ExitStack() as held:
            lease = Lease(self._epochs, self._claim, self._lease_seconds)
            held.callback(lease.release)
            # Started first, since reading a long journal can outlast the lease.
            heartbeat = _Heartbeat(self.files, lease)
            held.callback(heartbeat.stop)
            records, ends = read_segments(self._epochs)
            self._epochs.write(lease.epoch, "seal", ends=list(ends.items()))
            lease.verify()
            return _ObjectWriter(self.files, records, lease, heartbeat, held.pop_all())


class _Heartbeat:
    """Renews the lease and looks for a cancel request, in the background."""

    def __init__(self, files: Files, lease: Lease) -> None:
        self.cancel_requested = files.exists(CANCEL)
        self._files = files
        self._lease = lease
        self._stopped = threading.Event()
        # No thread starts while the interpreter shuts down. The writer then renews the lease as it needs to.
        with suppress(RuntimeError):
            threading.Thread(target=self._run, name="kitaru-journal-heartbeat", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _run(self) -> None:
        interval = self._lease.seconds / _RENEWALS_PER_LEASE
        while not self._stopped.wait(min(_BEAT, interval)):
            # If the store stays down, the lease runs out and the writer's own renewal reports it.
            with suppress(Exception):
                try:
                    self._lease.renew(older_than=interval)
                except KitaruOwnershipError:
                    return
                self.cancel_requested = self._files.exists(CANCEL)


class _ObjectWriter(Writer):
    def __init__(
        self, files: Files, records: list[Record], lease: Lease, heartbeat: _Heartbeat, held: ExitStack
    ) -> None:
        super().__init__(files, records)
        self._lease = lease
        self._heartbeat = heartbeat
        self._held = held
        self._filling = self._new_segment()
        self._sending: Segment | None = None

    def check(self) -> None:
        super().check()
        try:
            with store_errors(self.files):
                self._lease.verify()
        except KitaruOwnershipError as error:
            self._fail(error)
            raise

    def cancel_requested(self) -> bool:
        return self._heartbeat.cancel_requested

    def _new_segment(self) -> Segment:
        return Segment(self.files, segment_path(self._lease.epoch, self._appended), unsent=bytearray())

    def _put(self, line: bytes) -> tuple[Log, int]:
        segment = self._filling
        assert segment.unsent is not None
        offset = len(segment.unsent)
        segment.unsent += line
        segment.end = self._appended = self._appended + 1
        return segment, offset

    def _is_backlogged(self) -> bool:
        return len(self._filling.unsent or b"") > _MAX_UNSENT

    def _flush(self) -> int:
        # An interrupted write may still land, so it is repeated as it was: a name never has two contents.
        if self._sending is None or self._sending.end <= self._durable:
            with self._append_lock:
                self._sending, self._filling = self._filling, self._new_segment()
        segment = self._sending
        if segment.unsent is not None:
            self._lease.verify()
            self._write_file(segment.path, bytes(segment.unsent))
            # If the lease holds after the write, any later owner reads the segment before it seals.
            self._lease.verify()
            segment.unsent = None
        self._lease.committed = segment.end
        return segment.end

    def _write_file(self, path: str, data: bytes) -> None:
        write_with_retries(self.files, path, data)

    def _release(self) -> None:
        self._held.close()
