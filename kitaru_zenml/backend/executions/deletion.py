"""Removes an execution from ZenML and from its artifact store.

ZenML deletes only the artifacts that no step links to, so the run must go first. What it leaves is written
down before that, and so can be found by whoever takes up a deletion that was cut short.
"""

from __future__ import annotations

import posixpath
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

import orjson
from zenml.artifact_stores import BaseArtifactStore
from zenml.enums import ArtifactSaveType, ArtifactType
from zenml.exceptions import EntityExistsError
from zenml.models import ArtifactVersionRequest, ArtifactVersionResponse
from zenml.utils.pagination_utils import depaginate

from kitaru_zenml.backend.connection import calling_zenml, client
from kitaru_zenml.backend.executions import metadata_rows
from kitaru_zenml.backend.executions.runs import MARK, STATUSES, Run, in_utc, one_of, one_of_each
from kitaru_zenml.backend.steps import artifacts
from kitaru_zenml.backend.stores import storage
from kitaru_zenml.backend.stores.storage import StoreFiles
from kitaru_zenml.engine.journal import Files
from kitaru_zenml.engine.status import ExecutionStatus as Status
from kitaru_zenml.errors import KitaruBackendError

# An artifact with one version for each deletion that is under way.
_PENDING = "kitaru::deletion"
_REMAINS = "remains.json"
_PAGE = 1000


@dataclass(frozen=True)
class Remains:
    """What is left of an execution once its run is gone."""

    exec_id: str
    flow_name: str
    status: str
    ended_at: str | None
    store: str
    snapshot: str | None
    journal: str
    artifacts: str
    # What its ordinary ZenML steps wrote: the places of their artifacts, by id, and of their logs.
    outputs: dict[str, str]
    logs: list[str]
    metadata: list[str]

    @property
    def _store(self) -> BaseArtifactStore:
        return storage.artifact_store(UUID(self.store))

    def clear(self, spared: Collection[str]) -> None:
        """Remove it all, but for the artifacts in use and those `spared`. It can be done twice."""
        with calling_zenml(f"remove what is left of execution {self.exec_id}"):
            # On an object store these are the claims of ownership.
            _delete_versions(version.id for version in _versions(uri=f"startswith:{self.journal}/"))
            self._remove(self.journal)
            self._clear_results()
            self._clear_outputs([one for one in self.outputs if one not in spared])
            for uri in self.logs:
                self._remove(uri)
            self._clear_snapshot()
            metadata_rows.blank(self.metadata)
            _delete_versions(version.id for version in _pending(self.exec_id))
            _folder(self._store, self.exec_id).remove("")

    def _clear_results(self) -> None:
        inside = f"startswith:{self.artifacts}/"
        _delete_unused([str(version.id) for version in _versions(uri=inside)])
        # By what the folder holds, since a worker may have died before it told ZenML of some files.
        if kept := {posixpath.basename(version.uri) for version in _versions(uri=inside)}:
            for name in set(StoreFiles(self._store, self.artifacts).list("")) - kept:
                self._remove(f"{self.artifacts}/{name}")
        else:
            self._remove(self.artifacts)

    def _clear_outputs(self, ids: list[str]) -> None:
        _delete_unused(ids)
        kept = {str(version.id) for some in one_of_each(ids) for version in _versions(id=some)}
        for artifact_id in set(ids) - kept:
            self._remove(self.outputs[artifact_id])

    def _clear_snapshot(self) -> None:
        """Deleting a snapshot deletes its runs. One that somebody has named or deployed is theirs."""
        zen = client()
        if self.snapshot and not zen.list_pipeline_runs(snapshot_id=self.snapshot, size=1).items:
            with suppress(KeyError):
                snapshot = zen.zen_store.get_snapshot(UUID(self.snapshot), hydrate=False)
                if not (snapshot.name or snapshot.deployment):
                    zen.zen_store.delete_snapshot(snapshot.id)

    def _remove(self, uri: str) -> None:
        with suppress(FileNotFoundError):  # another deletion came first
            StoreFiles(self._store, uri).remove("")


def describe(run: Run) -> Remains:
    folder, store = artifacts.folder_of(run), run.store.id
    with calling_zenml(f"list the steps of execution {run.id}") as zen:
        steps = depaginate(zen.list_run_steps, pipeline_run_id=run.id, sort_by="asc:created", size=_PAGE)
        made = (version for step in steps for versions in step.outputs.values() for version in versions)
        outputs = {
            str(version.id): version.uri
            for version in made
            # Files that a step only registered were there before it.
            if version.save_type in (ArtifactSaveType.STEP_OUTPUT, ArtifactSaveType.MANUAL)
            if version.artifact_store_id == store and not version.uri.startswith(f"{folder}/")
        }
        logs = [*(run.model.log_collection or ()), *(log for s in steps for log in s.log_collection or ())]
        ended_at = in_utc(run.model.end_time)
        return Remains(
            exec_id=run.id,
            flow_name=run.flow_name,
            status=run.published_status.value,
            ended_at=ended_at.isoformat() if ended_at else None,
            store=str(store),
            snapshot=str(run.model.snapshot.id) if run.model.snapshot else None,
            journal=run.journal.files.uri,
            artifacts=folder,
            outputs=outputs,
            logs=[log.uri for log in logs if log.uri and log.artifact_store_id == store],
            metadata=metadata_rows.of_run(run.model.id),
        )


def delete_run(run: Run) -> Remains:
    """Until its last request the execution is whole, and after it there is none."""
    remains, folder = describe(run), _folder(run.store, run.id)
    with calling_zenml(f"delete execution {run.id}") as zen:
        folder.write(_REMAINS, orjson.dumps(asdict(remains)))
        with suppress(EntityExistsError):
            zen.zen_store.create_artifact_version(
                ArtifactVersionRequest(
                    project=run.project,
                    artifact_name=_PENDING,
                    version=run.id,
                    type=ArtifactType.BASE,
                    artifact_store_id=run.store.id,
                    uri=folder.uri,
                    materializer=artifacts.source_of("zenml.materializers:BuiltInMaterializer"),
                    data_type=artifacts.source_of("builtins:str"),
                    save_type=ArtifactSaveType.MANUAL,
                )
            )
        zen.zen_store.delete_run(run.model.id)
    return remains


def cut_short(prefix: str = "") -> list[Remains]:
    """The deletions that got as far as the run, and that can be finished from this machine."""
    found = []
    with calling_zenml("look for unfinished deletions") as zen:
        for version in _pending(prefix):
            if version.artifact_store_id and not zen.list_pipeline_runs(id=version.version, size=1).items:
                with suppress(KitaruBackendError), calling_zenml("reach the store of a deletion"):
                    folder = _folder(storage.artifact_store(version.artifact_store_id), version.version)
                    found.append(Remains(**orjson.loads(folder.read(_REMAINS))))
    return found


def ended_before(moment: datetime, flow: str | None, statuses: Iterable[Status]) -> list[Run]:
    """Newest first. ZenML compares whole seconds, so some may have ended just after."""
    return _runs(flow, statuses, end_time=f"lt:{moment + timedelta(seconds=1):%Y-%m-%d %H:%M:%S}")


def replays_that_may_go_on(flow: str) -> list[Run]:
    return [run for run in _runs(flow, (Status.RUNNING, Status.PAUSED, Status.FAILED)) if original_of(run)]


def original_of(run: Run) -> str | None:
    """The id of the execution that this one replays. ZenML forgets it when that is deleted."""
    original = run.model.original_run
    return str(original.id) if original else run.model.config.extra["kitaru"].get("original")


def host_of(run: Run) -> str:
    return str(run.model.config.extra["kitaru"]["host"])


def _runs(flow: str | None, statuses: Iterable[Status], **filters: Any) -> list[Run]:
    with calling_zenml("list executions") as zen:
        found = depaginate(
            zen.list_pipeline_runs,
            name=f"contains:{MARK}",
            pipeline_name=f"equals:{flow}" if flow else None,
            status=one_of(theirs for status in statuses for theirs in STATUSES[status]),
            sort_by="desc:created",
            size=_PAGE,
            hydrate=True,
            **filters,
        )
    return [Run(model) for model in found if "kitaru" in model.config.extra]


def _folder(store: BaseArtifactStore, exec_id: str) -> Files:
    return storage.folder(store, f"deletions/{exec_id}")


def _pending(prefix: str) -> list[ArtifactVersionResponse]:
    return _versions(artifact=f"equals:{_PENDING}", version=f"startswith:{prefix}" if prefix else None)


def _versions(**filters: Any) -> list[ArtifactVersionResponse]:
    return depaginate(client().list_artifact_versions, sort_by="asc:created", size=_PAGE, **filters)


def _delete_unused(ids: list[str]) -> None:
    for some in one_of_each(ids):
        # ZenML calls an artifact unused although a model has it.
        links = depaginate(client().list_model_version_artifact_links, artifact_version_id=some)
        in_models = {link.artifact_version.id for link in links}
        _delete_versions({version.id for version in _versions(id=some, only_unused=True)} - in_models)


def _delete_versions(ids: Iterable[UUID]) -> None:
    for version_id in ids:
        with suppress(KeyError):  # another deletion came first
            client().zen_store.delete_artifact_version(version_id)
