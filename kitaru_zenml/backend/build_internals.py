"""The names that ZenML does not make public, for building an image and uploading code."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any, Protocol

from zenml.config import DockerSettings
from zenml.image_builders import BuildContext
from zenml.utils import code_utils, source_utils
from zenml.utils.pipeline_docker_image_builder import PipelineDockerImageBuilder

from kitaru_zenml.backend.builds import project_files

_build: ContextVar[Build | None] = ContextVar("kitaru_build", default=None)
_shipping = ContextVar("kitaru_shipping", default=False)
_rooting = threading.Lock()


@contextmanager
def rooted_at(folder: str) -> Iterator[None]:
    """Have ZenML build from, and upload, the part of this folder that may leave the machine."""
    with _rooting:
        _adapt_archives()
        token = _shipping.set(True)
        before = source_utils._CUSTOM_SOURCE_ROOT
        source_utils.set_custom_source_root(folder)
        try:
            yield
        finally:
            source_utils.set_custom_source_root(before)
            _shipping.reset(token)


def upload_code(folder: str) -> str:
    with rooted_at(folder):
        return code_utils.upload_code_if_necessary(code_utils.CodeArchive(folder))


# Its name, its text, and options for the installer.
RequirementsFile = tuple[str, str, list[str]]


class Build(Protocol):
    """What we add to an image build. Docker settings can neither carry a wheel nor change a requirement."""

    # For the build context: the path of each, by its name there.
    files: dict[str, str]

    def requirements(
        self, settings: DockerSettings, gather: Callable[[DockerSettings], list[RequirementsFile]]
    ) -> list[RequirementsFile]: ...

    def dockerfile(self, text: str) -> str: ...

    def running(self) -> AbstractContextManager[None]: ...


@contextmanager
def building_with(build: Build) -> Iterator[None]:
    """For use inside `rooted_at`."""
    _adapt_builder()
    token = _build.set(build)
    try:
        yield
    finally:
        _build.reset(token)


@functools.cache
def _adapt_archives() -> None:
    """ZenML's archives take `.env` files and environments, and split git's file names at spaces."""
    of_code, of_context = code_utils.CodeArchive.get_files, BuildContext.get_files

    def code_files(self: code_utils.CodeArchive) -> dict[str, str]:
        return project_files.for_upload(self._root) if _shipping.get() and self._root else of_code(self)

    def context_files(self: BuildContext) -> dict[str, str]:
        files = of_context(self)
        if _shipping.get() and self._root:
            files = project_files.for_context(self._root, files)
        build = _build.get()
        # The context of a user's own Dockerfile has that one extra file, and no use for ours.
        return files | build.files if build and len(self.get_extra_files()) > 1 else files

    code_utils.CodeArchive.get_files = code_files  # type: ignore[method-assign]
    BuildContext.get_files = context_files  # type: ignore[method-assign]


@functools.cache
def _adapt_builder() -> None:
    builder: Any = PipelineDockerImageBuilder
    gather, generate = builder.gather_requirements_files, builder._generate_zenml_pipeline_dockerfile
    run = builder.build_docker_image

    def requirements(docker_settings: DockerSettings, *args: Any, **kwargs: Any) -> Any:
        if build := _build.get():
            return build.requirements(docker_settings, lambda settings: gather(settings, *args, **kwargs))
        return gather(docker_settings, *args, **kwargs)

    def dockerfile(*args: Any, **kwargs: Any) -> Any:
        build, text = _build.get(), generate(*args, **kwargs)
        return build.dockerfile(text) if build else text

    def build_image(*args: Any, **kwargs: Any) -> Any:
        build = _build.get()
        with build.running() if build else nullcontext():
            return run(*args, **kwargs)

    builder.gather_requirements_files = staticmethod(requirements)
    builder._generate_zenml_pipeline_dockerfile = staticmethod(dockerfile)
    builder.build_docker_image = build_image
