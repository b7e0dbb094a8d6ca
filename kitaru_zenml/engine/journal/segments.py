"""The records of a journal on an object store: one object a commit, named by epoch and first seq."""

from __future__ import annotations

import re
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from io import BytesIO
from typing import TypeVar

from kitaru_zenml.engine.journal.epochs import Epochs
from kitaru_zenml.engine.journal.files import Files
from kitaru_zenml.engine.journal.records import Log, Record, damaged, reading

_NAME = re.compile(r"(\d+)-(\d+)\.log")
_READERS = 16

T = TypeVar("T")
R = TypeVar("R")


@dataclass(slots=True)
class Segment(Log):
    """A commit. It holds its lines only until they are stored."""

    end: int = 0
    unsent: bytearray | None = None

    def fetch(self, offset: int, size: int) -> bytes:
        unsent = self.unsent
        return Log.fetch(self, offset, size) if unsent is None else bytes(unsent[offset : offset + size])


def segment_path(epoch: int, first: int) -> str:
    return f"segments/{epoch:06d}-{first:010d}.log"


def is_segment(path: str) -> bool:
    """A segment's content never changes, unlike a lease's."""
    return path.startswith("segments/")


def list_segments(files: Files) -> list[tuple[int, int]]:
    """Return the epoch and first seq of every segment, in order."""
    names = map(_NAME.fullmatch, files.list("segments"))
    return sorted((int(name[1]), int(name[2])) for name in names if name)


def read_segments(epochs: Epochs) -> tuple[list[Record], dict[int, int]]:
    """Return the records that count, and the seq at which each of their epochs ends."""
    files = epochs.files
    latest = epochs.survey()[0]
    while True:
        sealed = latest
        lease = epochs.read(sealed, "lease") if sealed else None
        listed = list_segments(files)
        # After a takeover in the meantime, the list may hold late writes that only the new seal excludes.
        if (latest := epochs.survey()[0]) == sealed:
            break
    ends = epochs.read_seal(sealed) if sealed else {}
    counted = [(epoch, first) for epoch, first in listed if epoch >= sealed or first < ends.get(epoch, 0)]

    def read(name: tuple[int, int]) -> list[Record]:
        path, first = segment_path(*name), name[1]
        with reading(files, path, first):
            # An object is never torn, so an empty one is parsed as one damaged line.
            return Log(files, path).parse(BytesIO(files.read(path)).readlines() or [b""], first)

    records: list[Record] = []
    found: dict[int, int] = {}
    for (epoch, first), segment in zip(counted, _map_in_threads(read, counted), strict=True):
        if epoch > sealed:
            raise damaged(files, first, f"the seal of epoch {epoch} is missing")
        if first != len(records):
            raise damaged(files, len(records), f"the next segment is {segment_path(epoch, first)}")
        records += segment
        found[epoch] = len(records)
    if len(records) < max([lease["records"] if lease else 0, *ends.values()]):
        raise damaged(files, len(records), "its segment is missing or cut short")
    return records, found


def _map_in_threads(function: Callable[[T], R], items: list[T]) -> list[R]:
    """Use plain threads, since executors refuse work while the interpreter shuts down."""
    queue = deque(enumerate(items))
    results: dict[int, R] = {}
    errors: dict[int, Exception] = {}

    def work() -> None:
        with suppress(IndexError):
            while not errors:
                index, item = queue.popleft()
                try:
                    results[index] = function(item)
                except Exception as error:
                    errors[index] = error

    threads = []
    # Where no more threads can start, this one does the work.
    with suppress(RuntimeError):
        for _ in range(min(_READERS, len(items)) - 1):
            thread = threading.Thread(target=work, name="kitaru-journal-reader", daemon=True)
            thread.start()
            threads.append(thread)
    work()
    for thread in threads:
        thread.join()
    if errors:
        raise errors[min(errors)]
    return [results[index] for index in range(len(items))]
