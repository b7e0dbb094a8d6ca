"""What a flow prints, kept in its journal under the call that printed it."""

from __future__ import annotations

import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from kitaru_zenml.engine import scopes
from kitaru_zenml.engine.history import Entry, History
from kitaru_zenml.engine.journal import Record, Writer
from kitaru_zenml.engine.masking import Masks
from kitaru_zenml.errors import KitaruError

MAX_LINE = 16_000
MAX_LINES = 100_000
MAX_SIZE = 20_000_000

_recorder: ContextVar[Recorder | None] = ContextVar("kitaru_recorder", default=None)
_tap_lock = threading.Lock()

# The call (None for the flow's own code), the branch, the thread and the stream.
_Source = tuple[str | None, str, int, str]


@dataclass(frozen=True)
class LogEntry:
    timestamp: datetime
    # None for the flow's own code.
    checkpoint: str | None
    # "stdout", "stderr", or "error" for the traceback of a failed attempt.
    stream: str
    message: str


def read(
    records: list[Record], history: History, checkpoint: str | None, since: int = 0
) -> Iterator[LogEntry]:
    """The entries from record `since` on. A checkpoint's include those of the calls that it made."""
    for record in records[since:]:
        fields = record.fields
        if record.kind == "log":
            at, stream, message = fields["at"], fields["stream"], fields["text"]
        elif record.kind == "failed":
            at, stream, message = fields["end"], "error", fields["error"]["traceback"].rstrip()
        else:
            continue
        entry = ancestor = history.calls.get(fields["key"])
        while checkpoint and ancestor and ancestor.name != checkpoint:
            ancestor = history.calls.get(ancestor.details.get("parent", ""))
        if ancestor or not checkpoint:
            yield LogEntry(datetime.fromtimestamp(at, UTC), entry.name if entry else None, stream, message)


class Recorder:
    """Puts lines together for each source apart, so that concurrent calls never share one."""

    def __init__(self, writer: Writer, masks: Masks) -> None:
        self.mask = masks.known
        self._writer = writer
        self._lock = threading.RLock()
        self._unfinished: dict[_Source, str] = {}
        earlier = [record.fields for record in writer.records if record.kind == "log"]
        self._lines = len(earlier)
        self._size = sum(len(fields["text"]) for fields in earlier)
        # The flow's own code prints its lines again on every resume.
        self._repeats = Counter(fields["text"] for fields in earlier if fields["key"] is None)

    def write(self, source: _Source, text: str) -> None:
        with self._lock:
            # Masked before it is split, since a secret may span lines.
            *lines, rest = self.mask.text(self._unfinished.pop(source, "") + text).split("\n")
            # A progress bar draws itself again after each carriage return. Its last state is kept.
            if rest := rest[rest.rfind("\r", 0, -1) + 1 :][: 2 * MAX_LINE]:
                self._unfinished[source] = rest
            for line in lines:
                self._keep(source, line)

    def started(self, entry: Entry) -> None:
        pass

    def ended(self, entry: Entry, attempt: Record) -> None:
        self.flush(lambda source: source[0] == entry.key)

    def flush(self, wanted: Callable[[_Source], bool] = lambda source: True) -> None:
        with self._lock:
            for source in list(filter(wanted, self._unfinished)):
                self._keep(source, self._unfinished.pop(source))

    def _keep(self, source: _Source, line: str) -> None:
        key, _, _, stream = source
        line = line.rstrip("\r").rpartition("\r")[2]
        line = line if len(line) <= MAX_LINE else line[: MAX_LINE - 1] + "…"
        if key is None and self._repeats[line] > 0:
            self._repeats[line] -= 1
        elif self._lines < MAX_LINES and self._size < MAX_SIZE:
            self._lines += 1
            self._size += len(line)
            self._append(key, stream, line)
            if self._lines == MAX_LINES or self._size >= MAX_SIZE:
                self._append(None, "stderr", "The log is full. Further lines are printed, and not kept.")

    def _append(self, key: str | None, stream: str, text: str) -> None:
        # Printing must not fail the flow. If the journal is lost, the next checkpoint says so.
        with suppress(KitaruError):
            self._writer.append(
                "log", {"key": key, "stream": stream, "text": text, "at": time.time()}, sync=False
            )


@contextmanager
def recording(writer: Writer, masks: Masks) -> Iterator[Recorder]:
    recorder = Recorder(writer, masks)
    for name in ("stdout", "stderr"):
        _tap(getattr(sys, name), name)
    token = _recorder.set(recorder)
    try:
        yield recorder
    finally:
        _recorder.reset(token)
        recorder.flush()


def _tap(stream: Any, name: str) -> None:
    """Wrap the stream's own method, since logging handlers hold the stream and not `sys`'s name for it."""
    with _tap_lock, suppress(AttributeError):  # there may be no stream, or one that takes no attributes
        if hasattr(stream, "_kitaru_tapped"):
            return
        original = stream.write

        def write(text: str) -> Any:
            recorder, scope = _recorder.get(), scopes.active.get()
            if recorder is None or scope is None or not isinstance(text, str):
                return original(text)
            recorder.write((scope.parent, scope.path, threading.get_ident(), name), text)
            # Masked on the way out as well, since a job's output ends up in its cluster's logs.
            token = _recorder.set(None)  # one tapped stream may write to another
            try:
                original(recorder.mask.text(text))
            finally:
                _recorder.reset(token)
            return len(text)

        stream.write, stream._kitaru_tapped = write, True
