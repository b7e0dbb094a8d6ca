"""Ownership on an object store: each owner has an epoch, a lease that it renews, and a seal.

A claimant writes its lease and then reads the older ones. An owner writes its lease and then looks
for newer ones. Whichever of the two is later sees the other, so no conditional write is needed.
"""

from __future__ import annotations

import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from kitaru_zenml.engine.journal.files import Files, write_with_retries
from kitaru_zenml.engine.journal.records import dump_fields, encode, read_ownership
from kitaru_zenml.errors import KitaruJournalError, KitaruOwnershipError

_NAME = re.compile(r"(\d+)\.(lease|seal)")
# The part of a lease that its holder relies on. The rest allows for clocks that differ.
_TRUSTED = 2 / 3
_RIVAL_TIMEOUT = 5.0


class Epochs:
    """The leases and seals of one journal."""

    def __init__(self, files: Files, clock: Callable[[], float]) -> None:
        self.files = files
        self.clock = clock

    def survey(self) -> tuple[int, list[int]]:
        """Return the last sealed epoch (0 if none), and the leased epochs that it has not fenced."""
        names = [match for name in self.files.list("epochs") if (match := _NAME.fullmatch(name))]
        sealed = max((int(name[1]) for name in names if name[2] == "seal"), default=0)
        return sealed, [int(name[1]) for name in names if name[2] == "lease" and int(name[1]) >= sealed]

    def is_live(self, epoch: int) -> bool:
        lease = self.read(epoch, "lease")
        return lease is not None and self.clock() < lease["until"]

    def read(self, epoch: int, kind: str) -> dict[str, Any] | None:
        path = _path(epoch, kind)
        try:
            return read_ownership(self.files, path, kind)
        except FileNotFoundError:
            return None

    def read_seal(self, epoch: int) -> dict[int, int]:
        """Return, for each earlier epoch that counts, the seq at which it ends."""
        seal = self.read(epoch, "seal")
        if seal is None:
            raise KitaruJournalError(f"The journal at {self.files.uri} has lost {_path(epoch, 'seal')}.")
        return dict(seal["ends"])

    def write(self, epoch: int, kind: str, **fields: Any) -> None:
        write_with_retries(self.files, _path(epoch, kind), encode(0, kind, dump_fields(fields)))


class Lease:
    """One worker's epoch, and the time until which no other worker can take over."""

    def __init__(self, epochs: Epochs, claim: Callable[[int], bool], seconds: float) -> None:
        """Take the next epoch, or raise `KitaruOwnershipError`."""
        self.seconds = seconds
        # The count of acknowledged records goes into the lease, so that a lost last segment shows.
        self.committed = 0
        self._epochs = epochs
        self._lock = threading.Lock()
        self._lost = False
        self.epoch = self._last_epoch() + 1
        while not claim(self.epoch):
            # Its claimant may have died before writing anything. If not, the two meet below.
            self.epoch = max(self.epoch, self._last_epoch()) + 1
        try:
            self._renewed = epochs.clock()
            self._write(self._renewed + seconds)
            older = (epoch for epoch in epochs.survey()[1] if epoch < self.epoch)
            if any(map(epochs.is_live, older)) or self._is_superseded():
                raise self._taken()
        except BaseException:
            with suppress(Exception):
                epochs.files.remove(_path(self.epoch, "lease"))
            raise

    def verify(self) -> None:
        """Raise unless the lease holds. It asks the store only once the lease is running out."""
        if self._lost or not self._is_younger(self.seconds * _TRUSTED):
            self.renew(older_than=self.seconds * _TRUSTED)

    def renew(self, *, older_than: float) -> None:
        with self._lock:
            if not self._lost and not self._is_younger(older_than):
                now = self._epochs.clock()
                self._write(now + self.seconds)
                if self._is_superseded():
                    self._give_up()
                else:
                    self._renewed = now
            if self._lost:
                raise self._taken()

    def release(self) -> None:
        with self._lock:
            if not self._lost:
                self._give_up()

    def _give_up(self) -> None:
        self._lost = True
        # The file stays, to fence older epochs. If this write fails, the lease runs out by itself.
        with suppress(Exception):
            self._write(0)

    def _is_younger(self, seconds: float) -> bool:
        return self._epochs.clock() - self._renewed < seconds

    def _write(self, until: float) -> None:
        self._epochs.write(self.epoch, "lease", until=until, records=self.committed)

    def _last_epoch(self) -> int:
        sealed, leased = self._epochs.survey()
        if any(map(self._epochs.is_live, leased)):
            raise self._taken()
        return max([sealed, *leased])

    def _is_superseded(self) -> bool:
        """Look for a newer epoch. One that has seen this lease withdraws, so give it time to."""
        deadline, delay = time.monotonic() + _RIVAL_TIMEOUT, 0.001
        while True:
            sealed, leased = self._epochs.survey()
            if sealed > self.epoch:
                return True
            newer = [epoch for epoch in leased if epoch > self.epoch]
            if not newer:
                return False
            leases = [lease for epoch in newer if (lease := self._epochs.read(epoch, "lease"))]
            if time.monotonic() > deadline or any(lease["until"] <= self._epochs.clock() for lease in leases):
                return True
            time.sleep(delay)
            delay = min(delay * 2, 0.25)

    def _taken(self) -> KitaruOwnershipError:
        return KitaruOwnershipError(f"Another worker owns the journal at {self._epochs.files.uri}.")


def _path(epoch: int, kind: str) -> str:
    return f"epochs/{epoch:06d}.{kind}"
