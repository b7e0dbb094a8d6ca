"""Turns a recorded value into a ZenML artifact."""

from __future__ import annotations

import json
from typing import Any
from uuid import UUID

import orjson
from zenml.config.source import Source, SourceType
from zenml.enums import ArtifactSaveType, ArtifactType, VisualizationType
from zenml.materializers import BuiltInContainerMaterializer, BuiltInMaterializer, BytesMaterializer
from zenml.materializers.built_in_materializer import DEFAULT_BYTES_FILENAME, DEFAULT_FILENAME
from zenml.models import ArtifactVersionFilter, ArtifactVersionRequest, ArtifactVisualizationRequest

from kitaru_zenml.backend import internals
from kitaru_zenml.backend.connection import client
from kitaru_zenml.backend.executions.runs import Run
from kitaru_zenml.backend.plugin import materializer
from kitaru_zenml.backend.stores.objects import copy_files
from kitaru_zenml.backend.stores.storage import StoreFiles
from kitaru_zenml.engine.journal import Files, Record
from kitaru_zenml.engine.values import Codec, Modules, foreign_references, is_plain, top_tag

_LOADABLE_ANYWHERE = ("zenml.", "numpy", "pandas")
_OPENINGS: dict[bytes, type] = {b"{": dict, b"[": list, b'"': str}


def source_of(name: str) -> Source:
    """ZenML's name for a "module:qualname"."""
    module, _, attribute = name.partition(":")
    return Source(module=module, attribute=attribute, type=SourceType.UNKNOWN)


def folder_of(run: Run) -> str:
    return f"{run.store.path.rstrip('/')}/kitaru/artifacts/{run.id}"


def publish_value(
    run: Run, record: Record, name: str, origin: dict[str, Any], *, custom_name: bool, may_exist: bool
) -> UUID:
    """Give the artifact for a record's value. Its place follows from the record, so it is made only once."""
    store = client().zen_store
    uri = f"{folder_of(run)}/{record.seq}"
    query = ArtifactVersionFilter(project=run.project, uri=uri, size=1)
    found = next(iter(store.list_artifact_versions(query).items), None) if may_exist else None
    if found and found.producer_step_run_id:
        return found.id
    writer, kind, shown = lay_out(record.payload(), run.journal.files, StoreFiles(run.store, uri), origin)
    if found:
        if found.visualizations or not shown:
            return found.id
        # A crash came between ZenML's commits of the two, and a view cannot be added later.
        store.delete_artifact_version(found.id)
    return internals.id_of_new(
        store.create_artifact_version,
        ArtifactVersionRequest(
            project=run.project,
            artifact_name=name,
            has_custom_name=custom_name,
            type=ArtifactType.DATA,
            artifact_store_id=run.store.id,
            uri=uri,
            materializer=source_of(writer),
            data_type=source_of(kind),
            save_type=ArtifactSaveType.STEP_OUTPUT,
            visualizations=[
                ArtifactVisualizationRequest(type=VisualizationType.JSON, uri=f"{uri}/{materializer.VIEW}")
            ]
            if shown
            else None,
        ),
    )


def lay_out(data: bytes, source: Files, target: Files, origin: dict[str, Any]) -> tuple[str, str, bool]:
    """Write an artifact's files. Gives the materializer, the data type, and whether there is JSON to show."""
    tag = top_tag(data)
    # ZenML's files are written here and not by its materializers, so that `target` can sync them.
    if tag == "bytes":
        target.write(DEFAULT_BYTES_FILENAME, Codec(Modules()).decode(data))
        return Modules.name_of(BytesMaterializer), "builtins:bytes", False
    if is_plain(data):
        kind = _OPENINGS.get(data[:1]) or type(orjson.loads(data))
        stock = BuiltInContainerMaterializer if kind in (dict, list) else BuiltInMaterializer
        # ZenML reads the file in the locale's encoding.
        target.write(DEFAULT_FILENAME, data if data.isascii() else json.dumps(orjson.loads(data)).encode())
        return Modules.name_of(stock), f"builtins:{kind.__name__}", True
    if tag == "foreign":
        [reference] = foreign_references(data)
        if all(reference[name].startswith(_LOADABLE_ANYWHERE) for name in ("materializer", "type")):
            copy_files(reference, source, target)
            return reference["materializer"], reference["type"], False
    materializer.write(data, source, target, origin)
    # ZenML imports the data type before it calls the materializer, and could not find a script's class.
    return Modules.name_of(materializer.KitaruMaterializer), "builtins:object", True
