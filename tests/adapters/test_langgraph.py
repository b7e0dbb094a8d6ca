"""KitaruGraphRunner on the engine alone. Each `engine.run` is a new worker that knows only the journal."""

import asyncio
import operator
import subprocess
import sys
import threading
import time
from collections import Counter
from typing import Annotated, Any, TypedDict

import pytest
from kitaru.adapters.langgraph import KitaruGraphRunner
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.tools import ToolRuntime, tool
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage, RemoveMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.prebuilt import ToolNode
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, RetryPolicy, Send, interrupt
from pydantic import BaseModel

import kitaru
from kitaru_zenml.engine.gates import PendingWait
from kitaru_zenml.errors import KitaruContextError, KitaruDivergenceError, KitaruUsageError

GO = {"messages": [("user", "go")]}
THREAD = {"configurable": {"thread_id": "t"}}


class Log(TypedDict):
    log: Annotated[list, operator.add]


class Verdict(BaseModel):
    ok: bool


class Model(BaseChatModel):
    """Makes the given calls, and then repeats what it has been told."""

    seen: Any
    calls: list = []  # noqa: RUF012

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        self.seen.append("request")
        calls = tool_calls(*self.calls) if messages[-1].type == "human" else []
        message = AIMessage(
            "" if calls else " ".join(message.text for message in messages if message.type != "ai"),
            tool_calls=calls,
            usage_metadata={"input_tokens": 1000, "output_tokens": 10, "total_tokens": 1010},
            response_metadata={"model_name": "gpt-4o", "model_provider": "openai"},
        )
        return ChatResult(generations=[ChatGeneration(message=message)])


class Streaming(Model):
    def _stream(self, messages, stop=None, run_manager=None, **options):
        self.seen.append("request")
        return (ChatGenerationChunk(message=AIMessageChunk(letter)) for letter in "abc")


def tool_calls(*calls):
    return [{"name": name, "args": args, "id": str(index)} for index, (name, args) in enumerate(calls)]


def chain(*nodes, state=Log, **options):
    return StateGraph(state).add_sequence(nodes).add_edge(START, nodes[0].__name__).compile(**options)


def question(engine):
    return PendingWait.of(engine.ending.waiting).question


def answer_all(engine, flow, answer=str.upper):
    status = engine.run(flow)
    while status == "paused":
        status = engine.answer(flow, answer(question(engine)))
    return engine.result


@pytest.fixture
def seen():
    return []


@pytest.fixture
def pay(seen):
    @tool
    def pay(to: str) -> str:
        """Pay."""
        seen.append(to)
        return f"paid {to}"

    return pay


@pytest.fixture(params=["sync", "async"])
def call(request):
    def call(graph, *args, **options):
        runner = graph if isinstance(graph, KitaruGraphRunner) else KitaruGraphRunner(graph)
        if request.param == "sync":
            return runner.invoke(*args, **options)
        return asyncio.run(runner.ainvoke(*args, **options))

    return call


def ask(state):
    return {"log": [interrupt("sure?")]}


def test_a_finished_node_never_runs_again(engine, call, seen):
    def first(state):
        seen.append("first")
        return {"log": [(1, 2)]}

    def second(state):
        seen.append("second")
        if seen.count("second") == 1:
            engine.crash()
        return {"log": [2]}

    def flow():
        return call(chain(first, second), {"log": []})

    with pytest.raises(kitaru.errors.KitaruError):
        engine.run(flow)
    engine.run(flow)
    assert (engine.result, seen) == ({"log": [(1, 2), 2]}, ["first", "second", "second"])
    assert engine.names[-2:] == ["first", "second"]


def test_a_checkpoint_and_a_flow_return_a_messages_text(engine, seen):
    @kitaru.checkpoint
    def say():
        return Model(seen=seen).invoke("hi").text

    def flow():
        text = say()
        kitaru.wait(prompt="end?")
        return text

    result = answer_all(engine, flow)
    assert (result, type(result), seen) == ("hi", type(AIMessage("").text), ["request"])


def test_an_agent_repeats_no_recorded_call_wherever_its_journal_ends(engine, call, seen, pay):
    """A worker does not wait for the records of an agent's nodes, so they may be what a crash takes."""

    model = Model(seen=seen, calls=[("pay", {"to": "bob"}), ("pay", {"to": "eve"})])
    agent = create_agent(model, [pay])

    def flow():
        return call(agent, GO)["messages"][-1].text

    engine.run(flow)
    records = list(engine.journal.read())[1:-1]
    for length in range(len(records)):
        survivor = engine.another()
        with survivor.journal.own() as writer:
            for record in records[:length]:
                writer.append(record.kind, record.fields, record.payload())
        steps = [entry for entry in survivor.history.calls.values() if entry.kind == "checkpoint"]
        seen.clear()
        survivor.run(flow)
        assert (survivor.result, len(seen)) == (engine.result, 4 - sum(bool(step.outcome) for step in steps))


def test_calls_before_an_interrupt_are_not_repeated(engine, call, seen, pay):
    def work(state):
        said = Model(seen=seen).invoke("hi").text, pay.invoke({"to": "bob"})
        return {"log": [*said, interrupt("one"), interrupt({"n": 2})]}

    answers = {"one": None, '{"n": 2}': [1]}
    result = answer_all(engine, lambda: call(chain(work), {"log": []}), answers.get)
    assert (result["log"], seen) == (["hi", "paid bob", None, [1]], ["request", "bob"])
    [request] = engine.history.named("LangGraph_model_request").outcome.fields["requests"]
    assert (request["input_tokens"], request["cost_usd"]) == (1000, pytest.approx(0.0026))


@pytest.mark.parametrize("handles_errors", [True, False])
def test_a_tool_node_pays_once_and_asks_both_questions(engine, call, seen, pay, handles_errors):
    @tool
    def check(what: str) -> str:
        """Ask."""
        time.sleep(0.02 * (what == "a"))
        return interrupt(what)

    node = ToolNode([pay, check], handle_tool_errors=handles_errors)
    graph = StateGraph(MessagesState).add_node(node).add_edge(START, "tools").compile()
    calls = tool_calls(("pay", {"to": "bob"}), ("check", {"what": "a"}), ("check", {"what": "b"}))
    result = answer_all(engine, lambda: call(graph, {"messages": [AIMessage("", tool_calls=calls)]}))
    assert ([message.text for message in result["messages"][1:]], seen) == (["paid bob", "A", "B"], ["bob"])


def test_sends_to_a_subgraph_each_get_their_own_answer(engine, call, seen):
    def before(state):
        time.sleep(0.02 * (state["log"] == ["a"]))
        seen.append(state["log"][0])

    def check(state):
        return {"log": [interrupt(state["log"][0])]}

    builder = StateGraph(Log).add_node("inner", chain(before, check))
    graph = builder.add_conditional_edges(
        START, lambda _: [Send("inner", {"log": [x]}) for x in "abc"]
    ).compile()
    assert answer_all(engine, lambda: call(graph, {"log": []})) == {"log": list("aAbBcC")}
    assert sorted(seen) == list("abc")


def test_a_node_beside_an_interrupt_finishes_before_the_pause(engine, seen):
    async def slow(state):
        seen.append("began")
        await asyncio.sleep(0.1)
        return {"log": ["slow"]}

    async def late(state):
        await asyncio.sleep(0.02)
        return ask(state)

    graph = (
        StateGraph(Log)
        .add_node(slow)
        .add_node(late)
        .add_edge(START, "slow")
        .add_edge(START, "late")
        .compile()
    )
    assert answer_all(engine, lambda: KitaruGraphRunner(graph).ainvoke({"log": []})) == {
        "log": ["SURE?", "slow"]
    }
    assert seen == ["began"]


def test_a_node_that_swallows_the_pause_is_not_recorded(engine, call):
    def careless(state):
        try:
            return ask(state)
        except BaseException:
            return {"log": ["swallowed"]}

    assert answer_all(engine, lambda: call(chain(careless), {"log": []})) == {"log": ["SURE?"]}


def test_a_tool_jumps_to_the_outer_graph(engine, call, seen):
    @tool
    def hand_off(runtime: ToolRuntime) -> Command:
        """Leave."""
        seen.append("left")
        return Command(graph=Command.PARENT, goto=[Send("desk", {"from": "tool"})])

    agent = create_agent(Model(seen=seen, calls=[("hand_off", {})]), [hand_off])
    builder = StateGraph(MessagesState).add_node("agent", agent).add_edge(START, "agent")
    graph = builder.add_node("desk", lambda given: {"messages": [interrupt(given["from"])]}).compile()
    assert answer_all(engine, lambda: call(graph, GO))["messages"][-1].text == "TOOL"
    assert seen == ["request", "left"]
    assert all(record.kind == "done" for _, record in engine.history.attempts)


@pytest.mark.parametrize("reducer", [add_messages, lambda old, new: add_messages(old, new)])
def test_messages_keep_their_ids(engine, call, reducer):
    def say(state):
        return {"messages": [AIMessage("one"), AIMessage("two")]}

    def trim(state):
        return {"messages": [RemoveMessage(state["messages"][1].id)]}

    graph = chain(say, trim, state=TypedDict("State", {"messages": Annotated[list, reducer]}))
    results = []

    def flow():
        results.append(call(graph, {"messages": [HumanMessage("go")]}))
        kitaru.wait(prompt="end?")

    answer_all(engine, flow)
    assert results[0] == results[1]
    assert [message.text for message in results[1]["messages"]] == ["go", "two"]


def test_a_tools_message_comes_back_whole(engine, call, seen):
    @tool(response_format="content_and_artifact")
    def look() -> tuple:
        """Look."""
        return "found", {"rows": (1, 2)}

    agent = create_agent(Model(seen=seen, calls=[("look", {})]), [look])
    engine.run(lambda: call(agent, GO))
    message = engine.result["messages"][2]
    assert message == ToolMessage(
        "found", artifact={"rows": (1, 2)}, name="look", tool_call_id="0", id=message.id
    )


def test_the_functional_api(engine, seen):
    @task
    def double(number):
        seen.append(number)
        return number * 2

    @entrypoint()
    def work(numbers):
        return [future.result() for future in [double(number) for number in numbers]], interrupt("sure?")

    assert answer_all(engine, lambda: KitaruGraphRunner(work).invoke([1, 2, 1])) == ([2, 4, 2], "SURE?")
    assert sorted(seen) == [1, 1, 2]


def test_gathered_tasks_keep_their_results_when_timing_is_reversed(engine, seen):
    delays = [0, 0.03]

    @task
    async def ticket():
        seen.append("ticket")
        return len(seen)

    async def branch(delay):
        await asyncio.sleep(delay)
        return await ticket()

    @entrypoint()
    async def work(_):
        tickets = await asyncio.gather(*map(branch, delays))
        delays.reverse()
        interrupt("sure?")
        return tickets

    assert answer_all(engine, lambda: KitaruGraphRunner(work).ainvoke(0)) == [1, 2]


def test_a_batch_keeps_each_response(engine, call, seen):
    def work(state):
        return {"log": [message.text for message in Model(seen=seen).batch(list("abcd"))] + ask(state)["log"]}

    assert answer_all(engine, lambda: call(chain(work), {"log": []})) == {"log": [*"abcd", "SURE?"]}
    assert len(seen) == 4


@pytest.mark.parametrize("mode", ["batched", "per_call"])
def test_approvals_take_true_or_false(engine, call, seen, pay, mode):
    model = Model(seen=seen, calls=[("pay", {"to": "bob"}), ("pay", {"to": "eve"})])
    agent = create_agent(
        model, [pay], middleware=[HumanInTheLoopMiddleware({"pay": True}, interrupt_mode=mode)]
    )
    answer_all(engine, lambda: call(agent, GO), lambda asked: "eve" in asked)
    assert seen == ["request", "eve", "request"]


def test_an_interrupt_with_a_schema_checks_its_answer(engine):
    def judge(state):
        return {"log": [interrupt("ok?", response_schema=Verdict)]}

    def flow():
        return KitaruGraphRunner(chain(judge)).invoke({"log": []})

    engine.run(flow)
    assert engine.answer(flow, {"ok": "maybe"}) == "paused"
    engine.answer(flow, {"ok": True})
    assert engine.result == {"log": [Verdict(ok=True)]}


def test_a_graph_in_a_checkpoint_cannot_pause(engine):
    engine.run(kitaru.checkpoint(lambda: KitaruGraphRunner(chain(ask)).invoke({"log": []})))
    assert isinstance(engine.ending.error, KitaruContextError)


def test_a_nodes_retry_policy_and_then_a_retry(engine, call, seen):
    def flaky(state):
        seen.append("try")
        if len(seen) < 4:
            raise ConnectionError
        return {"log": ["worked"]}

    policy = RetryPolicy(initial_interval=0, jitter=False, max_attempts=2)
    graph = StateGraph(Log).add_node(flaky, retry_policy=policy).add_edge(START, "flaky").compile()
    assert engine.run(lambda: call(graph, {"log": []})) == "failed"
    engine.retry(lambda: call(graph, {"log": []}))
    assert (engine.result, len(seen)) == ({"log": ["worked"]}, 4)


def test_another_input_or_a_lost_node_is_a_divergence(engine):
    def first(state):
        return {}

    def renamed(state):
        return ask(state)

    engine.run(lambda: KitaruGraphRunner(chain(first, ask)).invoke({"log": []}))
    with pytest.raises(KitaruDivergenceError):
        engine.answer(lambda: KitaruGraphRunner(chain(first, ask)).invoke({"log": [1]}))
    with pytest.raises(KitaruDivergenceError):
        engine.run(lambda: KitaruGraphRunner(chain(first, renamed)).invoke({"log": []}))


def test_an_override_reaches_what_follows_it(engine, call, seen, pay):
    agent = create_agent(Model(seen=seen, calls=[("pay", {"to": "bob"})]), [pay], name="a")
    engine.run(lambda: call(agent, GO))
    fork = engine.fork("a_model_request_2", pay_tool="declined")
    fork.run(lambda: call(agent, GO))
    assert (fork.result["messages"][-1].text, seen[3:]) == ("go declined", ["request"])


def test_a_replay_from_a_node_keeps_those_before_it(engine, seen):
    def first(state):
        seen.append("first")

    def second(state):
        seen.append("second")

    def flow():
        return KitaruGraphRunner(chain(first, second)).invoke({"log": []})

    engine.run(flow)
    engine.fork("second").run(flow)
    assert seen == ["first", "second", "second"]


@pytest.mark.parametrize("survives", [True, False], ids=["stored", "lost with the process"])
def test_a_thread_keeps_its_conversation(engine, call, seen, survives):
    agents = [create_agent(Model(seen=seen), name="a", checkpointer=InMemorySaver())]
    agents[0].invoke({"messages": ["zero"]}, THREAD)

    def flow():
        call(agents[-1], {"messages": ["one"]}, THREAD)
        kitaru.wait(prompt="more?")
        return call(agents[-1], {"messages": ["two"]}, THREAD)["messages"][-1].content

    def said():
        return [message.text for message in agents[-1].get_state(THREAD).values["messages"][::2]]

    engine.run(flow)
    if not survives:
        agents.append(create_agent(Model(seen=seen), name="a", checkpointer=InMemorySaver()))
    engine.answer(flow)
    assert (engine.result, said(), len(seen)) == ("zero one two", ["zero", "one", "two"], 3)
    agents[-1].invoke({"messages": ["three"]}, THREAD)
    before = list(agents[-1].get_state_history(THREAD))
    assert answer_all(engine.fork("a_model_request"), flow) == "zero one two"
    assert list(agents[-1].get_state_history(THREAD)) == before


def test_a_replay_that_takes_nothing_over_leaves_the_thread_alone(engine, seen):
    agent = create_agent(Model(seen=seen), checkpointer=InMemorySaver())

    @kitaru.checkpoint
    def first():
        pass

    def flow():
        first()
        KitaruGraphRunner(agent).invoke(GO, THREAD)

    engine.run(flow)
    assert engine.fork("first").run(flow) == "completed"
    assert len(agent.get_state(THREAD).values["messages"]) == 2


def test_an_agent_in_a_tool_can_pause(engine, call, seen, pay):
    model = Model(seen=seen, calls=[("pay", {"to": "bob"})])
    inner = create_agent(model, [pay], middleware=[HumanInTheLoopMiddleware({"pay": True})])

    @tool
    def delegate() -> str:
        """Ask another agent."""
        return inner.invoke(GO)["messages"][-1].text

    outer = create_agent(Model(seen=seen, calls=[("delegate", {})]), [delegate])
    assert answer_all(engine, lambda: call(outer, GO), bool)["messages"][-1].text == "go go paid bob"
    assert Counter(seen) == {"request": 4, "bob": 1}


def test_bad_arguments_reach_the_model_as_in_the_bare_graph(engine, call, seen, pay):
    agent = create_agent(Model(seen=seen, calls=[("pay", {"whom": 1})]), [pay], name="a")
    bare = agent.invoke(GO)["messages"][-1].text
    engine.run(lambda: call(agent, GO))
    assert engine.result["messages"][-1].text == bare


def test_a_thread_that_moved_on_is_not_overwritten(engine):
    graph = chain(ask, checkpointer=InMemorySaver())

    def flow():
        return KitaruGraphRunner(graph).invoke({"log": []}, THREAD)

    engine.run(flow)
    graph.update_state(THREAD, {"log": ["other"]}, as_node="ask")
    engine.answer(flow)
    assert "has changed" in str(engine.ending.error)
    assert graph.get_state(THREAD).values == {"log": ["other"]}


def test_a_stream_is_live_and_a_replayed_one_has_the_same_text(engine, seen):
    shown, texts = threading.Event(), []

    class Waiting(Streaming):
        def _stream(self, *args, **options):
            for chunk in super()._stream(*args, **options):
                yield chunk
                assert shown.wait(5)

    def flow():
        texts.append([])
        for message, _ in KitaruGraphRunner(create_agent(Waiting(seen=seen))).stream(
            GO, stream_mode="messages"
        ):
            shown.set()
            texts[-1].append(message.text)
        kitaru.wait(prompt="end?")

    answer_all(engine, flow)
    assert ([list(filter(None, text)) for text in texts], seen) == ([["a", "b", "c"], ["abc"]], ["request"])


def test_a_node_that_reads_a_models_stream(engine, seen):
    def read(state):
        return {"log": ["".join(chunk.text for chunk in Streaming(seen=seen).stream("hi")), interrupt("a")]}

    async def read_async(state):
        return {
            "log": [
                "".join([chunk.text async for chunk in Streaming(seen=seen).astream("hi")]),
                interrupt("b"),
            ]
        }

    result = answer_all(engine, lambda: KitaruGraphRunner(chain(read, read_async)).ainvoke({"log": []}))
    assert (result["log"], len(seen)) == (["abc", "A", "abc", "B"], 2)


def test_whole_nodes_only(engine, seen, pay):
    agent = create_agent(Model(seen=seen, calls=[("pay", {"to": "bob"})]), [pay])
    engine.run(lambda: KitaruGraphRunner(agent, granular_checkpoints=False).invoke(GO))
    assert engine.names[-3:] == ["model", "tools", "model_2"]
    assert len(engine.history.named("model").outcome.fields["requests"]) == 1


def test_a_tool_that_is_no_checkpoint_is_a_part_of_its_node(engine, call, seen, pay):
    agent = create_agent(Model(seen=seen, calls=[("pay", {"to": "bob"})]), [pay])
    runner = KitaruGraphRunner(agent, tool_checkpoint_config_by_name={"pay": False})
    answer_all(engine, lambda: (call(runner, GO), kitaru.wait(prompt="end?")))
    assert (Counter(seen)["bob"], "pay_tool" in engine.names) == (1, False)


@pytest.mark.parametrize(
    "option", [{"interrupt_before": ["ask"]}, {"cache": InMemoryCache()}, {"store": InMemoryStore()}]
)
def test_what_cannot_be_durable_is_refused_before_the_run(option):
    outer = StateGraph(Log).add_node("inner", chain(ask, **option)).add_edge(START, "inner").compile()
    with pytest.raises(KitaruUsageError, match="cannot be made durable"):
        KitaruGraphRunner(outer)


def test_streaming_outside_a_flow_is_refused():
    with pytest.raises(KitaruContextError, match="outside a flow"):
        KitaruGraphRunner(chain(ask)).stream({"log": []})


def test_a_missing_extra_is_named():
    code = "import sys; sys.modules['langchain_core'] = None; import kitaru.adapters.langgraph"
    assert (
        "`langgraph` extra"
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )
