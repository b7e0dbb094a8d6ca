"""The options that every adapter takes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, TypedDict

from kitaru_zenml.authoring import options
from kitaru_zenml.engine.calls import Policy
from kitaru_zenml.errors import KitaruContextError, KitaruUsageError


class CheckpointConfig(TypedDict, total=False):
    """The options of `@checkpoint` that apply to an agent's calls."""

    retries: int
    retry_delay: options.Duration
    type: str
    runtime: Literal["inline"]


@dataclass(frozen=True)
class CallSettings:
    policy: Policy
    type: str | None


class Settings:
    """One wrapped agent's name and options, checked when it is wrapped."""

    def __init__(
        self,
        name: str,
        *,
        granular_checkpoints: bool = True,
        model_checkpoint_config: CheckpointConfig | None = None,
        tool_checkpoint_config: CheckpointConfig | None = None,
        tool_checkpoint_config_by_name: Mapping[str, CheckpointConfig | Literal[False]] | None = None,
        is_retryable: Callable[[Exception], bool] = lambda error: True,
    ) -> None:
        self.name = options.name(name, "An agent")
        self.granular = granular_checkpoints
        self._is_retryable = is_retryable
        self.model = self._read("model_checkpoint_config", model_checkpoint_config, {"type": "llm_call"})
        self._tool = self._read("tool_checkpoint_config", tool_checkpoint_config, {"type": "tool_call"})
        shared: CheckpointConfig = {"type": "tool_call", **(tool_checkpoint_config or {})}
        self._tools = {
            tool: None
            if own is False
            else self._read(f"tool_checkpoint_config_by_name[{tool!r}]", own, shared)
            for tool, own in (tool_checkpoint_config_by_name or {}).items()
        }

    def tool(self, name: str) -> CallSettings | None:
        """None for a tool that is no checkpoint, and so runs again on every resume."""
        return self._tools.get(name, self._tool)

    def _read(self, option: str, given: CheckpointConfig | None, defaults: CheckpointConfig) -> CallSettings:
        known = list(CheckpointConfig.__annotations__)
        if not isinstance(given, Mapping | None):
            raise KitaruUsageError(f"{option} must be a dict such as {{'retries': 2}}, not {given!r}.")
        config: CheckpointConfig = {**defaults, **(given or {})}
        if unknown := [key for key in config if key not in known]:
            raise KitaruUsageError(f"{option} has no key {unknown[0]!r}. Its keys: {', '.join(known)}.")
        if config.get("runtime", "inline") != "inline":
            raise KitaruUsageError(
                f'The runtime in {option} must be "inline": an agent\'s calls need its live objects.'
            )
        policy = Policy(
            options.count(config.get("retries", 0), f"retries in {option}"),
            options.seconds(config.get("retry_delay", Policy().retry_delay), f"retry_delay in {option}"),
            is_retryable=self._may_retry,
        )
        label = config.get("type")
        return CallSettings(policy, label and options.name(label, "A checkpoint's type"))

    def _may_retry(self, error: Exception) -> bool:
        return not isinstance(error, KitaruUsageError | KitaruContextError) and self._is_retryable(error)
