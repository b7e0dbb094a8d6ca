"""`KitaruRunner`."""

from __future__ import annotations

from collections.abc import Coroutine, Mapping
from typing import Any, Generic, Literal, Unpack, cast

from agents import Agent, RunContextWrapper, RunResult, RunResultStreaming, TContext, TResponseInputItem
from agents.run_config import RunOptions

from kitaru_zenml.authoring.agents import CheckpointConfig, Settings, Standalone
from kitaru_zenml.authoring.agents.providers import run_on_threads_loop
from kitaru_zenml.errors import KitaruUsageError
from kitaru_zenml.runtime.launching.programs import Program

from .clones import Clones
from .models import is_retryable
from .runs import Run, StreamedRun

Input = str | list[TResponseInputItem]


class KitaruRunner(Generic[TContext]):
    """Runs an agent as the SDK's `Runner` does, with its calls as checkpoints and its approvals as gates.

    Args:
        agent: The starting agent. Neither it nor what it can reach is changed.
        name: What its checkpoints are named after, in place of the agent's own name.
        granular_checkpoints: False records a whole run as one checkpoint.
        model_checkpoint_config: Options for model requests, such as `{"retries": 2}`.
        tool_checkpoint_config: The same for tool calls, handoffs and guardrails.
        tool_checkpoint_config_by_name: What differs for single tools. False makes one plain flow code.
    """

    def __init__(
        self,
        agent: Agent[TContext],
        *,
        name: str | None = None,
        granular_checkpoints: bool = True,
        model_checkpoint_config: CheckpointConfig | None = None,
        tool_checkpoint_config: CheckpointConfig | None = None,
        tool_checkpoint_config_by_name: Mapping[str, CheckpointConfig | Literal[False]] | None = None,
    ) -> None:
        if not isinstance(agent, Agent):
            raise KitaruUsageError(f"KitaruRunner takes an `agents.Agent`, not a {type(agent).__name__}.")
        Clones().agent(agent)  # refuses what cannot be made durable, before any flow starts
        self.agent = agent
        self._settings = Settings(
            name or agent.name,
            granular_checkpoints=granular_checkpoints,
            model_checkpoint_config=model_checkpoint_config,
            tool_checkpoint_config=tool_checkpoint_config,
            tool_checkpoint_config_by_name=tool_checkpoint_config_by_name,
            is_retryable=is_retryable,
        )
        self._standalone = Standalone(
            self,
            self._settings.name,
            start=lambda input, options: self.run(input, **options),
            output_of=lambda result: result.final_output,
            result_of=lambda output: RunResult(
                [], [], [], output, [], [], [], [], RunContextWrapper(None), agent
            ),
        )

    @property
    def __kitaru_program__(self) -> Program:
        return self._standalone.program

    def run(self, input: Input, **options: Unpack[RunOptions[TContext]]) -> Coroutine[Any, Any, RunResult]:
        """As `Runner.run`. The result never has interruptions, since each has been put to a gate."""
        if self._standalone.is_needed:
            return self._standalone.run(input, dict(options))
        return Run(self.agent, self._settings, input, dict(options)).to_end()

    def run_sync(self, input: Input, **options: Unpack[RunOptions[TContext]]) -> RunResult:
        """As `Runner.run_sync`."""
        if self._standalone.is_needed:
            return cast(RunResult, self._standalone.run_sync(input, dict(options), run_on_threads_loop))
        return cast(RunResult, run_on_threads_loop(self.run(input, **options)))

    def run_streamed(self, input: Input, **options: Unpack[RunOptions[TContext]]) -> RunResultStreaming:
        """As `Runner.run_streamed`. Gates are reached by reading `stream_events()`."""
        return cast(RunResultStreaming, StreamedRun(Run(self.agent, self._settings, input, dict(options))))
