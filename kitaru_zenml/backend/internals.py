"""The names that ZenML does not make public. A new version is checked against this and `build_internals`."""

from __future__ import annotations

import ast
import functools
import inspect
import logging
import os
import shutil
import site
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from http import HTTPStatus
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from uuid import UUID

from urllib3 import Retry
from urllib3.exceptions import ConnectTimeoutError, ReadTimeoutError
from zenml.client import Client
from zenml.config.global_config import GlobalConfiguration
from zenml.config.source import Source, SourceType
from zenml.config.step_configurations import Step
from zenml.execution.pipeline.dynamic.compilation import compile_dynamic_step_invocation
from zenml.execution.pipeline.dynamic.outputs import OutputArtifact
from zenml.execution.pipeline.dynamic.run_context import DynamicPipelineRunContext
from zenml.execution.pipeline.dynamic.utils import expand_mapped_inputs, load_step_run_outputs
from zenml.execution.step.utils import launch_step
from zenml.integrations.registry import integration_registry
from zenml.logger import ZenMLLoggingHandler, init_logging
from zenml.materializers.materializer_registry import MaterializerRegistry
from zenml.models import PipelineRunResponse, PipelineSnapshotResponse, StackResponse
from zenml.pipelines.dynamic.pipeline_definition import DynamicPipeline
from zenml.stack import Stack
from zenml.steps import BaseStep
from zenml.utils import source_utils, yaml_utils
from zenml.zen_stores import rest_zen_store

__all__ = ["OutputArtifact", "expand_mapped_inputs", "launch_step", "load_step_run_outputs"]

# What ZenML calls when it starts or resumes one of our runs itself.
_ENTRYPOINT = Source(
    module="kitaru_zenml.runtime.workers.entrypoints", attribute="from_zenml", type=SourceType.UNKNOWN
)

_stack: ContextVar[StackResponse | None] = ContextVar("kitaru_stack", default=None)
_compiling = ContextVar("kitaru_compiling", default=False)
_wants_only_id = ContextVar("kitaru_wants_only_id", default=False)
_hurried = ContextVar("kitaru_hurried", default=False)

# With ZenML's back-off, six seconds.
HURRIED_RETRIES = 3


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
        token = _compiling.set(True)
        try:
            return self._create_snapshot(run_name=run_name)
        finally:
            _compiling.reset(token)


class _Retry(Retry):
    def is_exhausted(self) -> bool:
        # "Too many requests" is also how a healthy server says that it is still at work on this one.
        failed = [one for one in self.history if one.status != HTTPStatus.TOO_MANY_REQUESTS]
        timed_out = any(type(one.error) in (ConnectTimeoutError, ReadTimeoutError) for one in failed)
        return super().is_exhausted() or (_hurried.get() and (timed_out or len(failed) > HURRIED_RETRIES))


@contextmanager
def in_a_hurry(is_hurried: bool) -> Iterator[None]:
    """Have requests in this context give up on a server that is down. ZenML tries for up to eight minutes."""
    token = _hurried.set(is_hurried)
    try:
        yield
    finally:
        _hurried.reset(token)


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
    _activate_integrations_on_demand()
    # ZenML parses source for each step, which some Python releases cannot do on two threads at once.
    ast.parse = _one_at_a_time(ast.parse)
    rest_zen_store.Retry = _Retry  # type: ignore[attr-defined]
    # Where `__main__` has no file, as in a notebook, ZenML would refuse to load even its own components.
    beside_main = source_utils.get_implicit_source_root
    source_utils.get_implicit_source_root = lambda: beside_main() if _main_file() else str(Path.cwd())


def open_without_migrating() -> None:
    configuration = GlobalConfiguration()
    if not configuration.is_initialized:
        configuration._configure_store(configuration.store_configuration, skip_migrations=True)


def unlimit_connections(store: Any) -> None:
    """ZenML takes a second connection while it holds one, so threads would deadlock on SQLite's 15."""
    if store.url.startswith("sqlite:"):
        store.engine.pool._max_overflow = -1


def id_of_new(create: Callable[[Any], Any], request: Any) -> UUID:
    """Create a step or an artifact version. Reading it all back would take a database a fifth longer."""
    if "zenml.zen_stores.sql_zen_store" in sys.modules:
        _adapt_responses()
    token = _wants_only_id.set(True)
    try:
        made: UUID = create(request).id
    finally:
        _wants_only_id.reset(token)
    return made


@functools.cache
def _adapt_responses() -> None:
    from zenml.zen_stores.schemas import ArtifactVersionSchema, StepRunSchema

    # ZenML also asks a new step for its model, which a flow's steps never have.
    config = SimpleNamespace(model=None, substitutions={})

    def adapted(whole: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(whole)
        def to_model(row: Any, *args: Any, **kwargs: Any) -> Any:
            if _wants_only_id.get():
                return SimpleNamespace(id=row.id, config=config)
            return whole(row, *args, **kwargs)

        return to_model

    for schema in (ArtifactVersionSchema, StepRunSchema):
        schema.to_model = adapted(schema.to_model)  # type: ignore[method-assign]


@functools.cache
def keep_saved_configuration() -> None:
    """ZenML would save a server that the environment names, and reset the saved stack and project."""
    write = yaml_utils.write_yaml

    def write_yaml(file_path: str, contents: Any, sort_keys: bool = True) -> None:
        if not (Path(file_path).name == "config.yaml" and Path(file_path).exists()):
            write(file_path, contents, sort_keys)

    yaml_utils.write_yaml = write_yaml


@functools.cache
def never_the_default_operator(flavor: str) -> None:
    """A loaded stack takes its oldest step operator for the default, whichever was chosen."""

    def step_operator(stack: Stack) -> Any:
        return min(stack.step_operators.values(), key=lambda one: one.flavor == flavor, default=None)

    Stack.step_operator = property(step_operator)  # type: ignore[method-assign,assignment]


def _one_at_a_time(function: Callable[..., Any]) -> Callable[..., Any]:
    lock = threading.RLock()

    @functools.wraps(function)
    def locked(*args: Any, **kwargs: Any) -> Any:
        with lock:
            return function(*args, **kwargs)

    return locked


def _activate_integrations_on_demand() -> None:
    """To compile a pipeline ZenML imports pandas, torch and all else that it has a materializer for.

    A flow seldom needs one, and may need it in a process that resumes it and compiles nothing.
    """
    activate = _once_an_install(integration_registry.activate_integrations)
    look_up = MaterializerRegistry.__getitem__

    def materializer(self: MaterializerRegistry, key: type[Any]) -> Any:
        activate()
        return look_up(self, key)

    MaterializerRegistry.__getitem__ = materializer  # type: ignore[method-assign]
    integration_registry.activate_integrations = lambda: None if _compiling.get() else activate()  # type: ignore[method-assign]


def _once_an_install(function: Callable[[], None]) -> Callable[[], None]:
    """Call it again only if a package has been installed since, as happens in a notebook."""
    call = functools.lru_cache(maxsize=1)(lambda stamps: function())
    folders = [Path(folder) for folder in (*site.getsitepackages(), site.getusersitepackages())]
    return lambda: call(tuple(folder.stat().st_mtime_ns for folder in folders if folder.is_dir()))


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
