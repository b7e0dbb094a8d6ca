"""What `kitaru stack create` is told, and the components that it comes to."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

import yaml
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)

from kitaru_zenml.errors import KitaruUsageError

Part = Literal["orchestrator", "artifact_store", "container_registry", "image_builder", "step_operator"]

# The account that ZenML itself would make for its pods.
SERVICE_ACCOUNT = "zenml-service-account"

_REMOTE = ("artifact_store", "container_registry")
_REQUIRED = {
    "local": (),
    "kubernetes": (*_REMOTE, "cluster"),
    "vertex": (*_REMOTE, "region"),
    "sagemaker": (*_REMOTE, "region", "execution_role"),
    "azureml": (*_REMOTE, "subscription_id", "resource_group", "workspace"),
}
_OPTIONAL = {"local": ("artifact_store",), "kubernetes": ("namespace", "region", "credentials")}
_OF_ANY_TYPE = ("name", "type", "gate_timeout", "labels", "extra")
_CENTURY = 36_500 * 24 * 3600
_STORES = {"s3": "s3", "gs": "gcp", "az": "azure", "abfs": "azure"}


@dataclass(frozen=True)
class Component:
    flavor: str
    configuration: dict[str, Any] = field(default_factory=dict)
    # Whether it signs in through the stack's service connector, and to what.
    connected: bool = False
    resource: str | None = None


class StackSpec(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True, str_min_length=1)

    name: str = Field(max_length=100)
    type: Literal["local", "kubernetes", "vertex", "sagemaker", "azureml"] = "local"
    artifact_store: str | None = None
    container_registry: str | None = None
    cluster: str | None = None
    namespace: str | None = None
    region: str | None = None
    execution_role: str | None = None
    subscription_id: str | None = None
    resource_group: str | None = None
    workspace: str | None = None
    credentials: SecretStr | None = None
    gate_timeout: float | None = Field(default=None, gt=0, le=_CENTURY, strict=True)
    labels: dict[str, str] = {}
    extra: dict[Part, dict[str, Any]] = {}

    @field_validator("type", mode="before")
    @classmethod
    def _in_any_case(cls, given: Any) -> Any:
        return given.strip().lower() if isinstance(given, str) else given

    @model_validator(mode="after")
    def _fits_its_type(self) -> Self:
        if not re.fullmatch(r"\w[\w.-]*", self.name):
            raise ValueError("a name may have letters, digits and `_`, and after those also `-` and `.`")
        given, required = self.model_fields_set, _REQUIRED[self.type]
        if missing := [key for key in required if key not in given]:
            raise ValueError(f"a {self.type} stack needs {', '.join(missing)}")
        if unused := given - {*required, *_OPTIONAL.get(self.type, ("credentials",)), *_OF_ANY_TYPE}:
            raise ValueError(f"a {self.type} stack takes no {', '.join(sorted(unused))}")
        scheme, is_url, _ = (self.artifact_store or "").partition("://")
        if self.type == "local" and not is_url:
            if absent := self.extra.keys() & {"container_registry", "image_builder"}:
                raise ValueError(f"a local stack has no {', '.join(sorted(absent))}")
        elif not is_url or scheme not in _STORES:
            raise ValueError("artifact_store must begin with s3://, gs://, az:// or abfs://")
        if "://" in (self.container_registry or ""):
            raise ValueError("container_registry is a host and a path, without https://")
        return self

    def components(self) -> dict[Part, Component]:
        scheme, is_url, _ = (path := self.artifact_store or "").partition("://")
        if path and not is_url:
            path = str(Path(path).expanduser().absolute())
        policy = {"default_timeout": self.gate_timeout} if self.gate_timeout else {}
        connected = self.credentials is not None
        planned: dict[Part, Component] = {
            "orchestrator": self._orchestrator(connected),
            "artifact_store": Component(
                _STORES[scheme] if is_url else "local", {"path": path} if path else {}, connected
            ),
            "step_operator": Component("kitaru", policy),
        }
        if self.container_registry:
            planned["container_registry"] = Component("default", {"uri": self.container_registry}, connected)
            planned["image_builder"] = Component("local")
        for part, base in planned.items():
            settings = base.configuration | self.extra.get(part, {})
            # Any other `flavor` is left for the component to refuse.
            chosen = part in ("container_registry", "image_builder") and settings.pop("flavor", None)
            planned[part] = Component(chosen or base.flavor, settings, base.connected, base.resource)
        return planned

    def _orchestrator(self, connected: bool) -> Component:
        settings: dict[str, Any] = {}
        match self.type:
            case "kubernetes":
                settings = {
                    "kubernetes_namespace": self.namespace or "default",
                    # With none named, a pod that starts an isolated step tries to make one, and may not.
                    "service_account_name": SERVICE_ACCOUNT,
                    "pass_zenml_token_as_secret": True,
                }
                if connected and "kubernetes_context" not in self.extra.get("orchestrator", {}):
                    return Component(self.type, settings, connected, self.cluster)
                # A pod has no kubeconfig. Outside a cluster, ZenML falls back on the context.
                return Component(
                    self.type, settings | {"kubernetes_context": self.cluster, "incluster": True}
                )
            case "vertex":
                settings = {"location": self.region}
            case "sagemaker":
                # A warm pool would keep the instance, and its bill, running after a pause.
                settings = self.model_dump(include={"region", "execution_role"})
                settings["keep_alive_period_in_seconds"] = 0
            case "azureml":
                settings = self.model_dump(include={"subscription_id", "resource_group", "workspace"})
        return Component(self.type, settings, connected)


def read(file: str | Path | None, given: dict[str, Any]) -> StackSpec:
    """What is given wins over the file. No error quotes a value, since it may be a credential."""
    fields = _merged(_load(Path(file)) if file else {}, given)
    unset = {key for key in StackSpec.model_fields if fields.get(key) is None}
    try:
        return StackSpec.model_validate({key: value for key, value in fields.items() if key not in unset})
    except ValidationError as error:
        raise KitaruUsageError(f"{file or 'The stack'} is not valid: {problems(error)}.") from None


def problems(error: ValidationError) -> str:
    def one(problem: Any) -> str:
        where = ".".join(str(part) for part in problem["loc"] if part != "[key]")
        what = "unknown key" if problem["type"] == "extra_forbidden" else problem["msg"]
        return f"{where}: {what}" if where else what.removeprefix("Value error, ")

    return "; ".join(map(one, error.errors()))


def _merged(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in over.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            merged[key] = _merged(base[key], value)
        elif value is not None or key not in base:
            merged[key] = value
    return merged


class _Loader(yaml.SafeLoader):
    """YAML would keep the last of two equal keys in silence."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        for key, count in Counter(str(key.value) for key, _ in node.value).items():
            if count > 1:
                raise yaml.MarkedYAMLError(problem=f"{key} is given twice", problem_mark=node.start_mark)
        return super().construct_mapping(node, deep)


def _load(file: Path) -> dict[str, Any]:
    try:
        with file.open("rb") as stream:  # given a stream, YAML's errors quote no line
            fields = yaml.load(stream, _Loader)
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise KitaruUsageError(f"{file} cannot be read as YAML in UTF-8: {error}") from None
    if not isinstance(fields, dict):
        raise KitaruUsageError(f"{file} must hold keys and values, such as `type: kubernetes`.")
    return fields
