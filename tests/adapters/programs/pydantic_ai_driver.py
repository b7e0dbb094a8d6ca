"""Runs a scenario with PydanticAI. `test_scenarios.py` describes what a driver must do."""

import asyncio
import json
import sys

from kitaru.adapters.pydantic_ai import KitaruAgent
from pydantic_ai import Agent, ModelResponse, TextPart, Tool, ToolCallPart
from pydantic_ai.capabilities import HandleDeferredToolCalls
from pydantic_ai.models.function import DeltaToolCall, FunctionModel


def run(scenario, durable):
    agent = Agent(
        _model(scenario),
        name="scout",
        tools=[Tool(tool, requires_approval=tool.__name__ in scenario.answers) for tool in scenario.tools],
        toolsets=[_mcp(scenario.mcp_server)] if scenario.mcp_server else [],
        capabilities=[] if durable else [_answering(scenario.answers)],
    )
    if durable:
        agent = KitaruAgent(agent, tool_checkpoint_config={"retries": scenario.retries, "retry_delay": 0})
    if scenario.on_token:
        output, usage = asyncio.run(_stream(agent, scenario.on_token))
    else:
        result = agent.run_sync("go")
        output, usage = result.output, result.usage
    return output, [usage.requests, usage.input_tokens, usage.output_tokens]


def _model(scenario):
    def reply(messages):
        turn = sum(message.kind == "response" for message in messages)
        parts = [part for message in messages for part in message.parts if part.part_kind == "tool-return"]
        return scenario.reply(turn, [str(part.content) for part in parts])

    def respond(messages, info):
        said = reply(messages)
        return ModelResponse([TextPart(said)] if isinstance(said, str) else [ToolCallPart(*c) for c in said])

    async def stream(messages, info):
        said = reply(messages)
        if isinstance(said, str):
            async for token in scenario.tokens(said):
                yield token
        else:
            for index, (name, arguments) in enumerate(said):
                yield {index: DeltaToolCall(name, json.dumps(arguments))}

    return FunctionModel(respond, stream_function=stream)


def _answering(answers):
    def answer(ctx, requests):
        approvals = {call.tool_call_id: answers[call.tool_name] for call in requests.approvals}
        return requests.build_results(approvals=approvals)

    return HandleDeferredToolCalls(answer)


def _mcp(script):
    from fastmcp.client.transports import StdioTransport
    from pydantic_ai.mcp import MCPToolset

    return MCPToolset(StdioTransport(sys.executable, [script], keep_alive=False), id="shop")


async def _stream(agent, on_token):
    async with agent.run_stream("go") as result:
        async for token in result.stream_text(delta=True, debounce_by=None):
            on_token(token)
        return await result.get_output(), result.usage
