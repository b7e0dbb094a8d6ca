"""The `kitaru` integration. Defining the class enters it in ZenML's registry."""

from __future__ import annotations

import functools
import logging
from typing import TYPE_CHECKING

from zenml.integrations.integration import Integration

from kitaru_zenml.backend.plugin import installation

if TYPE_CHECKING:
    from zenml.stack import Flavor


class KitaruIntegration(Integration):
    NAME = "kitaru"

    @classmethod
    def get_requirements(cls, target_os: str | None = None, python_version: str | None = None) -> list[str]:
        return list(_requirements())

    @classmethod
    def flavors(cls) -> list[type[Flavor]]:
        from kitaru_zenml.backend.plugin.flavor import KitaruStepOperatorFlavor

        return [KitaruStepOperatorFlavor]


@functools.cache
def _requirements() -> list[str]:
    # Only a warning, since ZenML asks every integration before it runs any pipeline.
    if message := installation.clash():
        logging.getLogger("zenml.integrations").warning(message)
    return installation.adapter_requirements()
