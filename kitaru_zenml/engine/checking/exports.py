"""The file of an exported execution: one JSON document in ASCII, with a line for each record."""

from __future__ import annotations

import base64
import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from kitaru_zenml.engine.history import History
from kitaru_zenml.engine.journal import Record, shapes
from kitaru_zenml.engine.values import view
from kitaru_zenml.errors import KitaruError, KitaruJournalError, KitaruNotFoundError, KitaruUsageError

FORMAT = "kitaru-export"
VERSION = 1
MAX_BYTES = 1 << 30


def _texts_by_name(value: Any) -> bool:
    return shapes.mapping(value) and all(map(shapes.text, value.values()))


_CONTENT = shapes.Shape(
    {
        "exec_id": shapes.text,
        "is_masked": lambda value: type(value) is bool,
        "has_objects": lambda value: type(value) is bool,
        "variables": _texts_by_name,
        "files": _texts_by_name,
        "records": shapes.list_of(shapes.Shape({"kind": shapes.text, "fields": shapes.mapping})),
    }
)


@dataclass(frozen=True)
class Export:
    exec_id: str
    records: list[Record]
    # Those of materializers, by their path beside the journal.
    files: dict[str, bytes]
    # What the flow found in its environment. A credential has the mask for its value.
    variables: dict[str, str]
    is_masked: bool
    # Whether a materializer stored a value, or identified an argument.
    has_objects: bool

    def dumps(self) -> bytes:
        content: dict[str, Any] = {
            "exec_id": self.exec_id,
            "is_masked": self.is_masked,
            "has_objects": self.has_objects,
            "variables": self.variables,
            "files": {path: base64.b64encode(data).decode() for path, data in self.files.items()},
            "records": list(map(_stored, self.records)),
        }
        head = {"format": FORMAT, "version": VERSION, "checksum": _checksum(content), **content}
        records = ",\n".join(map(json.dumps, head.pop("records")))
        fields = "".join(f"{json.dumps(name)}: {json.dumps(value)},\n" for name, value in head.items())
        data = f'{{\n{fields}"records": [\n{records}\n]\n}}\n'.encode()
        if len(data) > MAX_BYTES:
            raise KitaruUsageError(f"The export of {self.exec_id} would be over the limit of 1 GiB.")
        return data

    @classmethod
    def read(cls, path: Path) -> Export:
        document = _document(path)
        if not shapes.count(version := document.pop("version", None)):
            raise _damaged(path, "its version is not a whole number")
        if version != VERSION:
            raise KitaruJournalError(
                f"{path} has version {version} of the export format, and this Kitaru reads only "
                f"{VERSION}. Upgrade kitaru-zenml."
            )
        if document.pop("checksum", None) != _checksum(document):
            raise _damaged(path, "its content does not match its checksum")
        if flaw := _CONTENT.flaw(document):
            raise _damaged(path, flaw)
        try:
            records = [_record(seq, stored) for seq, stored in enumerate(document["records"])]
            files = {name: base64.b64decode(text, validate=True) for name, text in document["files"].items()}
            History(records).start.fields["launch"]
            view(records[0].payload())
        except (KitaruError, KeyError, TypeError, ValueError) as error:
            raise _damaged(path, str(error).rstrip(".")) from None
        plain = (document[name] for name in ("variables", "is_masked", "has_objects"))
        return cls(document["exec_id"], records, files, *plain)


def _document(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            is_too_large = path.stat().st_size > MAX_BYTES
            document = None if is_too_large else json.loads(file.read(MAX_BYTES))
    except FileNotFoundError:
        raise KitaruNotFoundError(
            f"There is no export at {path.absolute()}. To write one: kitaru executions export ID --file PATH"
        ) from None
    except OSError as error:
        raise KitaruUsageError(f"{path} cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise _damaged(path, f"it is not JSON ({error})") from None
    if is_too_large:
        raise KitaruUsageError(f"{path} is over the limit of 1 GiB for an export.")
    if not (isinstance(document, dict) and document.pop("format", None) == FORMAT):
        raise KitaruUsageError(f"{path} is not a file that `kitaru executions export` wrote.")
    return document


def _stored(record: Record) -> dict[str, Any]:
    value = {"value": orjson.loads(payload)} if (payload := record.payload()) else {}
    return {"kind": record.kind, "fields": record.fields, **value}


def _record(seq: int, stored: dict[str, Any]) -> Record:
    return Record(
        seq, stored["kind"], stored["fields"], orjson.dumps(stored["value"]) if "value" in stored else b""
    )


def _checksum(content: dict[str, Any]) -> str:
    """Of the values, so that line endings, a byte-order mark and indentation play no part."""
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def _damaged(path: Path, reason: str) -> KitaruJournalError:
    return KitaruJournalError(
        f"The export {path} is damaged: {reason}. Restore it, or export the execution again."
    )
