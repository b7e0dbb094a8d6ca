"""Adds to ZenML's settings what an orchestrator must be told about a job of ours."""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel
from zenml.config import ResourceSettings
from zenml.models import PipelineRunResponse
from zenml.orchestrators import BaseOrchestrator
from zenml.utils import settings_utils
from zenml.utils.dict_utils import recursive_update

Settings = dict[str, Any]


def for_flow(orchestrator: BaseOrchestrator, settings: Settings) -> Settings:
    """The orchestrator is to return once it has submitted the job."""
    if orchestrator.settings_class and "synchronous" in orchestrator.settings_class.model_fields:
        key = _key(orchestrator, settings)
        settings = settings | {key: _plain(settings.get(key)) | {"synchronous": False}}
    return _with_resources(orchestrator, settings, "orchestrator_pod_settings", orchestrator.config)


def for_step(orchestrator: BaseOrchestrator, settings: Settings, run: PipelineRunResponse) -> Settings:
    inherited = orchestrator.get_settings(run) if orchestrator.settings_class else None
    return _with_resources(orchestrator, settings, "pod_settings", inherited)


def _with_resources(orchestrator: BaseOrchestrator, settings: Settings, pod: str, inherited: Any) -> Settings:
    """ZenML's Kubernetes orchestrator ignores resource settings, and reads only those of a pod."""
    if orchestrator.flavor != "kubernetes" or "resources" not in settings:
        return settings
    from zenml.integrations.kubernetes.kube_utils import convert_resource_settings_to_k8s_format

    requests, limits, _ = convert_resource_settings_to_k8s_format(
        ResourceSettings(**_plain(settings["resources"]))
    )
    key = _key(orchestrator, settings)
    own = _plain(settings.get(key))
    # A pod's settings replace the stack's as a whole, so they must repeat its tolerations and the like.
    merged = _plain(getattr(inherited, pod))
    for update in ({"resources": {"requests": requests, "limits": limits}}, _plain(own.get(pod))):
        merged = recursive_update(merged, update)
    return settings | {key: own | {pod: merged}}


def _key(orchestrator: BaseOrchestrator, settings: Settings) -> str:
    """A flow may also hold settings for the orchestrators of other stacks."""
    keys = (
        settings_utils.get_stack_component_name_setting_key(orchestrator),
        settings_utils.get_stack_component_setting_key(orchestrator),
    )
    return next((key for key in keys if key in settings), "orchestrator")


def _plain(given: BaseModel | Settings | None) -> Settings:
    return given.model_dump(exclude_unset=True) if isinstance(given, BaseModel) else given or {}
