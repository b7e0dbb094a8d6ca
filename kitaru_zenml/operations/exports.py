"""Writes an execution as a file that says nothing of this machine or its secrets."""

from __future__ import annotations

import base64
import getpass
import os
import socket
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from kitaru_zenml.backend.executions.runs import Run
from kitaru_zenml.backend.stores import objects
from kitaru_zenml.engine.checking.exports import Export
from kitaru_zenml.engine.history import History
from kitaru_zenml.engine.journal import Record
from kitaru_zenml.engine.journal.records import store_errors
from kitaru_zenml.engine.masking import MASKED, credentials, credentials_within
from kitaru_zenml.engine.values import is_plain, view
from kitaru_zenml.errors import KitaruNotFoundError, KitaruStateError, KitaruUsageError
from kitaru_zenml.runtime.disclosure import OutboundMask
from kitaru_zenml.runtime.launching.environment import Environment
from kitaru_zenml.runtime.launching.launch import Launch

# A replay reads none of these.
_LEFT_OUT = ("log", "published", "woken", "stuck", "answered")
_PRIVATE_FIELDS = ("by", "job_records")
_WORDED_FIELDS = ("question", "metadata", "schema", "reason", "extras", "json_arguments", "requests")
# A shorter name, such as "user" or "test", is a word too, and to mask it would change what the flow does.
_SHORTEST_NAME = 8


@dataclass(frozen=True)
class Exported:
    exec_id: str
    path: str
    size: int
    # Whether values were masked, so that a replay gets `***` in their place.
    is_masked: bool


def write(run: Run, path: Path | None, overwrite: bool) -> Exported:
    export = _Exporter(run).export()
    data, path = export.dumps(), path or Path(f"{run.flow_name}-{run.id[:8]}.json")
    # Beside it, so that a full disk cannot cost the earlier file.
    partial = path.parent / f".{os.getpid()}.kitaru-export"
    try:
        if path.exists() and not overwrite and not (path.is_file() and path.read_bytes() == data):
            raise KitaruUsageError(f"{path} exists already. Choose another --file, or give --force.")
        if path.exists() and not path.is_file():
            raise KitaruUsageError(f"{path} is not a regular file. Choose another --file.")
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(data)
        partial.replace(path)
    except OSError as error:
        with suppress(OSError):
            partial.unlink()
        raise KitaruUsageError(f"{path} cannot be written: {error.strerror}.") from None
    return Exported(run.id, str(path), len(data), export.is_masked)


class _Exporter:
    def __init__(self, run: Run) -> None:
        self._run, self._journal = run, run.require_journal()
        self._records = self._journal.read()
        self._history = History(self._records)
        self._launch = Launch.of(self._history)
        self._mask = OutboundMask()
        self._files: dict[str, bytes] = {}
        self._is_masked = self._has_objects = False

    def export(self) -> Export:
        run, history = self._run, self._history
        if step := next((entry for entry in history.calls.values() if entry.kind == "step"), None):
            raise KitaruStateError(
                f"Execution {run.id} cannot be exported: {step.name} is a ZenML step, whose outputs only "
                f"ZenML's store can give. `kitaru executions check {run.id}` works with it."
            )
        self._mask.cover_store()
        self._mask.cover(run, history)
        self._mask.add(self._traces_of_machine())
        kept = [record for record in self._records if record.kind not in _LEFT_OUT]
        # Such as the token that a login returned, which no store or variable holds.
        payloads = filter(None, (record.payload() for record in kept))
        self._mask.add({found for data in payloads for found in credentials_within(view(data))})
        records = [self._portable(seq, record) for seq, record in enumerate(kept)]
        return Export(run.id, records, self._files, self._variables(), self._is_masked, self._has_objects)

    def _traces_of_machine(self) -> list[str]:
        launch = self._launch
        folders = [launch.folder, launch.source_root, *launch.modules["paths"], self._run.store.path]
        folders += [str(Path(launch.interpreter).parent.parent), sys.prefix, str(Path.home())]
        names = [socket.gethostname()]
        with suppress(KeyError, OSError):  # a container's user may have no name
            names.append(getpass.getuser())
        # A folder at the top, such as /app, names nobody, and is the beginning of much else.
        return [
            *(folder for folder in folders if len(Path(folder).parts) > 2),
            *(name for name in names if len(name) >= _SHORTEST_NAME and name != "localhost"),
        ]

    def _variables(self) -> dict[str, str]:
        """A flow may need a key only to build a client, which a replay never uses."""
        plain = self._history.start.fields["image"].get("environment") or {}
        found = os.environ | self._launch.variables()
        names = [
            name for name in found if name.upper().endswith("API_KEY") and credentials({name: found[name]})
        ]
        with suppress(KitaruNotFoundError):
            names += Environment.of(self._run, self._history).secret_values
        return {name: self._mask.text(value) for name, value in plain.items()} | dict.fromkeys(
            sorted(names), MASKED
        )

    def _portable(self, seq: int, record: Record) -> Record:
        fields = record.fields
        if record.kind == "start":
            nowhere = Launch(
                self._launch.flow, "", "", "", {"main": None, "paths": []}, None, self._launch.memory
            )
            fields = {"launch": nowhere.fields(), "json_arguments": fields.get("json_arguments", {})}
        elif record.kind == "define":
            fields = fields | {"source": "", "doc": ""}
        data = original = record.payload()
        if data:
            tree = orjson.loads(data)
            data = orjson.dumps(
                self._mask.tree(tree if is_plain(data) else self._with_parts(tree), tags=True)
            )
        # A call's arguments may have been masked when they were recorded.
        self._is_masked |= data != original or (
            record.kind in ("call", "content") and MASKED.encode() in data
        )
        return Record(seq, record.kind, self._fields(fields), data)

    def _fields(self, fields: dict[str, Any]) -> dict[str, Any]:
        kept = {name: value for name, value in fields.items() if name not in _PRIVATE_FIELDS}
        masked = {name: self._mask.tree(kept[name]) for name in _WORDED_FIELDS if name in kept}
        self._is_masked |= any(kept[name] != value for name, value in masked.items())
        if error := kept.get("error"):
            masked["error"] = error | {"message": self._mask.text(error["message"]), "traceback": ""}
        if "fields" in kept:  # of the outcome that a replay took over
            masked["fields"] = self._fields(kept["fields"])
        return kept | masked

    def _with_parts(self, node: Any) -> Any:
        """Masks what is not stored as text, and gathers the files of materializers."""
        if type(node) is list:
            return list(map(self._with_parts, node))
        if type(node) is not dict:
            return node
        self._has_objects |= node.get("$") in ("foreign", "digest")
        if node.get("$") in ("bytes", "bytearray"):
            return node | {"v": base64.b64encode(self._masked_bytes(base64.b64decode(node["v"]))).decode()}
        if node.get("$") == "foreign":
            files = {name: self._take_file(node["v"], name) for name in node["v"]["files"]}
            return node | {"v": node["v"] | {"files": files}}
        return {key: self._with_parts(item) for key, item in node.items()}

    def _take_file(self, reference: Any, name: str) -> str:
        path = f"{objects.folder_of(reference)}/{name}"
        with store_errors(self._journal.files):
            original = self._journal.files.read(path)
        if objects.checksum(original) != reference["files"][name]:
            raise KitaruStateError(
                f"Execution {self._run.id} cannot be exported: its file {path} is damaged."
            )
        data = self._files[path] = self._masked_bytes(original)
        if data != original and b"\0" in data:
            raise KitaruStateError(
                f"Execution {self._run.id} cannot be exported: a stored {reference['type']} holds a secret "
                "or a path of this machine, in a binary file that masking would destroy."
            )
        return objects.checksum(data)

    def _masked_bytes(self, data: bytes) -> bytes:
        return self._mask.text(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")
