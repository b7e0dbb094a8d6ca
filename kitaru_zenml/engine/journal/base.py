"""What every journal offers, and the markers that need no ownership."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Callable

from kitaru_zenml.engine.journal.files import Files
from kitaru_zenml.engine.journal.records import Record, store_errors
from kitaru_zenml.engine.journal.writer import Writer
from kitaru_zenml.errors import KitaruJournalError, KitaruOwnershipError

CANCEL = "cancel"
_EXPECTED = "expected"


class Journal(ABC):
    """One execution's records. Anyone may read them; one worker at a time appends."""

    def __init__(self, files: Files, clock: Callable[[], float] = time.time) -> None:
        self.files = files
        self._clock = clock

    def exists(self) -> bool:
        """Tell whether a worker has created the journal. Markers alone do not count."""
        with store_errors(self.files):
            return self._exists()

    def read(self) -> list[Record]:
        """Return the records, changing nothing. Safe beside a live writer."""
        self._require()
        with store_errors(self.files):
            try:
                return self._read()
            except KitaruJournalError:
                # A tail that is cut off, or a folder that grows, during the read can look like damage.
                return self._read()

    def is_owned(self) -> bool:
        """Tell whether a live worker owns the journal, or one is expected."""
        with store_errors(self.files):
            # The marker is read twice so that a handover, in either direction, shows no gap.
            return self._is_expected() or self._is_held() or self._is_expected()

    def own(self, *, create: bool = False, unless_expected: bool = False) -> Writer:
        """Become the only writer, or raise `KitaruOwnershipError`.

        The caller is taken for the worker that is expected, if one is, or with `unless_expected` gives way.
        """
        if not create:
            self._require()
        with store_errors(self.files):
            writer = self._own()
        try:
            # As the owner, since the last one may have handed over until a moment ago.
            with store_errors(self.files):
                if unless_expected and self._is_expected():
                    raise KitaruOwnershipError(f"A worker is on its way to the journal at {self.files.uri}.")
            self.expect_worker(0)
        except BaseException:
            writer.close()
            raise
        return writer

    def request_cancel(self) -> None:
        """Ask the present owner, and any later one, to stop."""
        with store_errors(self.files):
            self.files.write(CANCEL, b"")

    def withdraw_cancel(self) -> None:
        with store_errors(self.files):
            self.files.remove(CANCEL)

    def cancel_requested(self) -> bool:
        with store_errors(self.files):
            return self.files.exists(CANCEL)

    def expect_worker(self, seconds: float) -> None:
        """Count as owned until a worker takes ownership, for `seconds` at most. 0 withdraws that."""
        with store_errors(self.files):
            if seconds > 0:
                self.files.write(_EXPECTED, f"{self._clock() + seconds}\n".encode())
            else:
                self.files.remove(_EXPECTED)

    def _is_expected(self) -> bool:
        try:
            return self._clock() < float(self.files.read(_EXPECTED))
        except (FileNotFoundError, ValueError):
            return False

    def _require(self) -> None:
        if not self.exists():
            raise KitaruJournalError(f"There is no journal at {self.files.uri}.")

    @abstractmethod
    def _exists(self) -> bool: ...

    @abstractmethod
    def _read(self) -> list[Record]: ...

    @abstractmethod
    def _is_held(self) -> bool: ...

    @abstractmethod
    def _own(self) -> Writer: ...
