"""Recorded copies of an agent and of all that it can reach. The user's own are never changed."""

from __future__ import annotations

import copy
import dataclasses
import weakref
from typing import Any

from agents import Agent, Handoff, RunConfig, RunContextWrapper, Tool, handoff
from agents.handoffs import _invoke_handoff_with_redaction
from agents.sandbox import SandboxAgent

from kitaru_zenml.errors import KitaruUsageError

from . import conversations, guardrails, recordings, tools
from .models import RecordedModel, RecordedProvider

_ORIGINAL = "_kitaru_original"


def original(agent: Agent[Any]) -> Agent[Any]:
    return getattr(agent, _ORIGINAL, agent)


class Clones:
    """Those of one run. Each agent is copied once, so handoffs may form cycles."""

    def __init__(self) -> None:
        self._agents: dict[int, Agent[Any]] = {}

    def agent(self, agent: Agent[Any]) -> Agent[Any]:
        agent = original(agent)
        if id(agent) in self._agents:
            return self._agents[id(agent)]
        if isinstance(agent, SandboxAgent):
            raise KitaruUsageError(f"Agent {agent.name} cannot be made durable: a resume loses its sandbox.")
        clone = self._agents[id(agent)] = copy.copy(agent)

        async def get_all_tools(run_context: RunContextWrapper[Any]) -> list[Tool]:
            """MCP servers and hooks add tools as the run goes on."""
            found = await type(agent).get_all_tools(clone, run_context)
            return [tools.recorded(tool, self) for tool in found]

        vars(clone).update({_ORIGINAL: agent, "get_all_tools": get_all_tools})
        clone.model = RecordedModel.around(agent.model)
        clone.tools = [tools.recorded(tool, self) for tool in agent.tools]
        clone.handoffs = [self._handoff(target) for target in agent.handoffs]
        clone.input_guardrails = guardrails.recorded([*agent.input_guardrails])
        clone.output_guardrails = guardrails.recorded([*agent.output_guardrails])
        return clone

    def config(self, config: RunConfig) -> RunConfig:
        for option in ("sandbox", "input_queue"):
            if getattr(config, option) is not None:
                raise KitaruUsageError(f"RunConfig.{option} cannot be made durable: a resume would lose it.")
        return dataclasses.replace(
            config,
            model=RecordedModel.around(config.model),
            model_provider=RecordedProvider(config.model_provider),
            input_guardrails=guardrails.recorded(config.input_guardrails),
            output_guardrails=guardrails.recorded(config.output_guardrails),
        )

    def _handoff(self, target: Agent[Any] | Handoff[Any, Any]) -> Handoff[Any, Any]:
        given = target if isinstance(target, Handoff) else handoff(target)
        known = given._agent_ref and given._agent_ref()
        destination = self.agent(known) if isinstance(known, Agent) else None
        is_fixed = getattr(given.on_invoke_handoff, "func", None) is _invoke_handoff_with_redaction

        async def invoke(ctx: RunContextWrapper[Any], text: str) -> Agent[Any]:
            recording = recordings.current.get()
            if recording and destination and is_fixed:
                own, chosen = copy.copy(ctx), destination

                async def run() -> str:
                    return str((await given.on_invoke_handoff(own, text)).name)

                arguments = conversations.arguments_of(text)
                await recordings.record_call(
                    recording.invocation, given.tool_name, "handoff", arguments, own, run
                )
            else:
                # An agent cannot be stored, so the code that chooses one runs again on resume.
                chosen = self.agent(await given.on_invoke_handoff(ctx, text))
            if recording:
                recording.invocation.hand_to(chosen.name)
            return chosen

        clone = copy.copy(given)
        clone.on_invoke_handoff = invoke
        clone._agent_ref = weakref.ref(destination) if destination else None
        return clone
