"""A record, and its line: CRC-32, version, seq, kind, fields and payload, separated by tabs."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from zlib import crc32

import orjson

from kitaru_zenml.engine.journal import shapes
from kitaru_zenml.engine.journal.files import Files
from kitaru_zenml.errors import KitaruBackendError, KitaruError, KitaruJournalError

VERSION = b"v1"
MAX_IN_MEMORY = 2048
MAX_IN_LINE = 1 << 20
# No JSON starts with this, so it can mark a payload that lies in a file of its own.
SIDE_FILE = b"@"

_ANY_VERSION = re.compile(rb"v\d{1,9}")
_SIDE_PATH = re.compile(rb"@payloads/[0-9a-f]{64}\.json")
_OWNERSHIP = {
    "lease": shapes.Shape({"until": shapes.amount, "records": shapes.count}),
    "seal": shapes.Shape(
        {"ends": shapes.list_of(lambda pair: shapes.list_of(shapes.count)(pair) and len(pair) == 2)}
    ),
}


@dataclass(slots=True)
class Record:
    """One entry of a journal."""

    seq: int
    kind: str
    fields: dict[str, Any]
    _payload: bytes | Callable[[], bytes] = field(default=b"", repr=False, compare=False)

    def payload(self) -> bytes:
        """Return the payload, or b"". A large one is read and checked on every call."""
        return self._payload if isinstance(self._payload, bytes) else self._payload()


def dump_fields(fields: dict[str, Any]) -> bytes:
    try:
        return orjson.dumps(fields)
    except TypeError:
        # orjson can neither write nor read lone surrogates and integers beyond 64 bits.
        # The leading space tells the reader to use the standard library too.
        return b" " + json.dumps(fields, separators=(",", ":")).encode()


def load_fields(data: bytes) -> dict[str, Any]:
    fields: dict[str, Any] = json.loads(data) if data[:1] == b" " else orjson.loads(data)
    return fields


def _stored_fields(files: Files, path: str, seq: int, data: bytes) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if type(fields := load_fields(data)) is dict:
            return fields
    raise damaged(files, seq, f"its fields in {path} are not a JSON object")


def encode(seq: int, kind: str, fields: bytes, payload: bytes = b"") -> bytes:
    body = b"%b\t%d\t%b\t%b\t%b" % (VERSION, seq, kind.encode(), fields, payload)
    return b"%08x\t%b\n" % (crc32(body), body)


def is_intact(line: bytes) -> bool:
    """Check a line against its checksum, whatever stands in the place of its newline."""
    return len(line) > 10 and line[:9] == b"%08x\t" % crc32(line[9:-1])


def decode(files: Files, path: str, seq: int, line: bytes) -> tuple[str, bytes, bytes]:
    """Return the kind, fields and payload of the line that must be record `seq`."""
    if not (line.endswith(b"\n") and is_intact(line)):
        raise damaged(files, seq, f"its line in {path} is cut short or fails its checksum")
    version, *columns = line[9:-1].split(b"\t", 4)
    if version != VERSION and _ANY_VERSION.fullmatch(version):
        raise KitaruJournalError(
            f"Record {seq} of the journal at {files.uri} has format {version.decode()}, "
            f"and this Kitaru reads only {VERSION.decode()}. Upgrade kitaru-zenml."
        )
    if version != VERSION or len(columns) != 4 or columns[0] != b"%d" % seq:
        raise damaged(files, seq, f"another line stands in its place in {path}")
    if columns[3][:1] == SIDE_FILE and not _SIDE_PATH.fullmatch(columns[3]):
        raise damaged(files, seq, f"its line in {path} names a file that is not one of its payloads")
    return columns[1].decode(errors="replace"), columns[2], columns[3]


def read_ownership(files: Files, path: str, kind: str) -> dict[str, Any]:
    """Return the fields of a lease or a seal, or raise `FileNotFoundError`."""
    fields = _stored_fields(files, path, 0, decode(files, path, 0, files.read(path))[1])
    if flaw := _OWNERSHIP[kind].flaw(fields):
        raise damaged(files, 0, f"in {path}, {flaw}")
    return fields


def side_file(payload: bytes) -> str:
    """Name a payload by its content: that is its checksum, and a late writer cannot change it."""
    return f"payloads/{hashlib.sha256(payload).hexdigest()}.json"


@dataclass(slots=True)
class Log:
    """A file of lines, from which records fetch their large payloads."""

    files: Files
    path: str

    def parse(self, lines: Iterable[bytes], first: int) -> list[Record]:
        records, offset = [], 0
        for seq, line in enumerate(lines, first):
            kind, fields, payload = decode(self.files, self.path, seq, line)
            loaded = _stored_fields(self.files, self.path, seq, fields)
            records.append(Record(seq, kind, loaded, self._payload(seq, payload, offset, len(line))))
            offset += len(line)
        return records

    def record(self, seq: int, kind: str, fields: bytes, payload: bytes, offset: int, size: int) -> Record:
        return Record(seq, kind, load_fields(fields), self._payload(seq, payload, offset, size))

    def _payload(self, seq: int, payload: bytes, offset: int, size: int) -> bytes | Callable[[], bytes]:
        if len(payload) > MAX_IN_MEMORY:
            return partial(self._from_line, seq, offset, size)
        if payload[:1] == SIDE_FILE:
            return partial(self._from_file, seq, payload[1:].decode())
        return payload

    def fetch(self, offset: int, size: int) -> bytes:
        return self.files.read(self.path)[offset : offset + size]

    def _from_line(self, seq: int, offset: int, size: int) -> bytes:
        with reading(self.files, self.path, seq):
            return decode(self.files, self.path, seq, self.fetch(offset, size))[2]

    def _from_file(self, seq: int, path: str) -> bytes:
        with reading(self.files, path, seq):
            payload = self.files.read(path)
        if side_file(payload) != path:
            raise damaged(self.files, seq, f"{path} fails its checksum")
        return payload


def damaged(files: Files, seq: int, reason: str) -> KitaruJournalError:
    return KitaruJournalError(f"The journal at {files.uri} is damaged at record {seq}: {reason}.")


@contextmanager
def store_errors(files: Files) -> Iterator[None]:
    """Give the errors of every kind of store one type."""
    try:
        yield
    except KitaruError:
        raise
    except Exception as error:
        raise KitaruBackendError(f"The store of the journal at {files.uri} failed: {error}") from error


@contextmanager
def reading(files: Files, path: str, seq: int) -> Iterator[None]:
    """Read a file that record `seq` depends on."""
    with store_errors(files):
        try:
            yield
        except FileNotFoundError:
            raise damaged(files, seq, f"{path} is missing") from None
