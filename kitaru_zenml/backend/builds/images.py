"""The image in which a remote stack runs a flow."""

from __future__ import annotations

import hashlib
import logging
import os
import re
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from zenml.config import DockerSettings

from kitaru_zenml.backend import build_internals
from kitaru_zenml.backend.build_internals import RequirementsFile
from kitaru_zenml.backend.builds import requirements, wheel
from kitaru_zenml.errors import KitaruBackendError, KitaruError, KitaruUsageError

# These mean the same to ZenML. `environment` and the secrets reach the flow when it runs, and no image.
_SAME = (
    "apt_packages",
    "build_context_root",
    "dockerfile",
    "image_tag",
    "replicate_local_python_environment",
    "requirements",
    "target_repository",
    "user",
)
_PACKAGE, _OURS, _BARRED = ".kitaru_package", ".kitaru_requirements", ".kitaru_constraints"
_FROZEN = ".zenml_local_requirements"
_WRITTEN_BY_USER = {
    ".zenml_user_requirements": "the image's requirements",
    ".zenml_pyproject_requirements": "the project's dependencies",
}
_WORD = re.compile(r"\w[\w.:/@+=~-]*")
_QUOTABLE = re.compile(r"[^'\r\n\0]*")


@contextmanager
def building(
    image: dict[str, Any], settings: dict[str, Any], code_root: str, say: Callable[[str], None]
) -> Iterator[DockerSettings]:
    """The Docker settings for the fields of an `ImageSettings`. ZenML builds inside this block."""
    fields = _fields(image, settings.get("docker", {}))
    if fields.get("skip_build"):
        yield DockerSettings(**fields)
        return
    with tempfile.TemporaryDirectory(prefix="kitaru-image-") as folder:
        build = _Build(Path(folder), code_root, say)
        # ZenML reuses an image whose settings are equal, and builds none if they ask for nothing.
        digest = hashlib.sha256(build.wheel.read_bytes()).hexdigest()
        fields["environment"] = fields.get("environment", {}) | {"KITARU_WHEEL_SHA256": digest}
        with build_internals.building_with(build):
            yield DockerSettings(**fields)
    if build.is_needed and not build.has_run:
        say("reusing the image of an earlier run")


def without_building(image: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """For a local stack. ZenML checks Docker settings even there, and they may need the base image."""
    return settings | {"docker": _fields(image, settings["docker"])} if "docker" in settings else settings


def _fields(image: dict[str, Any], given: DockerSettings | dict[str, Any]) -> dict[str, Any]:
    fields = _as_dict(given)
    for name in image.keys() - {"environment"}:
        if "${" in str(image[name]):
            raise KitaruUsageError(
                f"The image's {name} cannot hold ${{...}}: ZenML would store its value with the run."
            )
    if "base_image" in image:
        fields |= {"parent_image": image["base_image"], "dockerfile": None}
    fields |= {name: image[name] for name in _SAME if name in image}
    if "platform" in image:
        for name in ("build_config", "parent_image_build_config"):
            config = _as_dict(fields.get(name))
            options = _as_dict(config.get("build_options")) | {"platform": image["platform"]}
            fields[name] = config | {"build_options": options}
    return fields


def _as_dict(settings: Any) -> dict[str, Any]:
    return dict(
        settings.model_dump(exclude_unset=True) if hasattr(settings, "model_dump") else settings or {}
    )


def _check_lines(settings: DockerSettings) -> None:
    """ZenML writes these into the Dockerfile as they are."""
    variables = [*settings.environment.items(), *settings.runtime_environment.items()]
    words: dict[str, list[str | None]] = {
        "base image": [settings.parent_image],
        "repository": [settings.target_repository],
        "user": [settings.user],
        "apt package": [package.replace("*", "") for package in settings.apt_packages],
        "variable name": [name for name, _ in variables],
    }
    for kind, values in words.items():
        for value in values:
            if value and not _WORD.fullmatch(value):
                raise KitaruUsageError(f"The {kind} {value!r} cannot be written in a Dockerfile.")
    for name, value in variables:
        if not _QUOTABLE.fullmatch(str(value)):
            raise KitaruUsageError(
                f"The value of {name} has a quote or a line break, which would end its line in the "
                "Dockerfile. Give it in ImageSettings(environment=...)."
            )


class _Build:
    """Our part in ZenML's build."""

    def __init__(self, folder: Path, code_root: str, say: Callable[[str], None]) -> None:
        self._code_root, self._say = code_root, say
        self.wheel = wheel.pack(folder)
        # No version is below 0, so not even a dependency of a dependency can bring that package in.
        (folder / _BARRED).write_text(f"{requirements.UNRELATED}<0\n")
        self.files = {name: str(folder / name) for name in (self.wheel.name, _BARRED)}
        self.is_needed = self.has_run = False

    def requirements(
        self, settings: DockerSettings, gather: Callable[[DockerSettings], list[RequirementsFile]]
    ) -> list[RequirementsFile]:
        self.is_needed = True
        _check_lines(settings)
        if settings.replicate_local_python_environment is True:
            off = {
                "replicate_local_python_environment": None,
                "disable_automatic_requirements_detection": True,
            }
            theirs = [(_FROZEN, requirements.freeze(), []), *gather(settings.model_copy(update=off))]
        else:
            theirs = gather(settings)
        asked = requirements.parse("\n".join(text for name, text, _ in theirs if name != _FROZEN))
        needs = requirements.Needs(self._code_root, asked)
        path = f"./{self.wheel.name}"
        extras = f"[{','.join(sorted(needs.extras))}]" if needs.extras else ""
        files: list[RequirementsFile] = [
            # The base image may have other files under the same version. ZenML puts no space before options.
            (_PACKAGE, path, ["", "--no-deps", "--force-reinstall"]),
            (_OURS, "\n".join([path + extras, *map(str, needs.pins), f"-c {_BARRED}"]), []),
        ]
        for name, text, options in theirs:
            origin = (
                "this environment" if name == _FROZEN else "the requirements of the stack or an integration"
            )
            admitted = needs.admit(text, _WRITTEN_BY_USER.get(name, origin), by_user=name in _WRITTEN_BY_USER)
            # Each file is installed by itself, and must not undo ours or look for our name on an index.
            files.append((name, f"{admitted}\n-r {_OURS}", options))
        return files

    def dockerfile(self, text: str) -> str:
        first = f"COPY {_PACKAGE} ."
        return text.replace(first, "\n".join([*(f"COPY {name} ." for name in self.files), first]))

    @contextmanager
    def running(self) -> Iterator[None]:
        self.has_run = True
        self._say("building an image, which can take minutes")
        with _builder_output() as lines:
            try:
                yield
            except KitaruError:
                raise
            except Exception as error:
                raise KitaruBackendError(
                    "\n".join([f"The image could not be built: {error}", *lines])
                ) from error


class _Tail(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.lines: deque[str] = deque(maxlen=60)

    def emit(self, record: logging.LogRecord) -> None:
        if "image_builder" in record.name or "container_engine" in record.name:
            self.lines.extend(f"  {line}" for line in record.getMessage().splitlines())


@contextmanager
def _builder_output() -> Iterator[deque[str]]:
    """ZenML logs what the builder prints, mostly at the debug level."""
    logger, tail = logging.getLogger("zenml"), _Tail()
    level, propagate = logger.level, logger.propagate
    logger.addHandler(tail)
    if "ZENML_LOGGING_VERBOSITY" not in os.environ:
        logger.propagate = False
        logger.setLevel(logging.DEBUG)
    try:
        yield tail.lines
    finally:
        logger.setLevel(level)
        logger.propagate = propagate
        logger.removeHandler(tail)
