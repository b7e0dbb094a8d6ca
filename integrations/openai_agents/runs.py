"""One run. The SDK ends its own at each approval, so ours has legs, with gates between them."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import Any

from agents import Agent, RunContextWrapper, Runner, RunResult, RunResultStreaming, RunState, StreamEvent
from agents.run_internal.model_provider_lifecycle import _normalize_run_config_for_runner

from kitaru_zenml.authoring.agents import Invocation, Settings
from kitaru_zenml.errors import KitaruUsageError

from . import conversations, recordings, sessions
from .clones import Clones, original

# From the second leg on, the `RunState` holds these.
_IN_STATE = ("context", "previous_response_id", "auto_previous_response_id", "conversation_id")


class Run:
    """No `RunState` is stored. A resume comes to the same one by replaying the calls before it."""

    def __init__(self, agent: Agent[Any], settings: Settings, input: Any, options: dict[str, Any]) -> None:
        if isinstance(input, RunState):
            raise KitaruUsageError("KitaruRunner takes no RunState: it pauses and resumes the run itself.")
        config, is_ours = _normalize_run_config_for_runner(options.get("run_config"))
        self._own_provider = config.model_provider if is_ours else None
        clones = Clones()
        self._agent, self._input = clones.agent(agent), input
        session = sessions.recorded(options.get("session"))
        self._options = {**options, "run_config": clones.config(config), "session": session}
        self._invocation = Invocation(settings)
        context = options.get("context")
        self._invocation.share(context.context if isinstance(context, RunContextWrapper) else context)
        self._recording = recordings.Recording(self._invocation)

    async def to_end(self) -> RunResult:
        async with self.spanning():
            while True:
                with recordings.using(self._recording):
                    result = await Runner.run(self._agent, self._input, **self._options)
                if not result.interruptions:
                    result._last_agent = original(result.last_agent)
                    return result
                await self.ask(result)

    def stream_leg(self) -> RunResultStreaming:
        with recordings.using(self._recording):
            return Runner.run_streamed(self._agent, self._input, **self._options)

    @asynccontextmanager
    async def spanning(self) -> AsyncIterator[None]:
        try:
            async with self._invocation.running():
                yield
        finally:
            if self._own_provider:
                await self._own_provider.aclose()

    async def ask(self, leg: RunResult | RunResultStreaming) -> None:
        """Put each approval to a gate, and prepare the next leg."""
        state = leg.to_state()
        for item in leg.interruptions:
            name, arguments = item.qualified_name or "tool", conversations.arguments_of(item.arguments)
            if await self._invocation.approve(name, item.call_id or "", arguments, agent=item.agent.name):
                state.approve(item)
            else:
                state.reject(item)
        self._input = state
        self._options = {name: value for name, value in self._options.items() if name not in _IN_STATE}


class StreamedRun:
    """Stands for the `RunResultStreaming` of the current leg, and streams the events of all."""

    def __init__(self, run: Run) -> None:
        self._run, self._leg = run, run.stream_leg()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return RunResultStreaming

    def __getattr__(self, name: str) -> Any:
        return getattr(self._leg, name)

    def __str__(self) -> str:
        return str(self._leg)

    @property
    def last_agent(self) -> Agent[Any]:
        return original(self._leg.last_agent)

    @property
    def is_complete(self) -> bool:
        return self._leg.is_complete and not self._goes_on

    @property
    def _goes_on(self) -> bool:
        return bool(self._leg.interruptions) and self._leg._cancel_mode == "none"

    async def stream_events(self) -> AsyncIterator[StreamEvent]:
        async with self._run.spanning():
            while True:
                events: Any = self._leg.stream_events()
                async with aclosing(events):
                    async for event in events:
                        yield event
                if not self._goes_on:
                    return
                await self._run.ask(self._leg)
                self._leg = self._run.stream_leg()
