"""Kitaru for ZenML's users: the integration, the step operator, and a gate for plain dynamic pipelines."""

from kitaru_zenml.backend.flavor import KitaruStepOperatorConfig, KitaruStepOperatorFlavor
from kitaru_zenml.backend.integration import KitaruIntegration
from kitaru_zenml.backend.pipeline_gates import gate
from kitaru_zenml.backend.step_operator import KitaruStepOperator

__all__ = [
    "KitaruIntegration",
    "KitaruStepOperator",
    "KitaruStepOperatorConfig",
    "KitaruStepOperatorFlavor",
    "gate",
]
