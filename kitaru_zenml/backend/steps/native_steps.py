"""Ordinary ZenML steps in a flow. ZenML's launcher runs them; identity, retries and replay are ours."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn
from uuid import UUID

from zenml.models import ArtifactVersionResponse
from zenml.steps import BaseStep

from kitaru_zenml.backend import internals
from kitaru_zenml.backend.connection import calling_zenml
from kitaru_zenml.backend.executions.runs import Run
from kitaru_zenml.backend.internals import OutputArtifact
from kitaru_zenml.backend.steps import launcher
from kitaru_zenml.engine import futures, scopes
from kitaru_zenml.engine.calls import Call, Policy
from kitaru_zenml.engine.definitions import define
from kitaru_zenml.errors import KitaruContextError


class StepFuture(futures.Future[Any]):
    """Has the methods of ZenML's own futures."""

    def wait(self) -> None:
        self.result()

    def load(self) -> Any:
        return load_artifacts(self.result())


class StepFutures(futures.Futures[Any]):
    """What `step.map` gives."""

    def wait(self) -> None:
        self.result()

    def load(self) -> list[Any]:
        return [load_artifacts(outputs) for outputs in self.result()]


class _Runner:
    """Stands where ZenML's steps expect the runner of a dynamic pipeline."""

    def __init__(self, using: launcher.Launcher) -> None:
        self._launcher = using

    def launch_step(
        self,
        step: BaseStep,
        id: str | None,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        after: Any = None,
        start_after: Any = None,
        concurrent: bool = False,
    ) -> Any:
        scope = scopes.required(f"Step {step.name}")
        execution = scope.execution
        execution.resolve = load_artifacts
        _await([after, start_after])
        inputs = _await(_named(step, args, kwargs))
        known_by = _walk({**step.configuration.parameters, **inputs}, _identity)
        definition = execution.define(define(step.entrypoint))
        entry = execution.claim(
            scope, "step", id or step.name, execution.arguments(known_by), definition=definition
        )
        retry = step.configuration.retry
        call = Call(scope, entry, Policy(retry.max_retries, retry.delay) if retry else Policy())

        def outputs() -> Any:
            stored = call.result()
            with calling_zenml(f"read the outputs of {entry.name}") as zen:
                found = tuple(
                    OutputArtifact(
                        output_name=name,
                        step_name=entry.name,
                        **zen.zen_store.get_artifact_version(UUID(artifact)).model_dump(),
                    )
                    for name, artifact in stored
                )
            return found[0] if len(found) == 1 else found or None

        if concurrent:
            return futures.submit(call, lambda: self._launch(step, call, inputs), StepFuture(outputs))
        call.settle(lambda: self._launch(step, call, inputs))
        return outputs()

    def map(
        self, step: BaseStep, args: tuple[Any, ...], kwargs: dict[str, Any], product: bool, **order: Any
    ) -> StepFutures:
        each = internals.expand_mapped_inputs(_await(_named(step, args, kwargs)), product=product)
        return StepFutures(
            self.launch_step(step, None, (), inputs, concurrent=True, **order) for inputs in each
        )

    def wait(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise KitaruContextError("In a flow, use kitaru.wait() in place of zenml.wait().")

    def submit_child_pipeline(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise KitaruContextError("In a flow, call a dynamic pipeline with `.embed()`, or make it a flow.")

    def _launch(self, step: BaseStep, call: Call, inputs: dict[str, Any]) -> list[list[str]]:
        """Run the step, and give the names and ids of its artifacts, which is all that the journal keeps."""
        outputs = internals.load_step_run_outputs(self._launcher.launch(step, call, inputs)) or ()
        listed = outputs if isinstance(outputs, tuple) else (outputs,)
        return [[output.output_name, str(output.id)] for output in listed]


@contextmanager
def allowed(run: Run, publish_earlier_calls: Callable[[], None]) -> Iterator[None]:
    using = launcher.Launcher(run, publish_earlier_calls)
    token = launcher.active.set(using)
    try:
        with internals.on_stack(run.stack), internals.as_pipeline_body(run.model, _Runner(using)):
            yield
    finally:
        launcher.active.reset(token)


def load_artifacts(value: Any) -> Any:
    """Put its value in the place of each step output."""

    def load(item: Any) -> Any:
        if not isinstance(item, ArtifactVersionResponse):
            return item
        index = getattr(item, "chunk_index", None)
        return item.load() if index is None else item.load()[index]

    return _walk(_await(value), load)


def _named(step: BaseStep, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    return inspect.signature(step.entrypoint).bind_partial(*args, **kwargs).arguments


def _identity(value: Any) -> Any:
    if isinstance(value, ArtifactVersionResponse):
        return {"artifact": str(value.id), "chunk": getattr(value, "chunk_index", None)}
    return value


def _await(value: Any) -> Any:
    return _walk(
        value, lambda item: item.result() if isinstance(item, futures.Future | futures.Futures) else item
    )


def _walk(value: Any, change: Callable[[Any], Any], depth: int = 3) -> Any:
    """Change the items of plain containers. A container in which nothing changed stays the same object."""
    if depth == 0 or type(value) not in (dict, list, tuple):
        return change(value)
    old = list(value.values() if isinstance(value, dict) else value)
    new = [_walk(item, change, depth - 1) for item in old]
    if all(before is after for before, after in zip(old, new, strict=True)):
        return value
    return dict(zip(value, new, strict=True)) if isinstance(value, dict) else type(value)(new)
