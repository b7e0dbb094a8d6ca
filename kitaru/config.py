"""Settings, and what kind of stack is in use."""

from kitaru_zenml.authoring.config import classify_stack_deployment_type, configure
from kitaru_zenml.runtime.launching.images import ImageSettings

__all__ = ["ImageSettings", "classify_stack_deployment_type", "configure"]
