"""Each adapter in memory: a scripted model, tools in parallel, a retry and an approval."""

import asyncio
import itertools
import random
from collections import Counter
from datetime import UTC, datetime, timedelta
from typing import Any, TypedDict

import agents
import pydantic_ai
import pytest
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from kitaru.adapters.langgraph import KitaruGraphRunner
from kitaru.adapters.openai_agents import KitaruRunner
from kitaru.adapters.pydantic_ai import KitaruAgent
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.graph import START, StateGraph
from pydantic_ai.models.function import FunctionModel

import kitaru
from kitaru import flow
from kitaru.testing import run

NOW = datetime(2030, 1, 1, tzinfo=UTC)
TURNS = [[("search", {"query": "a"}), ("search", {"query": "b"})], [("pay", {"to": "shop"})]]


class World:
    def __init__(self):
        self.effects = Counter()

    def reply(self, turn):
        self.effects[f"request {turn}"] += 1
        return TURNS[turn] if turn < len(TURNS) else []

    def tools(self):
        def search(query: str) -> str:
            """Search."""
            self.effects[query] += 1
            if (query, self.effects[query]) == ("a", 1):
                raise ConnectionError
            return query

        def pay(to: str) -> str:
            """Pay."""
            self.effects[to] += 1
            return to

        return search, pay


def with_pydantic_ai(world, prompt, **settings):
    def respond(messages, info):
        calls = world.reply(sum(message.kind == "response" for message in messages))
        parts = [pydantic_ai.ToolCallPart(*call) for call in calls]
        return pydantic_ai.ModelResponse(parts or [pydantic_ai.TextPart("done")])

    search, pay = world.tools()
    tools = [search, pydantic_ai.Tool(pay, requires_approval=True)]
    agent = pydantic_ai.Agent(FunctionModel(respond), name="scout", tools=tools)
    return KitaruAgent(agent, **settings).run_sync(prompt).output


def with_openai_agents(world, prompt, **settings):
    def respond(call):
        turn = len({item["call_id"].split("-")[0] for item in call.input if "call_id" in item})
        calls = [function_call(*one, call_id=f"{turn}-{i}") for i, one in enumerate(world.reply(turn))]
        return calls or [assistant_message("done")]

    search, pay = world.tools()
    tools = [
        agents.function_tool(search, failure_error_function=None),
        agents.function_tool(pay, needs_approval=True),
    ]
    agent = agents.Agent("scout", model=ScriptedModel([ModelStep.respond(respond)] * 3), tools=tools)
    return asyncio.run(KitaruRunner(agent, **settings).run(prompt)).final_output


class ChatModel(BaseChatModel):
    world: Any

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        turn = sum(message.type == "ai" for message in messages)
        asked = enumerate(self.world.reply(turn))
        calls = [{"name": name, "args": args, "id": f"{turn}-{i}"} for i, (name, args) in asked]
        return ChatResult(
            generations=[ChatGeneration(message=AIMessage("" if calls else "done", tool_calls=calls))]
        )


def with_langgraph(world, prompt, **settings):
    middleware = [HumanInTheLoopMiddleware({"pay": True})]
    agent = create_agent(ChatModel(world=world), world.tools(), name="scout", middleware=middleware)
    return KitaruGraphRunner(agent, **settings).invoke({"messages": [("user", prompt)]})["messages"][-1].text


ADAPTERS = [with_pydantic_ai, with_openai_agents, with_langgraph]
RETRY = {"tool_checkpoint_config": {"retries": 1, "retry_delay": 3600}}


# Without granular checkpoints, LangGraph's adapter neither records nor retries a tool.
@pytest.mark.parametrize(
    ("ask", "granular"), [*itertools.product(ADAPTERS, [True]), *itertools.product(ADAPTERS[:2], [False])]
)
def test_an_agent_runs_once_and_raises_no_alarm(ask, granular):
    world = World()
    job = flow(lambda: ask(world, "go", granular_checkpoints=granular, **RETRY))
    outcome = run(job, answers={"approve_pay": True}, now=NOW, check_determinism=True)
    assert outcome.result == "done"
    assert world.effects == {"request 0": 1, "request 1": 1, "request 2": 1, "a": 2, "b": 1, "shop": 1}
    assert outcome.ended_at == NOW + timedelta(hours=1)


@pytest.mark.parametrize("ask", ADAPTERS)
def test_a_prompt_that_changes_is_exposed(ask):
    world = World()
    job = flow(lambda: ask(world, f"go {random.random()}", **RETRY))
    with pytest.raises(kitaru.KitaruDivergenceError, match="is not deterministic"):
        run(job, check_determinism=True)
    assert world.effects["request 0"] == 1


def test_a_finished_node_of_a_graph_may_do_anything():
    class State(TypedDict):
        total: float

    rolls = []

    def roll(state):
        rolls.append(random.random())
        return {"total": state["total"] + rolls[-1]}

    graph = StateGraph(State).add_sequence([("one", roll), ("two", roll)]).add_edge(START, "one").compile()
    outcome = run(flow(lambda: KitaruGraphRunner(graph).invoke({"total": 0})), check_determinism=True)
    assert (len(rolls), outcome.result) == (2, {"total": rolls[0] + rolls[1]})
