"""Runs a scenario with LangGraph. `test_scenarios.py` describes what a driver must do."""

import asyncio
import inspect
import json
import sys
from typing import Any

from kitaru.adapters.langgraph import KitaruGraphRunner
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

PROMPT = {"messages": [("user", "go")]}


class Model(BaseChatModel):
    scenario: Any

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        turn = sum(message.type == "ai" for message in messages)
        said = self.scenario.reply(turn, [message.text for message in messages if message.type == "tool"])
        usage = {
            "input_tokens": 10 * len(messages),
            "output_tokens": 5,
            "total_tokens": 10 * len(messages) + 5,
        }
        text, calls = (said, []) if isinstance(said, str) else ("", said)
        calls = [{"name": name, "args": args, "id": f"{turn}-{i}"} for i, (name, args) in enumerate(calls)]
        message = AIMessage(text, tool_calls=calls, usage_metadata=usage)
        return ChatResult(generations=[ChatGeneration(message=message)])

    async def _astream(self, messages, stop=None, run_manager=None, **options):
        whole = self._generate(messages).generations[0].message
        async for token in self.scenario.tokens(whole.content):
            yield ChatGenerationChunk(message=AIMessageChunk(token))
        calls = [
            {**call, "args": json.dumps(call["args"]), "index": i} for i, call in enumerate(whole.tool_calls)
        ]
        yield ChatGenerationChunk(
            message=AIMessageChunk("", tool_call_chunks=calls, usage_metadata=whole.usage_metadata)
        )


def run(scenario, durable):
    if scenario.on_token or scenario.mcp_server or any(map(inspect.iscoroutinefunction, scenario.tools)):
        state = asyncio.run(_run_async(scenario, durable))
    else:
        state = _run_sync(scenario, durable)
    usages = [message.usage_metadata for message in state["messages"] if message.type == "ai"]
    tokens = [sum(usage[name] for usage in usages) for name in ("input_tokens", "output_tokens")]
    return state["messages"][-1].content, [len(usages), *tokens]


def _agent(scenario, durable, more_tools=()):
    approvals = dict.fromkeys(scenario.answers, True)
    for tool in scenario.tools:
        tool.__doc__ = "A tool."
    agent = create_agent(
        Model(scenario=scenario),
        [*scenario.tools, *more_tools],
        name="scout",
        middleware=[HumanInTheLoopMiddleware(approvals)] if approvals else [],
        checkpointer=InMemorySaver() if approvals and not durable else None,
    )
    retries = {"retries": scenario.retries, "retry_delay": 0}
    return KitaruGraphRunner(agent, tool_checkpoint_config=retries) if durable else agent


def _run_sync(scenario, durable):
    agent, config = _agent(scenario, durable), {"configurable": {"thread_id": "1"}}
    state = agent.invoke(PROMPT, config)
    while "__interrupt__" in state:
        actions = state["__interrupt__"][0].value["action_requests"]
        decisions = [
            {"type": "approve" if scenario.answers[action["name"]] else "reject"} for action in actions
        ]
        state = agent.invoke(Command(resume={"decisions": decisions}), config)
    return state


async def _run_async(scenario, durable):
    agent = _agent(scenario, durable, await _mcp_tools(scenario.mcp_server) if scenario.mcp_server else ())
    if not scenario.on_token:
        return await agent.ainvoke(PROMPT)
    async for mode, chunk in agent.astream(PROMPT, stream_mode=["messages", "values"]):
        if mode == "values":
            state = chunk
        elif isinstance(chunk[0], AIMessageChunk) and chunk[0].text:
            scenario.on_token(chunk[0].text)
    return state


async def _mcp_tools(script):
    from fastmcp.client.transports import StdioTransport
    from langchain.mcp import MCPAdapter

    return await MCPAdapter(StdioTransport(sys.executable, [script], keep_alive=False)).list_tools()
