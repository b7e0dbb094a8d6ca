"""What a flow needs around it: packages, variables and secrets."""

from __future__ import annotations

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from kitaru_zenml.errors import KitaruUsageError

VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def _variables(given: dict[str, str]) -> dict[str, str]:
    for name, value in given.items():
        if not VARIABLE_NAME.fullmatch(name) or "\0" in value:
            raise ValueError(f"{name!r} cannot be an environment variable")
    return given


class ImageSettings(BaseModel):
    """A local stack builds no image, and uses `environment` and `secret_environment_from` alone."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    base_image: str | None = None
    requirements: list[str] | None = None
    dockerfile: str | None = None
    build_context_root: str | None = None
    # Stored with the execution, so not for secrets.
    environment: Annotated[dict[str, str], AfterValidator(_variables)] | None = None
    # The names of secrets whose keys become variables. Only the names are stored.
    secret_environment_from: list[str] | None = None
    apt_packages: list[str] | None = None
    replicate_local_python_environment: bool | None = None
    image_tag: str | None = None
    target_repository: str | None = None
    user: str | None = None
    platform: str | None = None

    def over(self, base: ImageSettings) -> ImageSettings:
        """These settings, and `base`'s where these are silent. Variables are merged by name."""
        merged = base.given() | self.given()
        if base.environment and self.environment:
            merged["environment"] = base.environment | self.environment
        return ImageSettings(**merged)

    def given(self) -> dict[str, Any]:
        return self.model_dump(exclude_none=True)


Image = ImageSettings | dict[str, Any] | str


def image_settings(image: Image | None) -> ImageSettings:
    """Text is the name of a base image."""
    try:
        return ImageSettings.model_validate({"base_image": image} if isinstance(image, str) else image or {})
    except ValidationError as error:
        raise KitaruUsageError(f"The image settings are not valid. {error}") from None
