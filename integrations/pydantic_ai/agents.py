"""`KitaruAgent`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal

from pydantic_ai import AgentRunResult
from pydantic_ai.agent import AbstractAgent, WrapperAgent
from pydantic_ai.output import OutputDataT
from pydantic_ai.tools import AgentDepsT

from kitaru_zenml.authoring.agents import CheckpointConfig, Invocation, Settings, Standalone
from kitaru_zenml.authoring.agents.providers import run_on_threads_loop
from kitaru_zenml.errors import KitaruUsageError
from kitaru_zenml.runtime.launching.programs import Program

from .durability import KitaruDurability
from .models import is_retryable


def _recorded(method: str) -> Callable[..., Any]:
    """The wrapped agent's method, with a capability that records this one run."""

    @functools.wraps(getattr(WrapperAgent, method))
    def call(self: KitaruAgent[Any, Any], user_prompt: Any = None, **options: Any) -> Any:
        if method == "run" and self._standalone.is_needed:
            return self._standalone.run(user_prompt, options)
        if method == "run_sync" and self._standalone.is_needed:
            return self._standalone.run_sync(user_prompt, options, run_on_threads_loop)
        invocation = Invocation(self._settings)
        durability = KitaruDurability(self._settings.name, lambda: invocation)
        options.update(capabilities=[*(options.get("capabilities") or ()), durability], infer_name=False)
        return getattr(self.wrapped, method)(user_prompt, **options)

    return call


class KitaruAgent(WrapperAgent[AgentDepsT, OutputDataT]):
    """An agent whose model requests and tool calls are checkpoints, and whose approvals are gates.

    Args:
        wrapped: Any PydanticAI agent. It is not changed.
        name: What its checkpoints are named after, in place of the agent's own name.
        granular_checkpoints: False records a whole run as one checkpoint.
        model_checkpoint_config: Options for model requests, such as `{"retries": 2}`.
        tool_checkpoint_config: The same for tool calls.
        tool_checkpoint_config_by_name: What differs for single tools. False makes one plain flow code.
    """

    def __init__(
        self,
        wrapped: AbstractAgent[AgentDepsT, OutputDataT],
        *,
        name: str | None = None,
        granular_checkpoints: bool = True,
        model_checkpoint_config: CheckpointConfig | None = None,
        tool_checkpoint_config: CheckpointConfig | None = None,
        tool_checkpoint_config_by_name: Mapping[str, CheckpointConfig | Literal[False]] | None = None,
    ) -> None:
        if not isinstance(wrapped, AbstractAgent) or isinstance(wrapped, KitaruAgent):
            raise KitaruUsageError(f"KitaruAgent takes a PydanticAI agent, not a {type(wrapped).__name__}.")
        super().__init__(wrapped)
        self._settings = Settings(
            name or wrapped.name or "agent",
            granular_checkpoints=granular_checkpoints,
            model_checkpoint_config=model_checkpoint_config,
            tool_checkpoint_config=tool_checkpoint_config,
            tool_checkpoint_config_by_name=tool_checkpoint_config_by_name,
            is_retryable=is_retryable,
        )
        self._standalone = Standalone(
            self,
            self._settings.name,
            start=lambda prompt, options: self.run(prompt, **options),
            output_of=lambda result: result.output,
            result_of=AgentRunResult,
        )

    @property
    def __kitaru_program__(self) -> Program:
        return self._standalone.program

    # Type checkers keep the inherited signatures, with all their overloads.
    if not TYPE_CHECKING:
        run = _recorded("run")
        run_sync = _recorded("run_sync")
        run_stream = _recorded("run_stream")
        run_stream_sync = _recorded("run_stream_sync")
        run_stream_events = _recorded("run_stream_events")
        iter = _recorded("iter")
