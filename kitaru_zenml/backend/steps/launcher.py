"""Runs a call through ZenML's own step launcher, which is what gives it a job of its own."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from zenml import get_step_context, step
from zenml.enums import ExecutionStatus, StepRuntime
from zenml.models import StepRunResponse
from zenml.orchestrators.publish_utils import publish_failed_step_run
from zenml.stack import Stack
from zenml.steps import BaseStep

from kitaru_zenml.backend import internals
from kitaru_zenml.backend.connection import client
from kitaru_zenml.backend.executions import job_settings
from kitaru_zenml.backend.executions.runs import Run
from kitaru_zenml.backend.internals import OutputArtifact
from kitaru_zenml.backend.steps import step_runs
from kitaru_zenml.engine.calls import Call

# The launcher of the worker that is running a flow in this context.
active: ContextVar[Launcher | None] = ContextVar("kitaru_launcher", default=None)


class Launcher:
    def __init__(self, run: Run, publish_earlier_calls: Callable[[], None]) -> None:
        self.run = run
        self._publish_earlier_calls = publish_earlier_calls

    @property
    def has_jobs(self) -> bool:
        return Stack.from_model(self.run.stack).orchestrator.can_run_isolated_steps

    def settings_for_job(self, settings: dict[str, Any]) -> dict[str, Any]:
        return job_settings.for_step(Stack.from_model(self.run.stack).orchestrator, settings, self.run.model)

    def launch(self, step: BaseStep, call: Call, inputs: dict[str, Any]) -> StepRunResponse:
        """Run the step as the call's next attempt, unless an earlier worker's launch of it succeeds."""
        model, entry = self.run.model, call.entry
        self._publish_earlier_calls()
        earlier = self.wait_for_earlier(call)
        if earlier and earlier[-1].status.is_successful:
            return earlier[-1]
        upstream = {call.execution.history.calls[key].name for key in entry.details.get("after", ())}
        given = (
            item for value in inputs.values() for item in (value if type(value) in (list, tuple) else [value])
        )
        upstream.update(item.step_name for item in given if isinstance(item, OutputArtifact))
        compiled = step_runs.as_version(
            internals.compile_step(step, entry.name, inputs, upstream), len(earlier)
        )
        assert model.snapshot and model.orchestrator_run_id
        return internals.launch_step(model.snapshot, compiled, model.orchestrator_run_id)

    def wait_for_earlier(self, call: Call) -> list[StepRunResponse]:
        """The call's step runs, once all have ended. A job outlives the worker that launched it."""
        earlier = step_runs.versions(self.run, call.entry.name)
        if not earlier or earlier[-1].status.is_finished:
            return earlier
        last, stack = earlier[-1], Stack.from_model(self.run.stack)
        config = last.config
        if operator := config.step_operator:
            chosen = stack.step_operators.get(operator) if isinstance(operator, str) else stack.step_operator
            if chosen:
                chosen.wait(last)
        elif self.has_jobs and (
            config.runtime == StepRuntime.ISOLATED or config.resource_settings.has_basic_resource_demands
        ):
            stack.orchestrator.wait_for_isolated_step(last)
        if client().zen_store.get_run_step(last.id).status in (
            ExecutionStatus.RUNNING,
            ExecutionStatus.PROVISIONING,
        ):
            publish_failed_step_run(last.id)
        return step_runs.versions(self.run, call.entry.name)


def isolated(
    function: Callable[..., None], name: str, settings: dict[str, Any], **parameters: Any
) -> BaseStep:
    """A step that calls `function` with these parameters, in a job."""
    made = step(function, name=name, runtime=StepRuntime.ISOLATED, settings=settings, enable_cache=False)  # type: ignore[call-overload]
    configured: BaseStep = made.with_options(parameters=parameters)
    return configured


def run_of_this_step() -> Run:
    client()
    return Run(get_step_context().pipeline_run)
