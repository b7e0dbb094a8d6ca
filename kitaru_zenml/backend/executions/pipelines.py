"""Compiles a flow into a dynamic pipeline, and creates its run."""

from __future__ import annotations

import hashlib
import socket
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from zenml.enums import ExecutionStatus, StackComponentType
from zenml.exceptions import EntityExistsError
from zenml.models import (
    CodeReferenceRequest,
    PipelineRunRequest,
    PipelineSnapshotBase,
    PipelineSnapshotRequest,
    PipelineSnapshotResponse,
)
from zenml.utils.time_utils import utc_now

from kitaru_zenml.backend import build_internals, internals, secrets, stacks
from kitaru_zenml.backend.builds import images
from kitaru_zenml.backend.connection import calling_zenml, client
from kitaru_zenml.backend.executions import job_settings, jobs, runs
from kitaru_zenml.backend.executions.runs import Run
from kitaru_zenml.backend.stacks import Stack
from kitaru_zenml.backend.stores import storage
from kitaru_zenml.errors import KitaruError


@dataclass(frozen=True)
class Blueprint:
    """What a flow is compiled from."""

    source: str
    # The folder that ZenML names code relative to, and uploads for a job.
    code_root: str
    # The fields of `ImageSettings` that were given.
    image: dict[str, Any]
    # ZenML's own settings, such as resources.
    settings: dict[str, Any]


class Draft:
    """An execution that has a place for its journal and no run yet. The journal comes first."""

    def __init__(self, flow_name: str, stack: Stack, idempotency_key: str | None = None) -> None:
        self._flow_name = flow_name
        self._stack = stack
        self._journal_id = uuid.uuid4().hex
        self._key = key = idempotency_key
        unique = self._journal_id if key is None else hashlib.sha256(ascii(key).encode()).hexdigest()[:32]
        # Run names are unique in a project, which is what makes a start idempotent.
        self._run_name = f"{flow_name}{runs.MARK}{unique}"
        self.store = storage.artifact_store(stack.components[StackComponentType.ARTIFACT_STORE][0].id)
        with calling_zenml("find the project") as zen:
            self.journal = storage.journal(self.store, self._journal_id, zen.active_project.id)
        location = {"journal": self._journal_id, "store": str(self.store.id), "host": socket.gethostname()}
        self._extra = {"kitaru": location}

    def existing(self) -> Run | None:
        return None if self._key is None else runs.named(self._run_name)

    def discard(self) -> None:
        """Remove the journal, unless a run came to be although its creation seemed to fail."""
        with suppress(KitaruError, OSError):
            run = runs.named(self._run_name)
            if run is None or run.journal.files.uri != self.journal.files.uri:
                self.journal.files.remove("")

    def compile(self, blueprint: Blueprint, say: Callable[[str], None]) -> Run | None:
        """Create the run, or give None if another start with the same key came first."""
        pipeline = internals.FlowPipeline(
            name=self._flow_name, source=blueprint.source, enable_cache=False, extra=self._extra
        )
        # By name, ZenML would take a partial match.
        ids = [secrets.find(name).id for name in blueprint.image.get("secret_environment_from", ())]

        def snapshot_with(settings: dict[str, Any]) -> PipelineSnapshotResponse:
            chosen = pipeline.with_options(secrets=ids, settings=settings) if ids or settings else pipeline
            return cast(internals.FlowPipeline, chosen).snapshot(self._run_name)

        def snapshot() -> PipelineSnapshotResponse:
            if stacks.is_local(self._stack):
                internals.ensure_source_root(blueprint.code_root)
                return snapshot_with(images.without_building(blueprint.image, blueprint.settings))
            settings = job_settings.for_flow(jobs.runnable(self._stack).orchestrator, blueprint.settings)
            with (
                build_internals.rooted_at(blueprint.code_root),
                images.building(blueprint.image, settings, blueprint.code_root, say) as docker,
            ):
                return snapshot_with(settings | {"docker": docker})

        return self._create(snapshot)

    def copy(self, original: Run, code_root: str) -> Run | None:
        """Create the run of a replay. It has the original's image, and today's code if that is here."""

        def snapshot() -> PipelineSnapshotResponse:
            old = original.model.snapshot
            assert old
            fields = {name: getattr(old, name) for name in PipelineSnapshotBase.model_fields}
            fields["run_name_template"] = self._run_name
            # ZenML forgets a run's original when that is deleted.
            extra = {"kitaru": self._extra["kitaru"] | {"original": original.id}}
            fields["pipeline_configuration"] = old.pipeline_configuration.model_copy(update={"extra": extra})
            fields["code_path"] = old.code_path
            if old.code_path and Path(code_root).is_dir():
                fields["code_path"] = build_internals.upload_code(code_root)
            if code := old.code_reference:
                fields["code_reference"] = CodeReferenceRequest(
                    commit=code.commit,
                    subdirectory=code.subdirectory,
                    code_repository=code.code_repository.id,
                )
            request = PipelineSnapshotRequest(
                project=old.project_id,
                stack=self._stack.id,
                pipeline=old.pipeline.id,
                build=old.build.id if old.build else None,
                source_code=old.source_code,
                **fields,
            )
            return client().zen_store.create_snapshot(request)

        return self._create(snapshot, original.model.id)

    def _create(
        self, snapshot: Callable[[], PipelineSnapshotResponse], original: uuid.UUID | None = None
    ) -> Run | None:
        with calling_zenml(f"start {self._flow_name}") as zen, internals.on_stack(self._stack):
            made = snapshot()
            request = PipelineRunRequest(
                name=self._run_name,
                project=made.project_id,
                snapshot=made.id,
                start_time=utc_now(),
                # ZenML's launcher finds the run by this, and a job could set it only on a run that is new.
                orchestrator_run_id=self._journal_id,
                status=ExecutionStatus.INITIALIZING,
                original_run_id=original,
            )
            try:
                return Run(zen.zen_store.get_or_create_run(request)[0])
            except EntityExistsError:
                return None
