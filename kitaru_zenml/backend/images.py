"""The image in which a remote stack runs a flow."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from zenml.config import DockerSettings


@contextmanager
def building(image: dict[str, Any], settings: dict[str, Any]) -> Iterator[DockerSettings]:
    """The Docker settings for the fields of an `ImageSettings`. ZenML builds inside this block."""
    given = settings.get("docker", {})
    given = given if isinstance(given, dict) else given.model_dump(exclude_unset=True)
    yield DockerSettings(**given | ({"parent_image": image["base_image"]} if "base_image" in image else {}))
