"""What a check sees of an agent, in each adapter."""

import sys
from pathlib import Path

import agents
import pytest
from agents.mcp import MCPServerStdio
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from fastmcp.client.transports import StdioTransport
from kitaru.adapters.langgraph import KitaruGraphRunner
from kitaru.adapters.openai_agents import KitaruRunner
from kitaru.adapters.pydantic_ai import KitaruAgent
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset

import kitaru
from kitaru_zenml.engine.masking import Masks

INSTRUCTIONS = "You run a shop.\nBe brief.\nNever guess."
LONG = "A long request. " * 500
SERVER = """
import sys
from mcp.server.mcpserver import MCPServer

open(sys.argv[1], "a").write("started\\n")
server = MCPServer("shop")

@server.tool()
def order(item: str) -> str:
    return "ordered"

server.run()
"""


class Chat(BaseChatModel):
    temperature: float = 0.0

    @property
    def _llm_type(self):
        return "scripted"

    @property
    def _identifying_params(self):
        return {"temperature": self.temperature}

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, **options):
        calls = (
            []
            if isinstance(messages[-1], ToolMessage)
            else [{"name": "order", "args": {"item": "a"}, "id": "1"}]
        )
        return ChatResult(generations=[ChatGeneration(message=AIMessage("done", tool_calls=calls))])


def scripted():
    def respond(call):
        if "output" in call.input[-1]:
            return [assistant_message("done")]
        return [function_call("order", {"item": "a"}, call_id="1")]

    return ScriptedModel([ModelStep.respond(respond)] * 2)


def with_pydantic_ai(tool, instructions, temperature, prompt, **options):
    agent = Agent(
        "test", instructions=instructions, tools=[tool], model_settings={"temperature": temperature}
    )
    return KitaruAgent(agent, **options).run_sync(prompt).output


def with_openai_agents(tool, instructions, temperature, prompt, **options):
    agent = agents.Agent(
        "clerk",
        instructions=instructions,
        model=scripted(),
        tools=[agents.function_tool(tool)],
        model_settings=agents.ModelSettings(temperature=temperature),
    )
    return KitaruRunner(agent, **options).run_sync(prompt).final_output


def with_langgraph(tool, instructions, temperature, prompt, **options):
    agent = create_agent(Chat(temperature=temperature), [tool], system_prompt=instructions)
    return (
        KitaruGraphRunner(agent, **options).invoke({"messages": [("user", prompt)]})["messages"][-1].content
    )


@pytest.fixture(params=[with_pydantic_ai, with_openai_agents, with_langgraph])
def shop(request, fx):
    def order(item: str) -> str:
        """Order something."""
        fx.append(item)
        return "ordered"

    def make(tool=order, instructions=INSTRUCTIONS, temperature=0.5, prompt=f"{LONG}Tea, please.", **options):
        return lambda: (request.param(tool, instructions, temperature, prompt, **options), kitaru.wait("Go?"))

    return make


def other_order():
    def order(item: str, count: int) -> str:
        """Order something."""
        raise AssertionError

    return order


@pytest.mark.parametrize("granular", [True, False])
def test_a_change_to_what_the_model_is_sent_is_shown(engine, fx, shop, granular):
    options = {"granular_checkpoints": granular}
    assert engine.run(shop(**options)) == "paused"
    assert engine.reaches(shop(**options)) == ["approval"]

    found = engine.difference(shop(instructions=INSTRUCTIONS.replace("brief", "kind"), **options))
    assert found.diff.splitlines() == [
        "    You run a shop.",
        "-   Be brief.",
        "+   Be kind.",
        "    Never guess.",
    ]
    assert (found.kind, found.resume) == ("context", "goes on")
    assert "+ settings.temperature: 0.9" in engine.difference(shop(temperature=0.9, **options)).diff
    found = engine.difference(shop(tool=other_order(), **options))
    assert '+ tools.order.parameters.properties.count.type: "integer"' in found.diff

    found = engine.difference(shop(prompt=f"{LONG}Jam, please.", **options))
    assert "Tea, please." in found.diff and "Jam, please." in found.diff and found.resume == "refuses"
    assert fx == ["a"]


def test_a_resume_does_what_the_check_says(engine, shop):
    engine.run(shop())
    with pytest.raises(kitaru.KitaruDivergenceError):
        engine.answer(shop(prompt="Jam"))
    assert engine.run(shop(instructions="Other", temperature=0.9)) == "completed"


def test_each_distinct_part_is_stored_once(engine):
    def flow():
        for number in range(20):
            with_pydantic_ai(stock, INSTRUCTIONS, 0.5, f"Request {number}")

    def stock() -> str:
        """A tool with a description."""
        return "ordered"

    engine.run(flow)
    stored = (engine.folder / "journal.log").read_text()
    assert stored.count("Never guess") == 1 and len(engine.history.contents) == 4


def test_credentials_in_settings_and_instructions_are_not_stored(engine):
    def flow():
        engine.execution.masks = Masks(["hunter2-secret"])
        settings = {"extra_headers": {"X-Auth": "unknown-token"}}
        KitaruAgent(Agent("test", instructions="Use hunter2-secret.", model_settings=settings)).run_sync("Hi")

    assert engine.run(flow) == "completed"
    stored = (engine.folder / "journal.log").read_text()
    assert "Use ***." in stored and "hunter2" not in stored and "unknown-token" not in stored


def test_no_node_runs_and_no_thread_is_written(engine, fx):
    saver = InMemorySaver()

    def flow():
        def draft(state):
            fx.append("draft")
            return {"text": interrupt("Post?")}

        graph = StateGraph(dict).add_node(draft).add_edge(START, "draft").compile(checkpointer=saver)
        return KitaruGraphRunner(graph).invoke({"text": ""}, {"configurable": {"thread_id": "1"}})

    engine.run(flow)
    assert engine.reaches(flow) == ["draft"] and fx == ["draft"]
    engine.answer(flow)
    saver = InMemorySaver()
    assert engine.reaches(flow) == [] and fx == ["draft"] * 2 and not list(saver.list(None))


def test_a_live_node_is_held_to_its_recorded_model_request(engine):
    def flow(prompt):
        def draft(state):
            return {"text": Chat().invoke(prompt).content}

        graph = StateGraph(dict).add_node(draft).add_edge(START, "draft").compile()
        return lambda: KitaruGraphRunner(graph).invoke({"text": ""})

    engine.run(flow("Be brief."))
    assert engine.reaches(flow("Be kind.")) == []
    assert engine.reaches(flow("Be brief."), live={"draft"}) == []
    assert '+ messages.content: "Be kind."' in engine.difference(flow("Be kind."), live={"draft"}).diff


def pydantic_ai_client(arguments, **options):
    toolset = MCPToolset(StdioTransport(sys.executable, arguments, keep_alive=False), **options)
    return KitaruAgent(Agent("test", toolsets=[toolset])).run("Tea")


async def openai_agents_client(arguments):
    command = {"command": sys.executable, "args": arguments}
    async with MCPServerStdio(command, client_session_timeout_seconds=60) as server:
        return await KitaruRunner(agents.Agent("clerk", model=scripted(), mcp_servers=[server])).run("Tea")


@pytest.mark.parametrize(
    "client", [pydantic_ai_client, lambda given: pydantic_ai_client(given, id="shop"), openai_agents_client]
)
def test_no_mcp_server_is_started(engine, tmp_path, client):
    async def flow():
        await client(["-c", SERVER, str(tmp_path / "starts")])

    assert engine.run(flow) == "completed", engine.ending
    before = Path(tmp_path, "starts").read_text()
    assert engine.reaches(flow) == [] and "order_tool" in engine.names
    assert Path(tmp_path, "starts").read_text() == before
