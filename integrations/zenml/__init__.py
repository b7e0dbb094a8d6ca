"""Kitaru for ZenML's users: the integration, the step operator, and a gate for plain dynamic pipelines."""

from kitaru_zenml.backend.plugin.flavor import KitaruStepOperatorConfig, KitaruStepOperatorFlavor
from kitaru_zenml.backend.plugin.integration import KitaruIntegration
from kitaru_zenml.backend.plugin.pipeline_gates import gate
from kitaru_zenml.backend.plugin.step_operator import KitaruStepOperator

__all__ = [
    "KitaruIntegration",
    "KitaruStepOperator",
    "KitaruStepOperatorConfig",
    "KitaruStepOperatorFlavor",
    "gate",
]
