"""Values that the codec does not know, such as arrays and data frames, stored by ZenML's materializers."""

from __future__ import annotations

import functools
import hashlib
import posixpath
import re
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import PureWindowsPath
from typing import Any

from zenml.artifact_stores import BaseArtifactStore
from zenml.materializers.base_materializer import BaseMaterializer
from zenml.materializers.cloudpickle_materializer import CloudpickleMaterializer
from zenml.materializers.materializer_registry import materializer_registry

from kitaru_zenml.engine.journal import Files, LocalFiles, shapes
from kitaru_zenml.engine.values import Modules, Unstorable, foreign_references
from kitaru_zenml.engine.values.foreign import not_data
from kitaru_zenml.errors import KitaruSerializationError

_NO_PICKLE = "it would take pickle, which can run any code. `allow_pickle=True` on the flow permits that"
_REFERENCE = shapes.Shape(
    {
        "type": shapes.text,
        "materializer": shapes.text,
        "folder": lambda name: shapes.text(name) and bool(re.fullmatch(r"[0-9a-f]{32}", name)),
        "files": shapes.mapping,
    }
)

_pickle_forbidden: ContextVar[bool] = ContextVar("kitaru_pickle_forbidden", default=False)


class Objects:
    """Each value is a folder under `objects/`, synced and checksummed before a record names it."""

    def __init__(self, store: BaseArtifactStore, files: Files, modules: Modules, allow_pickle: bool) -> None:
        self._store = store
        self._files = files
        self._modules = modules
        self._allow_pickle = allow_pickle

    def save(self, value: Any) -> Any:
        materializer = materializer_for(type(value), self._allow_pickle)
        name = uuid.uuid4().hex
        return {
            "type": Modules.name_of(type(value)),
            "materializer": Modules.name_of(materializer),
            "folder": name,
            "files": self._write(materializer, value, name, durably=True),
        }

    def digest(self, value: Any) -> str:
        name = uuid.uuid4().hex
        try:
            checksums = self._write(materializer_for(type(value), False), value, name, durably=False)
        finally:
            self._files.remove(f"objects/{name}")
        return checksum(repr(sorted(checksums.items())).encode())

    def load(self, reference: Any) -> Any:
        folder = self._files.under(folder_of(reference))
        for path, expected in reference["files"].items():
            if checksum(folder.read(path)) != expected:
                raise KitaruSerializationError(f"The stored file {folder.uri}/{path} is damaged.")
        kind, materializer = (self._modules.find(reference[name]) for name in ("type", "materializer"))
        if not (isinstance(materializer, type) and issubclass(materializer, BaseMaterializer)):
            raise KitaruSerializationError(f"{reference['materializer']} is not a materializer.")
        if not (isinstance(kind, type) and _would_save(materializer, kind)):
            raise KitaruSerializationError(
                f"{reference['materializer']} is not what Kitaru stores {reference['type']} with."
            )
        with _watching_pickle(self._allow_pickle):
            value = materializer(folder.uri, self._store).load(kind)
        if type(value) is not kind:
            raise Unstorable(
                f"{materializer.__name__} gives a {kind.__name__} back as {type(value).__name__}"
            )
        return value

    def _write(
        self, materializer: type[BaseMaterializer], value: Any, name: str, *, durably: bool
    ) -> dict[str, str]:
        folder = self._files.under(f"objects/{name}")
        self._store.makedirs(folder.uri)
        try:
            materializer(folder.uri, self._store).save(value)
        except Exception as error:
            raise Unstorable(f"{materializer.__name__} failed: {error}") from error
        checksums = {}
        for root, _, names in self._store.walk(folder.uri):
            for file in names:
                path = posixpath.join(str(root).rpartition(name)[2].strip("/"), str(file))
                content = folder.read(path)
                checksums[path] = checksum(content)
                if durably and isinstance(folder, LocalFiles):  # ZenML never syncs
                    folder.write(path, content)
        return checksums


def copy_objects(data: bytes, source: Files, target: Files) -> None:
    """Copy the files that an encoded value names, so that it stands without its source."""
    for reference in foreign_references(data):
        copy_files(reference, source, target.under(folder_of(reference)))


def copy_files(reference: Any, source: Files, target: Files) -> None:
    folder = folder_of(reference)
    for path in reference["files"]:
        target.write(path, source.read(f"{folder}/{path}"))


def folder_of(reference: Any) -> str:
    """Checks first that the reference names nothing outside its own folder."""
    if not (_REFERENCE(reference) and all(map(_stays_inside, reference["files"]))):
        raise KitaruSerializationError("A stored value has a malformed reference to its files.")
    return f"objects/{reference['folder']}"


def _stays_inside(path: str) -> bool:
    return not (PureWindowsPath(path).anchor or ".." in PureWindowsPath(path).parts)  # either kind of slash


def _would_save(materializer: type[BaseMaterializer], kind: type) -> bool:
    if materializer is CloudpickleMaterializer:
        return True  # unless the flow allows pickle, the audit hook stops it
    # Such as ZenML's for containers, which imports and calls whatever its files name.
    if _is_stock(materializer):
        return False
    # One for any object, as our own for artifacts is, was never chosen for a type.
    fits = materializer.can_save_type(kind) and object not in materializer.ASSOCIATED_TYPES
    return fits or materializer_registry[kind] is materializer


def _is_stock(materializer: type[BaseMaterializer]) -> bool:
    module = materializer.__module__
    return module.startswith("zenml.materializers.") and not module.endswith("structured_string_materializer")


def materializer_for(kind: type, allow_pickle: bool) -> type[BaseMaterializer]:
    materializer = materializer_registry[kind]
    # What ZenML's own would take here is a subclass of a type that the codec knows, and they lose its state.
    if _is_stock(materializer):
        if allow_pickle:
            return CloudpickleMaterializer
        raise not_data(kind)
    return materializer


@contextmanager
def _watching_pickle(allowed: bool) -> Iterator[None]:
    """Several materializers pickle, some only at times, so Python's audit event is the one sure sign."""
    _add_audit_hook()
    token = _pickle_forbidden.set(not allowed)
    try:
        yield
    finally:
        _pickle_forbidden.reset(token)


@functools.cache
def _add_audit_hook() -> None:
    def refuse_pickle(event: str, _: tuple[Any, ...]) -> None:
        if event == "pickle.find_class" and _pickle_forbidden.get():
            raise Unstorable(_NO_PICKLE)

    sys.addaudithook(refuse_pickle)


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
