"""Materialized values for a flow whose record must not change."""

from __future__ import annotations

import shutil
import tempfile
import uuid
import weakref
from datetime import UTC, datetime
from typing import Any

from zenml.artifact_stores import LocalArtifactStore, LocalArtifactStoreConfig
from zenml.enums import StackComponentType

from kitaru_zenml.backend.stores.objects import Objects, copy_files, folder_of
from kitaru_zenml.engine.journal import Files, LocalFiles
from kitaru_zenml.engine.values import Modules


class ScratchObjects(Objects):
    """Reads from `source`, and writes to a temporary folder that is in no stack."""

    def __init__(self, source: Files, modules: Modules, allow_pickle: bool) -> None:
        folder, now = tempfile.mkdtemp(prefix="kitaru-"), datetime.now(UTC)
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        store = LocalArtifactStore(
            name="scratch",
            id=uuid.uuid4(),
            config=LocalArtifactStoreConfig(path=folder),
            flavor="local",
            type=StackComponentType.ARTIFACT_STORE,
            user=None,
            created=now,
            updated=now,
        )
        super().__init__(store, LocalFiles(folder), modules, allow_pickle)
        self._source = source

    def load(self, reference: Any) -> Any:
        if not self._files.exists(folder := folder_of(reference)):
            copy_files(reference, self._source, self._files.under(folder))
        return super().load(reference)
