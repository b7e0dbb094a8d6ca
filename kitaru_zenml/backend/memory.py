"""A memory key as a ZenML artifact.

A write syncs its files, claims the next version number, and links the version to a step. Until then a
prune may take it, so whoever meets an unlinked version links it before counting on it.
"""

from __future__ import annotations

import functools
import hashlib
import posixpath
import re
import threading
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC
from types import SimpleNamespace
from typing import Any
from uuid import UUID

import orjson
from zenml.enums import ArtifactSaveType, ArtifactType, StackComponentType
from zenml.exceptions import EntityExistsError
from zenml.models import (
    ArtifactResponse,
    ArtifactVersionFilter,
    ArtifactVersionRequest,
    ArtifactVersionResponse,
)
from zenml.utils.io_utils import is_remote
from zenml.utils.pagination_utils import depaginate

from kitaru_zenml.backend import memory_links, stacks
from kitaru_zenml.backend.connection import calling_zenml, client
from kitaru_zenml.backend.executions.runs import one_of_each
from kitaru_zenml.backend.steps import artifacts
from kitaru_zenml.backend.stores import storage
from kitaru_zenml.engine.journal import Files, LocalFiles
from kitaru_zenml.errors import KitaruBackendError

_PREFIX = "kitaru-memory:"
_FORMAT = 1
_ENTRY, _VALUE = "entry.json", "value.json"
# ZenML's copy. A prune that listed the version before it was linked deletes this folder even so.
_ARTIFACT = "artifact"
_MAX_CLAIMS = 1000
# ZenML counts all matches again for each page.
_PAGE = 1000
# The claim is what makes writes safe. These only spare a process's threads from racing for it.
_LOCKS = [threading.Lock() for _ in range(16)]


class Version:
    def __init__(self, model: ArtifactVersionResponse) -> None:
        self.id = str(model.id)
        self.number = int(model.version)
        self.created = model.created.replace(tzinfo=UTC)
        self._model = model
        self.details: dict[str, Any] = orjson.loads(self._read(_ENTRY))
        if self.details["format"] > _FORMAT:
            raise KitaruBackendError(f"The memory at {model.uri} is of a newer format. Upgrade kitaru-zenml.")

    def data(self) -> bytes:
        data = self._read(_VALUE)
        if zlib.crc32(data) != self.details["checksum"]:
            raise KitaruBackendError(f"The memory at {self._files.uri} is damaged.")
        with suppress(OSError):  # a reader may have no right to write
            if not self._files.list(_ARTIFACT):
                artifacts.lay_out(data, self._files, self._files.under(_ARTIFACT), self.details["origin"])
        return data

    @property
    def _files(self) -> Files:
        uri = posixpath.dirname(self._model.uri)
        if not is_remote(uri):
            return LocalFiles(uri)
        if self._model.artifact_store_id is None:
            raise KitaruBackendError("Its artifact store is no longer registered.")
        return storage.StoreFiles(storage.artifact_store(self._model.artifact_store_id), uri)

    def _read(self, path: str) -> bytes:
        try:
            return self._files.read(path)
        except Exception as error:  # each kind of store has errors of its own
            raise KitaruBackendError(
                f"Version {self.number} of {self._model.artifact.name} cannot be read from here. It was "
                f"written to {self._model.uri}: make that store reachable. {error}"
            ) from error


class Key:
    def __init__(self, scope_type: str, scope: str, key: str) -> None:
        self._identity = {"scope_type": scope_type, "scope": scope, "key": key}
        # The digests tell names apart, as MySQL ignores case and LIKE has wildcards. The rest is for people.
        self._digests = f"{_digest(scope_type, scope)}-{_digest(key)}"
        readable = re.sub(r"[^A-Za-z0-9:./-]", "_", f"{scope_type}:{scope}:{key}")
        self._name = f"{_PREFIX}{readable[:200]}:{self._digests}"
        self._purpose = f"memory key {key!r} of {scope_type} {scope!r}"

    def find(self, number: int | None = None) -> Version | None:
        """That version, or else the newest."""
        with calling_zenml(f"read {self._purpose}"):
            return _newest(self._name) if number is None else _newest(self._name, version_number=number)

    def versions(self) -> list[Version]:
        """Newest first."""
        with calling_zenml(f"read {self._purpose}") as zen:
            # Oldest first, so that a write in the meantime does not shift the pages.
            found = depaginate(
                zen.list_artifact_versions,
                artifact=f"equals:{self._name}",
                sort_by="asc:version_number",
                size=_PAGE,
            )
            return [Version(model) for model in reversed(found) if memory_links.link(model)]

    def written_by(self, token: str) -> Version | None:
        with calling_zenml(f"read {self._purpose}"):
            return _newest(self._name, uri=f"endswith:/{token}/{_ARTIFACT}")

    def append(self, store: UUID, token: str, data: bytes, details: dict[str, Any]) -> Version:
        """Add a version, unless one has this token already."""
        details = details | self._identity | {"format": _FORMAT, "checksum": zlib.crc32(data)}
        with _LOCKS[hash(self._name) % len(_LOCKS)], calling_zenml(f"write {self._purpose}") as zen:
            project = zen.active_project.id
            files = storage.folder(storage.artifact_store(store), f"memory/{project}/{self._digests}/{token}")
            for _ in range(_MAX_CLAIMS):
                # In this order: a twin that writes after the look for its token takes the number too.
                last = _query(self._name)
                if last and (done := self.written_by(token)):
                    return done
                files.write(_VALUE, data)
                files.write(_ENTRY, orjson.dumps(details))
                writer, kind, _ = artifacts.lay_out(data, files, files.under(_ARTIFACT), details["origin"])
                request = ArtifactVersionRequest(
                    project=project,
                    artifact_name=self._name,
                    version=int(last.version) + 1 if last else 1,
                    has_custom_name=True,
                    type=ArtifactType.DATA,
                    artifact_store_id=store,
                    uri=f"{files.uri}/{_ARTIFACT}",
                    materializer=artifacts.source_of(writer),
                    data_type=artifacts.source_of(kind),
                    save_type=ArtifactSaveType.STEP_OUTPUT,
                )
                with suppress(EntityExistsError):
                    model = zen.zen_store.create_artifact_version(request)
                    if memory_links.link(model):
                        return Version(model)
        raise KitaruBackendError(f"Other writers took {_MAX_CLAIMS} versions in a row of {self._purpose}.")


def newest_of_each(scope: tuple[str, str] | None = None) -> list[Version]:
    """The newest version of each key in a scope, given by type and name, or in all scopes."""
    wanted = f"contains::{_digest(*scope)}-" if scope else f"startswith:{_PREFIX}"
    with calling_zenml("list memory") as zen:
        keys = depaginate(zen.list_artifacts, name=wanted, sort_by="asc:created", size=_PAGE)
        newest = {model.artifact.id: model for model in _from_latest_on(keys)}

        def linked(key: ArtifactResponse) -> Version | None:
            model = newest.get(key.id)
            return Version(model) if model and memory_links.link(model) else _newest(key.name)

        return list(filter(None, map(linked, keys)))


def store_of(stack: str | None) -> UUID:
    return stacks.find(stack).components[StackComponentType.ARTIFACT_STORE][0].id


def _from_latest_on(keys: list[ArtifactResponse]) -> Iterator[ArtifactVersionResponse]:
    """In each key's order. ZenML takes a key's latest version by the clock, so a higher one may exist."""
    by_latest: dict[str, list[str]] = defaultdict(list)
    for key in keys:
        by_latest[key.latest_version_name or "1"].append(str(key.id))
    for latest, ids in by_latest.items():
        for some in one_of_each(ids):
            yield from depaginate(
                client().list_artifact_versions,
                artifact=some,
                version_number=f"gte:{latest}",
                sort_by="asc:version_number",
                size=_PAGE,
            )


def _newest(name: str, **filters: Any) -> Version | None:
    while model := _query(name, **filters):
        if memory_links.link(model):
            return Version(model)
    return None


def _query(name: str, **filters: Any) -> ArtifactVersionResponse | None:
    """The highest version that matches. ZenML sorts all that do, so it is spared those known to be lower."""
    if filters:
        return _highest(name, **filters)
    last_seen = _last_seen(name)
    seen = last_seen.version
    # The version that was seen may have been deleted since.
    model = (_highest(name, version_number=f"gte:{seen}") if seen else None) or _highest(name)
    last_seen.version = model and model.version
    return model


@functools.lru_cache(maxsize=4096)
def _last_seen(name: str) -> SimpleNamespace:
    """A place for the key's highest version that this process has met."""
    return SimpleNamespace(version=None)


def _highest(name: str, **filters: Any) -> ArtifactVersionResponse | None:
    zen = client()
    query = ArtifactVersionFilter(
        project=zen.active_project.id,
        artifact=f"equals:{name}",
        sort_by="desc:version_number",
        size=1,
        **filters,
    )
    return next(iter(zen.zen_store.list_artifact_versions(query).items), None)


def _digest(*parts: str) -> str:
    return hashlib.sha256(orjson.dumps(parts)).hexdigest()[:16]
