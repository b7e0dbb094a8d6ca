"""Kitaru's folders in a ZenML artifact store."""

from __future__ import annotations

import functools
import posixpath
from typing import Any, cast
from uuid import UUID

from zenml.artifact_stores import BaseArtifactStore
from zenml.config.source import Source
from zenml.enums import ArtifactSaveType, ArtifactType, StackComponentType
from zenml.exceptions import EntityExistsError
from zenml.models import ArtifactVersionRequest
from zenml.stack import StackComponent
from zenml.utils.io_utils import is_remote

from kitaru_zenml.backend.connection import calling_zenml
from kitaru_zenml.backend.stores.breaker import Breaker
from kitaru_zenml.backend.stores.copies import Copies
from kitaru_zenml.engine.journal import Files, Journal, LocalFiles, LocalJournal, ObjectJournal
from kitaru_zenml.engine.journal.segments import is_segment


class StoreFiles:
    """A folder in any artifact store, through its own methods. Only object stores write atomically."""

    def __init__(self, store: BaseArtifactStore, uri: str) -> None:
        self._store = store
        self.uri = uri.rstrip("/")

    def read(self, path: str) -> bytes:
        # A file from `open` fails if its object is replaced before it is read, as a lease often is.
        if read_whole := getattr(getattr(self._store, "filesystem", None), "cat_file", None):
            # An offset saves s3fs a request for the size. It would not fit an empty object.
            return cast(bytes, read_whole(self._at(path), start=0 if is_segment(path) else None))
        with self._store.open(self._at(path), "rb") as file:
            return cast(bytes, file.read())

    def write(self, path: str, data: bytes) -> None:
        target = self._at(path)
        if not is_remote(target):
            self._store.makedirs(posixpath.dirname(target))
        with self._store.open(target, "wb") as file:
            file.write(data)

    def exists(self, path: str) -> bool:
        return self._store.exists(self._at(path))

    def list(self, folder: str) -> list[str]:
        try:
            return sorted(posixpath.basename(str(name)) for name in self._store.listdir(self._at(folder)))
        except FileNotFoundError:
            return []

    def remove(self, path: str) -> None:
        target = self._at(path)
        if self._store.isdir(target):
            self._store.rmtree(target)
        elif self._store.exists(target):
            self._store.remove(target)

    def under(self, path: str) -> Files:
        return StoreFiles(self._store, self._at(path))

    def _at(self, path: str) -> str:
        # s3fs and gcsfs remember listings and sizes for good, and would hide what other workers write.
        filesystem: Any = getattr(self._store, "filesystem", None)
        cache = getattr(filesystem, "dircache", None)
        if cache is not None and cache.use_listings_cache:
            cache.use_listings_cache = False
            cache.clear()
            if self._store.flavor == "s3":
                filesystem.retries = 2  # each is a whole round of botocore's own
        return f"{self.uri}/{path}".rstrip("/")


class _JournalFiles(StoreFiles):
    """Fetches each segment once. A replay would otherwise fetch its larger results again, one by one."""

    def __init__(self, store: BaseArtifactStore, uri: str) -> None:
        super().__init__(store, uri)
        self._segments = Copies()
        self._breaker = Breaker()

    def read(self, path: str) -> bytes:
        return self._segments.get(path) or self._kept(path, super().read(path))

    def write(self, path: str, data: bytes) -> None:
        self._breaker.persist(functools.partial(super().write, path, data))
        self._kept(path, data)

    def _kept(self, path: str, data: bytes) -> bytes:
        if is_segment(path):
            self._segments.keep(path, data)
        return data


# One command looks an execution up several times.
_journal_files = functools.lru_cache(maxsize=8)(_JournalFiles)


@functools.cache
def artifact_store(store_id: UUID) -> BaseArtifactStore:
    """The store alone. Loading its stack would need the orchestrator's SDK as well."""
    with calling_zenml(f"open artifact store {store_id}") as zen:
        model = zen.get_stack_component(StackComponentType.ARTIFACT_STORE, store_id)
        if model.flavor_name == "s3":  # three tries a request, where botocore's default makes five
            own = model.configuration.get("config_kwargs") or {}
            if isinstance(own, dict):
                model.configuration["config_kwargs"] = {"retries": {"mode": "standard"}} | own
        return cast(BaseArtifactStore, StackComponent.from_model(model))


def folder(store: BaseArtifactStore, path: str) -> Files:
    """A folder of ours whose writes are atomic and durable."""
    uri = f"{store.path.rstrip('/')}/kitaru/{path}"
    return StoreFiles(store, uri) if is_remote(uri) else LocalFiles(uri)


def journal(store: BaseArtifactStore, journal_id: str, project: UUID) -> Journal:
    files = folder(store, f"journals/{journal_id}")
    if isinstance(files, LocalFiles):
        return LocalJournal(files.uri)
    return ObjectJournal(
        _journal_files(store, files.uri), lambda epoch: _claim(f"{journal_id}-{epoch}", files, project)
    )


def _claim(version: str, files: Files, project: UUID) -> bool:
    """Artifact stores have no conditional write, but ZenML gives a version's name to one caller only."""
    with calling_zenml("grant ownership of the execution") as zen:
        try:
            zen.zen_store.create_artifact_version(
                ArtifactVersionRequest(
                    project=project,
                    artifact_name="kitaru::ownership",
                    version=version,
                    type=ArtifactType.BASE,
                    # Nothing lies there, so `zenml artifact prune` has nothing of the journal's to delete.
                    uri=f"{files.uri}/claims/{version}",
                    materializer=Source.from_import_path("zenml.materializers.BuiltInMaterializer"),
                    data_type=Source.from_import_path("builtins.str"),
                    save_type=ArtifactSaveType.MANUAL,
                )
            )
        except EntityExistsError:
            return False
        return True
