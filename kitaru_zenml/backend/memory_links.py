"""Keeps memory from `zenml artifact prune`, which spares only what a step links to."""

from __future__ import annotations

import functools
from contextlib import suppress
from uuid import UUID

import zenml
from zenml.config.pipeline_configurations import PipelineConfiguration
from zenml.config.step_configurations import ArtifactConfiguration, Step, StepConfiguration, StepSpec
from zenml.enums import ExecutionStatus
from zenml.exceptions import EntityExistsError
from zenml.models import (
    ArtifactVersionResponse,
    PipelineFilter,
    PipelineRequest,
    PipelineRunFilter,
    PipelineRunRequest,
    PipelineRunUpdate,
    PipelineSnapshotRequest,
    StepRunFilter,
    StepRunRequest,
    StepRunUpdate,
)
from zenml.utils.time_utils import utc_now

from kitaru_zenml.backend.connection import client
from kitaru_zenml.backend.steps.artifacts import source_of

# Of the pipeline and its one run. It lacks `runs.MARK`, so it is no execution.
_NAME = "kitaru-memory"


def link(version: ArtifactVersionResponse) -> bool:
    """Make a version the output of a step, unless it is one. False if a prune came first."""
    if version.producer_step_run_id:
        return True
    try:
        _add_step(version)
    except Exception:
        try:
            version = client().zen_store.get_artifact_version(version.id)
        except KeyError:
            return False
        if not version.producer_step_run_id:  # or else another process has linked it at the same moment
            _run.cache_clear()  # the run may have been deleted
            _add_step(version)
    return True


def _add_step(version: ArtifactVersionResponse) -> None:
    """A step for each version, since ZenML loads all of a step's outputs whenever it gains one."""
    store, run, outputs = client().zen_store, _run(version.project_id), {"value": [version.id]}
    name, now = f"write_{version.id.hex}", utc_now()
    config = StepConfiguration(name="write", outputs={"value": ArtifactConfiguration(materializer_source=())})
    spec = StepSpec(source=source_of("kitaru.memory:set"), invocation_id=name, upstream_steps=[])
    request = StepRunRequest(
        project=version.project_id,
        pipeline_run_id=run,
        name=name,
        start_time=now,
        end_time=now,
        status=ExecutionStatus.COMPLETED,
        outputs=outputs,
        dynamic_config=Step(spec=spec, config=config, step_config_overrides=config),
    )
    try:
        store.create_run_step(request)
    except EntityExistsError:
        # Its maker is between ZenML's commits of the step and of its output, or has died there.
        query = StepRunFilter(project=version.project_id, pipeline_run_id=run, name=f"equals:{name}")
        store.update_run_step(store.list_run_steps(query).items[0].id, StepRunUpdate(outputs=outputs))


@functools.cache
def _run(project: UUID) -> UUID:
    store = client().zen_store
    query = PipelineRunFilter(project=project, name=f"equals:{_NAME}")
    if not store.list_runs(query).items:
        with suppress(EntityExistsError):
            _create_run(project)
    [run] = store.list_runs(query).items
    # ZenML creates no run as completed, and one that stayed running would invite somebody to stop it.
    if run.status == ExecutionStatus.RUNNING:
        store.update_run(run.id, PipelineRunUpdate(status=ExecutionStatus.COMPLETED))
    return run.id


def _create_run(project: UUID) -> None:
    """By hand, since compiling a pipeline for a remote stack would build images."""
    store = client().zen_store
    with suppress(EntityExistsError):
        description = "Keeps Kitaru's memory from being pruned. Do not delete it."
        store.create_pipeline(PipelineRequest(project=project, name=_NAME, description=description))
    [pipeline] = store.list_pipelines(PipelineFilter(project=project, name=f"equals:{_NAME}")).items
    snapshot = store.create_snapshot(
        PipelineSnapshotRequest(
            project=project,
            pipeline=pipeline.id,
            stack=client().active_stack_model.id,
            run_name_template=_NAME,
            pipeline_configuration=PipelineConfiguration(name=_NAME),
            is_dynamic=True,
            client_version=zenml.__version__,
            server_version=zenml.__version__,
        )
    )
    store.get_or_create_run(
        PipelineRunRequest(
            project=project,
            name=_NAME,
            snapshot=snapshot.id,
            orchestrator_run_id=_NAME,
            start_time=utc_now(),
            status=ExecutionStatus.RUNNING,
        )
    )
