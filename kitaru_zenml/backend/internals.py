"""Every use of a ZenML name that is not public. A new ZenML version is checked against this file."""

from __future__ import annotations

import ast
import functools
import inspect
import logging
import os
import shutil
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from zenml.client import Client
from zenml.config.source import Source, SourceType
from zenml.config.step_configurations import Step
from zenml.execution.pipeline.dynamic.compilation import compile_dynamic_step_invocation
from zenml.execution.pipeline.dynamic.outputs import OutputArtifact
from zenml.execution.pipeline.dynamic.run_context import DynamicPipelineRunContext
from zenml.execution.pipeline.dynamic.utils import expand_mapped_inputs, load_step_run_outputs
from zenml.execution.step.utils import launch_step
from zenml.integrations.registry import integration_registry
from zenml.logger import ZenMLLoggingHandler, init_logging
from zenml.models import PipelineRunResponse, PipelineSnapshotResponse, StackResponse
from zenml.pipelines.dynamic.pipeline_definition import DynamicPipeline
from zenml.steps import BaseStep
from zenml.utils import source_utils, yaml_utils

__all__ = ["OutputArtifact", "expand_mapped_inputs", "launch_step", "load_step_run_outputs"]

# What ZenML calls when it starts or resumes one of our runs itself.
_ENTRYPOINT = Source(
    module="kitaru_zenml.runtime.entrypoints", attribute="from_zenml", type=SourceType.UNKNOWN
)

_stack: ContextVar[StackResponse | None] = ContextVar("kitaru_stack", default=None)
_rooting = threading.Lock()


def _no_parameters() -> None:
    """A flow's arguments are in its journal, since ZenML would expand `${NAME}` in parameters."""


class FlowPipeline(DynamicPipeline):
    """A flow as ZenML sees it: the flow's name and source, and our worker as what runs."""

    def __init__(self, *, name: str, source: str = "", **options: Any) -> None:
        super().__init__(name=name, entrypoint=_no_parameters, **options)
        self._source = source

    @property
    def source_code(self) -> str:
        return self._source

    def resolve(self) -> Source:
        return _ENTRYPOINT

    def snapshot(self, run_name: str) -> PipelineSnapshotResponse:
        self.prepare()
        return self._create_snapshot(run_name=run_name)


@functools.cache
def adapt() -> None:
    """Make ZenML safe for several flows in a process, and several processes in a project."""
    # ZenML has one active stack a process, and changes it by rewriting the user's configuration.
    saved = inspect.getattr_static(Client, "active_stack_model")
    Client.active_stack_model = property(lambda client: _stack.get() or saved.fget(client))  # type: ignore[method-assign,assignment]
    # Every client rewrites the configuration files in place, where another may read them half written.
    yaml_utils.write_yaml = _atomic_for_configuration(yaml_utils.write_yaml)
    # A second thread would find the registry marked as filled while the first is still filling it.
    integration_registry._initialize = _one_at_a_time(integration_registry._initialize)  # type: ignore[method-assign]
    # ZenML parses source for each step, which some Python releases cannot do on two threads at once.
    ast.parse = _one_at_a_time(ast.parse)
    # Where `__main__` has no file, as in a notebook, ZenML would refuse to load even its own components.
    beside_main = source_utils.get_implicit_source_root
    source_utils.get_implicit_source_root = lambda: beside_main() if _main_file() else str(Path.cwd())


def _one_at_a_time(function: Callable[..., Any]) -> Callable[..., Any]:
    lock = threading.RLock()

    @functools.wraps(function)
    def locked(*args: Any, **kwargs: Any) -> Any:
        with lock:
            return function(*args, **kwargs)

    return locked


def _main_file() -> str | None:
    return getattr(sys.modules["__main__"], "__file__", None)


def _atomic_for_configuration(write: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(write)
    def write_yaml(file_path: str, contents: Any, sort_keys: bool = True) -> None:
        target = Path(os.path.realpath(file_path))
        if target.name != "config.yaml" or not target.parent.is_dir():
            return write(file_path, contents, sort_keys)
        draft = target.with_name(f".config.{os.getpid()}.{threading.get_ident()}")
        draft.touch()
        if target.exists():
            shutil.copymode(target, draft)
        write(str(draft), contents, sort_keys)
        draft.replace(target)
        return None

    return write_yaml


@contextmanager
def on_stack(stack: StackResponse) -> Iterator[None]:
    """Make a stack the active one in this context alone."""
    token = _stack.set(stack)
    try:
        yield
    finally:
        _stack.reset(token)


def ensure_source_root(folder: str, *, replace: bool = False) -> None:
    """ZenML names code relative to a root. It finds none in a notebook, and a wrong one under a tool."""
    if replace:
        source_utils.set_custom_source_root(str(Client.find_repository() or folder))
    elif not (source_utils._CUSTOM_SOURCE_ROOT or Client.find_repository()):
        main = _main_file()
        if not (main and Path(folder).is_relative_to(Path(main).resolve().parent)):
            source_utils.set_custom_source_root(folder)


def project_root(folder: str) -> str:
    """The root of the project that holds this folder, or else the folder itself."""
    holders = (Path(folder), *Path(folder).parents)
    return str(next(filter(Client.is_repository_directory, holders), folder))


@contextmanager
def rooted_at(folder: str) -> Iterator[None]:
    """Have ZenML build from, and upload, this folder."""
    with _rooting:
        before = source_utils._CUSTOM_SOURCE_ROOT
        source_utils.set_custom_source_root(folder)
        try:
            yield
        finally:
            source_utils.set_custom_source_root(before)


def as_pipeline_body(run: PipelineRunResponse, runner: Any) -> DynamicPipelineRunContext:
    """The context in which a ZenML step hands its call to `runner`."""
    pipeline = FlowPipeline(name=run.config.name)
    pipeline._configuration = run.config
    assert run.snapshot
    return DynamicPipelineRunContext(pipeline=pipeline, snapshot=run.snapshot, run=run, runner=runner)


def compile_step(step: BaseStep, name: str, inputs: dict[str, Any], upstream: set[str]) -> Step:
    context = DynamicPipelineRunContext.get()
    assert context
    # ZenML keeps a step's logs through the handlers that importing this package took away.
    if not any(isinstance(handler, ZenMLLoggingHandler) for handler in logging.root.handlers):
        init_logging()
    return compile_dynamic_step_invocation(
        snapshot=context.snapshot,
        pipeline=context.pipeline,
        step=step.copy(),
        invocation_id=name,
        inputs=inputs,
        upstream_steps=upstream,
        pipeline_docker_settings=context.run.config.docker_settings,
    )


def take_over_from_runner() -> PipelineRunResponse:
    """Inside ZenML's runner: stop it from publishing a status, and give its run.

    It would call a run failed after a divergence, or after another worker had taken the run over.
    """
    context = DynamicPipelineRunContext.get()
    assert context
    runner = context.runner

    def only_read_status(*args: Any, **kwargs: Any) -> None:
        runner._run = Client().zen_store.get_run(runner.run.id)  # which decides the job's exit status

    runner._publish_run_status = only_read_status  # type: ignore[method-assign]
    return context.run
