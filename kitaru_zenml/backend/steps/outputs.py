"""Reads back what ZenML has of an execution."""

from __future__ import annotations

import json
from typing import Any
from uuid import UUID

from zenml.utils.pagination_utils import depaginate

from kitaru_zenml.backend.connection import calling_zenml
from kitaru_zenml.backend.executions.runs import Run
from kitaru_zenml.backend.steps.artifacts import folder_of
from kitaru_zenml.backend.stores.storage import StoreFiles, artifact_store


def published_ids(run: Run) -> dict[int, str]:
    """The artifacts' ids, by the sequence numbers of the records that they were made from."""
    with calling_zenml(f"list the artifacts of execution {run.id}") as zen:
        found = depaginate(zen.list_artifact_versions, uri=f"startswith:{folder_of(run)}/", size=1000)
    return {int(artifact.uri.rpartition("/")[2]): str(artifact.id) for artifact in found}


def step_statuses(run: Run) -> list[tuple[str, str]]:
    with calling_zenml(f"list the steps of execution {run.id}"):
        return [(name, str(step.status)) for name, step in run.model.steps.items()]


def load(artifact_id: str) -> Any:
    with calling_zenml(f"load artifact {artifact_id}") as zen:
        return zen.zen_store.get_artifact_version(UUID(artifact_id)).load()


def view(artifact_id: str) -> Any:
    """The artifact as JSON if it is stored so. Its materializer is not run, as that may run anything."""
    with calling_zenml(f"read artifact {artifact_id}") as zen:
        artifact = zen.zen_store.get_artifact_version(UUID(artifact_id))
        if artifact.artifact_store_id:
            files = StoreFiles(artifact_store(artifact.artifact_store_id), artifact.uri)
            for name in filter(files.exists, ("data.json", "data_v2.json")):
                return json.loads(files.read(name), parse_constant=str)
        return f"<a {artifact.data_type.import_path}, which ZenML's client can load>"


def checksum(artifact_id: str) -> str:
    """Equal for equal content. It is the id where the materializer computes no hash."""
    with calling_zenml(f"read artifact {artifact_id}") as zen:
        return zen.zen_store.get_artifact_version(UUID(artifact_id)).content_hash or artifact_id
