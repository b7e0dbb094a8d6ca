"""Has a remote orchestrator start a job for a run."""

from __future__ import annotations

import threading

from zenml.stack import Stack as LoadedStack
from zenml.utils.io_utils import is_remote

from kitaru_zenml.backend import internals
from kitaru_zenml.backend.connection import calling_zenml
from kitaru_zenml.backend.executions.runs import Run
from kitaru_zenml.backend.side_effects import keeping_logging
from kitaru_zenml.backend.stacks import Stack
from kitaru_zenml.errors import KitaruUsageError

# An orchestrator keeps the snapshot that it is submitting in an attribute.
_submitting = threading.Lock()


def runnable(stack: Stack) -> LoadedStack:
    """Load a stack, or say why it cannot run flows."""
    with calling_zenml(f"load stack {stack.name}") as zen, internals.on_stack(stack):
        try:
            with keeping_logging():
                loaded = LoadedStack.from_model(stack)
            orchestrator = loaded.orchestrator
            if not orchestrator.supports_dynamic_pipelines:
                raise ValueError(f"its {orchestrator.flavor} orchestrator does not run dynamic pipelines.")
            if orchestrator.config.is_remote and not is_remote(loaded.artifact_store.path):
                raise ValueError("its jobs could not reach the journal in its local artifact store.")
            if loaded.requires_remote_server and zen.zen_store.is_local_store():
                raise ValueError("its jobs need a ZenML server. Connect to one with `kitaru login URL`.")
            loaded.validate(fail_if_secrets_missing=True)
        except Exception as error:
            raise KitaruUsageError(f"Stack {stack.name} cannot run flows: {error}") from error
    return loaded


def submit(run: Run, *, first: bool) -> None:
    """The job gets the run's own stack, whichever is active here."""
    loaded = runnable(run.stack)
    with calling_zenml(f"submit a job for execution {run.id}"), internals.on_stack(run.stack), _submitting:
        snapshot = run.model.snapshot
        assert snapshot
        if first:
            loaded.submit_pipeline(snapshot=snapshot, placeholder_run=run.model)
        else:
            loaded.orchestrator.resume_run(snapshot=snapshot, run=run.model, stack=loaded, force_async=True)
