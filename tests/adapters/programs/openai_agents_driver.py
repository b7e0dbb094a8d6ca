"""Runs a scenario with the OpenAI Agents SDK. `test_scenarios.py` describes what a driver must do."""

import asyncio
import sys
from contextlib import AsyncExitStack
from functools import partial

from agents import Agent, Runner, Usage, function_tool, set_tracing_disabled
from agents.mcp import MCPServerStdio
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from kitaru.adapters.openai_agents import KitaruRunner

set_tracing_disabled(True)


def run(scenario, durable):
    result = asyncio.run(_run(scenario, durable))
    usage = result.context_wrapper.usage
    return result.final_output, [usage.requests, usage.input_tokens, usage.output_tokens]


async def _run(scenario, durable):
    tools = [
        function_tool(tool, needs_approval=tool.__name__ in scenario.answers, failure_error_function=None)
        for tool in scenario.tools
    ]
    agent = Agent("scout", model=_Model(scenario), tools=tools)
    if durable:
        runner = KitaruRunner(agent, tool_checkpoint_config={"retries": scenario.retries, "retry_delay": 0})
        start, stream = runner.run, runner.run_streamed
    else:
        start, stream = partial(Runner.run, agent), partial(Runner.run_streamed, agent)
    async with AsyncExitStack() as stack:
        if scenario.mcp_server:
            command = {"command": sys.executable, "args": [scenario.mcp_server]}
            server = MCPServerStdio(command, cache_tools_list=True, client_session_timeout_seconds=60)
            agent.mcp_servers.append(await stack.enter_async_context(server))
        if scenario.on_token:
            result = stream("go")
            async for event in result.stream_events():
                if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
                    scenario.on_token(event.data.delta)
            return result
        result = await start("go")
        while result.interruptions and not durable:
            state = result.to_state()
            for item in result.interruptions:
                (state.approve if scenario.answers[item.name] else state.reject)(item)
            result = await start(state)
        return result


class _Model(ScriptedModel):
    def __init__(self, scenario):
        usage = Usage(requests=1, input_tokens=50, output_tokens=5, total_tokens=55)
        super().__init__([ModelStep.respond(self._respond)] * 10, default_usage=usage)
        self.scenario = scenario

    def _respond(self, call):
        turn = len({item["call_id"].split("-")[0] for item in call.input if "call_id" in item})
        outputs = [item["output"] for item in call.input if "output" in item]
        said = self.scenario.reply(
            turn, [text if isinstance(text, str) else text[0]["text"] for text in outputs]
        )
        if isinstance(said, str):
            return [assistant_message(said)]
        return [function_call(*asked, call_id=f"{turn}-{index}") for index, asked in enumerate(said)]

    async def stream_response(self, *args, **kwargs):
        async for event in super().stream_response(*args, **kwargs):
            if event.type == "response.output_text.delta":
                async for token in self.scenario.tokens(event.delta):
                    yield event.model_copy(update={"delta": token})
            else:
                yield event
