"""Every error that Kitaru raises. All derive from `KitaruError`."""

from kitaru_zenml.errors import *  # noqa: F403
