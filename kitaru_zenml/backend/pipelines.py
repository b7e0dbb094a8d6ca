"""Compiles a flow into a dynamic pipeline, and creates its run."""

from __future__ import annotations

import hashlib
import socket
import uuid
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, cast
from uuid import UUID

from zenml.enums import ExecutionStatus, StackComponentType
from zenml.exceptions import EntityExistsError
from zenml.models import PipelineRunRequest, StackResponse
from zenml.utils.time_utils import utc_now

from kitaru_zenml.backend import internals, runs, secrets, storage
from kitaru_zenml.backend.connection import calling_zenml
from kitaru_zenml.backend.runs import Run
from kitaru_zenml.errors import KitaruError


@dataclass(frozen=True)
class RunPlan:
    """What is needed to create a run."""

    flow_name: str
    source: str
    source_root: str
    idempotency_key: str | None = None
    replay_of: str | None = None
    secrets: tuple[str, ...] = ()


class Draft:
    """An execution that has a place for its journal and no run yet. The journal comes first."""

    def __init__(self, plan: RunPlan, stack: StackResponse) -> None:
        self._plan = plan
        self._stack = stack
        self._journal_id = uuid.uuid4().hex
        key = plan.idempotency_key
        unique = self._journal_id if key is None else hashlib.sha256(ascii(key).encode()).hexdigest()[:32]
        # Run names are unique in a project, which is what makes a start idempotent.
        self._run_name = f"{plan.flow_name}{runs.MARK}{unique}"
        self.store = storage.artifact_store(stack.components[StackComponentType.ARTIFACT_STORE][0].id)
        with calling_zenml("find the project") as zen:
            self.journal = storage.journal(self.store, self._journal_id, zen.active_project.id)

    def existing(self) -> Run | None:
        return None if self._plan.idempotency_key is None else runs.named(self._run_name)

    def discard(self) -> None:
        """Remove the journal, unless a run came to be although its creation seemed to fail."""
        with suppress(KitaruError, OSError):
            run = runs.named(self._run_name)
            if run is None or run.journal.files.uri != self.journal.files.uri:
                self.journal.files.remove("")

    def create(self, arguments: dict[str, Any]) -> Run | None:
        """Create the run, or give None if another start with the same key came first."""
        plan = self._plan
        location = {"journal": self._journal_id, "store": str(self.store.id), "host": socket.gethostname()}
        with calling_zenml(f"start {plan.flow_name}") as zen, internals.on_stack(self._stack):
            internals.ensure_source_root(plan.source_root)
            pipeline = internals.FlowPipeline(
                name=plan.flow_name, source=plan.source, enable_cache=False, extra={"kitaru": location}
            )
            if plan.secrets:
                ids = [secrets.find(name).id for name in plan.secrets]  # by name, ZenML takes a partial match
                pipeline = cast(internals.FlowPipeline, pipeline.with_options(secrets=ids))
            snapshot = pipeline.snapshot(self._run_name)
            request = PipelineRunRequest(
                name=self._run_name,
                project=snapshot.project_id,
                snapshot=snapshot.id,
                start_time=utc_now(),
                # ZenML's step launcher finds the run by this.
                orchestrator_run_id=self._journal_id,
                status=ExecutionStatus.INITIALIZING,
                original_run_id=UUID(plan.replay_of) if plan.replay_of else None,
            )
            try:
                model, _ = zen.zen_store.get_or_create_run(request)
            except EntityExistsError:
                return None
        run = Run(model)
        if arguments:
            run.annotate({"arguments": arguments})
        return run
