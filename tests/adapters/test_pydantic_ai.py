"""KitaruAgent on the engine alone. Each `engine.run` is a new worker that knows only the journal."""

import asyncio
import json
import threading
import uuid
from dataclasses import dataclass, field

import pytest
from kitaru.adapters.pydantic_ai import KitaruAgent, llm, resolve_model
from pydantic import BaseModel, Field
from pydantic_ai import (
    Agent,
    ApprovalRequired,
    BinaryContent,
    DeferredToolRequests,
    FallbackExceptionGroup,
    FunctionToolset,
    ModelHTTPError,
    ModelResponse,
    ModelRetry,
    RunContext,
    TextPart,
    Tool,
    ToolCallPart,
    ToolReturn,
    UsageLimitExceeded,
    UsageLimits,
    UserError,
)
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.models.test import TestModel

import kitaru
from kitaru import checkpoint
from kitaru_zenml.engine import forks
from kitaru_zenml.engine.gates import PendingWait
from kitaru_zenml.engine.usage import Usage
from kitaru_zenml.engine.values import view

both_modes = pytest.mark.parametrize("granular", [True, False], ids=["granular", "whole"])
AT_ONCE = {"retries": 2, "retry_delay": 0}


class Script:
    """A model that makes the given calls, a list for each turn, and then says what they returned."""

    def __init__(self, *turns):
        self.turns = turns
        self.requests = 0
        self.model = FunctionModel(self.respond, stream_function=self.stream)

    async def respond(self, messages, info):
        self.requests += 1
        turn = sum(message.kind == "response" for message in messages)
        if turn < len(self.turns):
            return ModelResponse([ToolCallPart(name, args) for name, args in self.turns[turn]])
        parts = [part for message in messages for part in message.parts if part.part_kind == "tool-return"]
        return ModelResponse([TextPart(" ".join(str(part.content) for part in parts) or "nothing to say")])

    async def stream(self, messages, info):
        for index, part in enumerate((await self.respond(messages, info)).parts):
            if isinstance(part, TextPart):
                for letter in part.content:
                    yield letter
            else:
                yield {index: DeltaToolCall(part.tool_name, json.dumps(part.args))}

    def agent(self, *tools, **options):
        return Agent(self.model, name="scout", tools=tools, **options)


@dataclass
class Point:
    x: int
    tags: tuple = ()


@dataclass
class Notes:
    client: object = field(default_factory=threading.Lock)
    seen: list = field(default_factory=list)
    count: int = 0
    index: dict = field(default_factory=dict)


class Order(BaseModel):
    item: str
    id: uuid.UUID = Field(default_factory=uuid.uuid4)


@pytest.fixture
def ran():
    return []


@pytest.fixture
def search(ran):
    def search(query: str) -> str:
        ran.append(query)
        return query.upper()

    return search


def searches(*queries):
    return [[("search", {"query": query})] for query in queries]


def steps(engine):
    return [entry.name for entry in engine.history.calls.values() if entry.kind == "checkpoint"]


def usage(engine):
    return Usage.of(record for _, record in engine.history.attempts)


def twice(engine, work):
    """What `work` gives live, and what it gives on resume."""
    results = []

    def flow():
        results.append(work())
        kitaru.wait()

    assert engine.run(flow) == "paused", engine.ending
    assert engine.answer(flow) == "completed", engine.ending
    return results


def replay_with_new_arguments(engine, cut):
    fork = engine.another()
    with fork.journal.own() as writer:
        for fields, outcome in forks.inheritance(engine.history, cut, (), changed=True):
            writer.append("inherit", fields, outcome.payload())
    return fork


def test_each_request_and_tool_call_is_a_named_step_with_plain_json(engine, search):
    agent = KitaruAgent(Script(*searches("a", "b")).agent(search))
    engine.run(lambda: agent.run_sync("go").output)
    assert engine.result == "A B"
    request = "scout_model_request"
    assert steps(engine) == [request, "search_tool", f"{request}_2", "search_tool_2", f"{request}_3"]
    history = engine.history
    tool, last = history.named("search_tool_2"), history.named(f"{request}_3")
    assert (view(tool.claim.payload()), tool.outcome.payload()) == ({"query": "b"}, b'"B"')
    shown = view(last.claim.payload())["messages"]
    assert shown == [{"kind": "tool-return", "tool_name": "search", "content": "B"}]
    assert json.loads(last.outcome.payload())["parts"][0]["content"] == "A B"
    assert last.details["after"] == [tool.key]
    types = [history.definitions[entry.details["definition"]]["type"] for entry in (tool, last)]
    assert types == ["tool_call", "llm_call"]


@both_modes
def test_a_resume_repeats_nothing_and_gives_equal_messages(engine, search, ran, granular):
    script = Script(*searches("a", "b"))
    agent = KitaruAgent(script.agent(search), granular_checkpoints=granular)
    live, replayed = twice(engine, lambda: agent.run_sync("go"))
    assert (script.requests, ran) == (3, ["a", "b"])
    assert live.all_messages() == replayed.all_messages()
    assert live.usage == replayed.usage
    assert (usage(engine).requests, usage(engine).input_tokens) == (3, live.usage.input_tokens)
    assert granular or steps(engine) == ["scout_run"]


def test_structured_output_and_message_history(engine):
    agent = KitaruAgent(Agent(TestModel(), output_type=Point))
    keep = checkpoint(lambda messages: len(messages))

    def chat():
        first = agent.run_sync("one")
        second = agent.run_sync("two", message_history=first.all_messages())
        return second.output, keep(second.all_messages())

    live, replayed = twice(engine, chat)
    assert live == replayed == (Point(0), 6)


@both_modes
@pytest.mark.parametrize(
    "value",
    [
        Point(1, ("a",)),
        None,
        {"kind": "tool-return"},
        ToolReturn("seen", content=[BinaryContent(b"\xff", media_type="image/png")], metadata=Point(2)),
        "x" * 3_000_000,
    ],
    ids=["dataclass", "none", "lookalike", "tool_return", "huge"],
)
def test_a_tools_result_keeps_its_type(engine, ran, value, granular):
    def give():
        ran.append("give")
        return value

    bare = Script([("give", {})]).agent(give)
    agent = KitaruAgent(bare, granular_checkpoints=granular)
    results = [*twice(engine, lambda: agent.run_sync("go")), bare.run_sync("go")]
    live, replayed, expected = ([part.content for part in r.all_messages()[2].parts] for r in results)
    assert live == replayed == expected
    assert len(ran) == 2


def test_an_unstorable_result_fails_once(engine, ran):
    def give():
        ran.append("give")
        return threading.Lock()

    agent = KitaruAgent(Script([("give", {})]).agent(give), tool_checkpoint_config=AT_ONCE)
    assert engine.run(lambda: agent.run_sync("go").output) == "failed"
    assert "give_tool cannot be stored" in str(engine.ending.error)
    assert ran == ["give"]


def test_a_huge_result_is_stored_whole(engine, ran):
    page = "0123456789" * 1_000_000

    def give():
        ran.append("give")
        return page

    agent = KitaruAgent(Script([("give", {})]).agent(give), tool_checkpoint_config=AT_ONCE)
    assert twice(engine, lambda: agent.run_sync("go").output == page) == [True, True]
    assert ran == ["give"]


@pytest.mark.parametrize("warmth", [[True, False], [False, True]], ids=["warm first", "cold first"])
def test_an_mcp_tool_cache_may_be_warm_in_one_worker_and_cold_in_the_next(engine, ran, warmth):
    from mcp.server.mcpserver import MCPServer
    from pydantic_ai.mcp import MCPToolset

    server, script = MCPServer("shop"), Script([("order", {"item": "tea"})], [("order", {"item": "jam"})])
    workers = iter(warmth)

    @server.tool()
    def order(item: str) -> str:
        ran.append(item)
        return item.upper()

    async def work():
        async with MCPToolset(server, id="shop") as toolset:
            if next(workers):
                await toolset.list_tools()
            return (await KitaruAgent(script.agent(toolsets=[toolset])).run("go")).output

    assert twice(engine, lambda: asyncio.run(work())) == ["TEA JAM", "TEA JAM"]
    assert (ran, script.requests) == (["tea", "jam"], 3)


def test_model_retry_runs_the_body_once(engine, ran):
    def picky():
        ran.append("picky")
        raise ModelRetry("no")

    agent = KitaruAgent(Script([("picky", {})]).agent(picky), tool_checkpoint_config=AT_ONCE)
    live, replayed = twice(engine, lambda: agent.run_sync("go").all_messages())
    assert (ran, live) == (["picky"], replayed)


@both_modes
@pytest.mark.parametrize(
    ("error", "attempts"),
    [
        (UserError("no"), 1),
        *((ModelHTTPError(status, "m"), 3) for status in (408, 409, 429, 500)),
        *((ModelHTTPError(status, "m"), 1) for status in (400, 401)),
        (FallbackExceptionGroup("all", [ModelHTTPError(401, "m"), ModelHTTPError(403, "n")]), 1),
        (FallbackExceptionGroup("all", [ModelHTTPError(401, "m"), ModelHTTPError(503, "n")]), 3),
    ],
)
def test_only_a_retryable_error_uses_retries(engine, ran, error, attempts, granular):
    def broken(messages, info):
        ran.append("request")
        raise error

    agent = KitaruAgent(
        Agent(FunctionModel(broken)), model_checkpoint_config=AT_ONCE, granular_checkpoints=granular
    )
    assert engine.run(lambda: agent.run_sync("go").output) == "failed"
    assert (len(ran), type(engine.ending.error)) == (attempts, type(error))
    engine.retry(lambda: agent.run_sync("go").output)
    assert len(ran) == 2 * attempts


def test_a_tools_own_config_is_laid_over_the_shared_one(engine, ran):
    def flaky():
        ran.append("flaky")
        raise OSError

    agent = KitaruAgent(
        Script([("flaky", {})]).agent(flaky),
        tool_checkpoint_config=AT_ONCE,
        tool_checkpoint_config_by_name={"flaky": {"retries": 3}},
    )
    engine.run(lambda: agent.run_sync("go").output)
    assert len(ran) == 4


def test_a_tool_that_is_no_checkpoint_can_wait(engine):
    def ask():
        return kitaru.wait("Which?")

    agent = KitaruAgent(Script([("ask", {})]).agent(ask), tool_checkpoint_config_by_name={"ask": False})
    assert engine.run(lambda: agent.run_sync("go").output) == "paused"
    engine.answer(lambda: agent.run_sync("go").output, "blue")
    assert engine.result == "blue"


@pytest.mark.parametrize(
    "options",
    [
        {"model_checkpoint_config": {"retrys": 1}},
        {"tool_checkpoint_config": {"retries": -1}},
        {"tool_checkpoint_config": {"runtime": "isolated"}},
        {"tool_checkpoint_config_by_name": {"search": 3}},
    ],
)
def test_a_bad_config_is_refused(options):
    with pytest.raises(kitaru.KitaruUsageError, match=next(iter(options))):
        KitaruAgent(Agent("test"), **options)


def test_toolsets_need_no_id_and_may_come_with_the_run_as_may_the_model(engine, search, ran):
    def other():
        ran.append("other")

    def late():
        ran.append("late")

    script = Script([("web_search", {"query": "a"}), ("other", {}), ("late", {})])
    toolsets = [FunctionToolset([search]).prefixed("web"), lambda ctx: FunctionToolset([other])]
    agent = KitaruAgent(Agent(toolsets=toolsets))
    twice(engine, lambda: agent.run_sync("go", model=script.model, toolsets=[FunctionToolset([late])]))
    assert (sorted(ran), script.requests) == (["a", "late", "other"], 2)
    assert "web_search_tool" in steps(engine)


def test_instructions_settings_and_generated_defaults_may_change_during_a_pause(engine, ran):
    def place(order: Order, note: str):
        ran.append(order.item)

    script = Script([("place", {"order": {"item": "tea"}, "note": ""})])
    bare = script.agent(place, instructions=lambda: str(uuid.uuid4()))
    bare.system_prompt(lambda: str(uuid.uuid4()))
    agent = KitaruAgent(bare)
    twice(engine, lambda: agent.run_sync("go", model_settings={"extra_headers": {"k": str(uuid.uuid4())}}))
    assert (ran, script.requests) == (["tea"], 2)


@both_modes
def test_another_prompt_on_resume_is_a_divergence(engine, granular):
    agent = KitaruAgent(Script().agent(), granular_checkpoints=granular)
    prompts = iter(["pay alice", "pay bob"])
    with pytest.raises(kitaru.KitaruDivergenceError, match="pay bob"):
        twice(engine, lambda: agent.run_sync(next(prompts)))


def test_concurrent_runs_with_different_deps_share_nothing(engine):
    delays = {"a": 0.03, "b": 0}

    async def whose(ctx: RunContext[str]):
        await asyncio.sleep(delays[ctx.deps])
        return ctx.deps

    agent = KitaruAgent(Script([("whose", {})]).agent(whose))

    async def both():
        results = await asyncio.gather(agent.run("go", deps="a"), agent.run("go", deps="b"))
        delays.update(a=0, b=0.03)
        return [result.output for result in results]

    assert twice(engine, lambda: asyncio.run(both())) == [["a", "b"], ["a", "b"]]


@both_modes
def test_what_tools_change_in_deps_is_put_back(engine, granular):
    async def note(ctx: RunContext[Notes], word: str, delay: float = 0):
        ctx.deps.seen.append(Point(len(word)))
        await asyncio.sleep(delay)
        ctx.deps.count += 1
        ctx.deps.index.setdefault("words", set()).add(word)
        ctx.deps.index["last"] = word

    first = [("note", {"word": "slow", "delay": 0.02}), ("note", {"word": "quick"})]
    agent = KitaruAgent(Script(first, first).agent(note), granular_checkpoints=granular)

    def work():
        agent.run_sync("go", deps=(notes := Notes()))
        return notes.seen, notes.count, notes.index

    live, replayed = twice(engine, work)
    assert live == replayed == ([Point(4), Point(5)] * 2, 4, {"words": {"slow", "quick"}, "last": "slow"})


def test_storage_is_linear_in_turns_even_when_deps_grow(engine):
    async def note(ctx: RunContext[Notes]):
        ctx.deps.seen.append("x" * 500)

    def stored(turns):
        agent, fresh = KitaruAgent(Script(*[[("note", {})]] * turns).agent(note)), engine.another()
        assert fresh.run(lambda: agent.run_sync("go", deps=Notes()).output) == "completed"
        return sum(len(json.dumps(record.fields)) + len(record.payload()) for record in fresh.journal.read())

    assert stored(32) < 4.1 * stored(8)


@pytest.mark.parametrize("wrap", [KitaruAgent, lambda agent: agent], ids=["wrapped", "bare"])
def test_an_agent_in_a_tool_counts_towards_usage_and_limits_on_resume(engine, wrap):
    inner = Script()
    helper = wrap(Agent(inner.model, name="inner"))

    async def consult(ctx: RunContext):
        return (await helper.run("think", usage=ctx.usage)).output

    agent = KitaruAgent(Script([("consult", {}), ("consult", {})]).agent(consult))

    def work():
        with pytest.raises(UsageLimitExceeded):
            agent.run_sync("go", usage_limits=UsageLimits(request_limit=3))
        return agent.run_sync("go").usage

    live, replayed = twice(engine, work)
    assert live == replayed
    assert (live.requests, inner.requests, usage(engine).requests) == (4, 4, 7)
    if wrap is KitaruAgent:
        parent = engine.history.named("inner_model_request").details["parent"]
        assert engine.history.calls[parent].details["label"] == "consult_tool"


def test_inside_a_checkpoint_calls_are_children_that_a_retry_reuses(engine, search, ran):
    script = Script(*searches("a"))
    agent = KitaruAgent(script.agent(search))
    prompts = ["other", "go", "go"]

    @checkpoint(retries=2, retry_delay=0)
    def research():
        output = agent.run_sync(prompts.pop()).output
        assert not prompts
        return output

    engine.run(research)
    assert (engine.result, script.requests, ran) == ("A", 4, ["a", "a"])
    assert engine.history.named("search_tool").details["parent"] == engine.history.named("research").key


@both_modes
@pytest.mark.parametrize("output_type", [str, [str, DeferredToolRequests]], ids=["text", "deferred"])
def test_approvals_are_gates_that_show_the_call(engine, search, ran, granular, output_type):
    def pay(to: str):
        ran.append(to)
        return "paid"

    def refund(ctx: RunContext):
        if not ctx.tool_call_approved:
            raise ApprovalRequired({"why": "large"})
        ran.append("refund")

    script = Script([("search", {"query": "a"}), ("pay", {"to": "bob"}), ("refund", {})])
    bare = script.agent(search, Tool(pay, requires_approval=True), refund, output_type=output_type)
    agent = KitaruAgent(bare, granular_checkpoints=granular)
    asked = {}
    status = engine.run(flow := lambda: agent.run_sync("go").output)
    while status == "paused":
        gate = PendingWait.of(engine.ending.waiting)
        asked[gate.name] = gate
        status = engine.answer(flow, gate.name == "approve_pay")
    assert asked["approve_pay"].question == 'Allow scout to call pay(to="bob")?'
    assert asked["approve_pay"].metadata == {"agent": "scout", "tool": "pay", "arguments": {"to": "bob"}}
    assert asked["approve_pay"].schema == {"type": "boolean"}
    assert asked["approve_refund"].metadata["details"] == {"why": "large"}
    assert "paid" in engine.result and "denied" in engine.result
    assert (ran, script.requests, usage(engine).requests) == (["a", "bob"], 2, 2)


def test_an_approval_inside_a_checkpoint_says_why_it_cannot_pause(engine, search):
    script = Script(*searches("a"))
    agent = KitaruAgent(script.agent(Tool(search, requires_approval=True)))
    assert engine.run(checkpoint(lambda: agent.run_sync("go").output)) == "failed"
    assert "Tool search needs approval" in str(engine.ending.error)


def test_a_cancel_stops_the_agent_before_its_next_call(engine):
    script = Script([("stop", {})])
    agent = KitaruAgent(script.agent(Tool(lambda: engine.cancel(), name="stop")))
    assert (engine.run(lambda: agent.run_sync("go").output), script.requests) == ("cancelled", 1)


def test_an_override_of_a_tool_is_its_result_and_reaches_the_model(engine, ran):
    def locate() -> Point:
        ran.append("locate")
        return Point(1)

    script = Script([("locate", {})])
    agent = KitaruAgent(script.agent(locate))
    engine.run(flow := lambda: agent.run_sync("go").output)
    fork = engine.fork("locate_tool", locate_tool={"x": 7})
    fork.run(flow)
    assert (fork.result, ran, script.requests) == (str(Point(7)), ["locate"], 3)
    fork = engine.fork("scout_model_request_2", scout_model_request_2="as I say")
    fork.run(flow)
    assert (fork.result, script.requests) == ("as I say", 3)


def test_a_replay_with_other_deps_reaches_the_tool_and_runs_nothing_earlier(engine, search, ran):
    def region(ctx: RunContext[str]):
        return ctx.deps

    script = Script(*searches("a"), [("region", {})])
    agent = KitaruAgent(script.agent(search, region))
    engine.run(lambda: agent.run_sync("go", deps="east").output)
    fork = replay_with_new_arguments(engine, "scout_model_request_3")
    fork.run(lambda: agent.run_sync("go", deps="west").output)
    assert (fork.result, ran, script.requests, usage(fork).requests) == ("A west", ["a"], 4, 1)


@pytest.mark.parametrize("change", [{"user_prompt": "other"}, {"instructions": "Be brief."}])
def test_a_replay_reuses_no_request_that_its_change_has_reached(engine, search, change):
    script = Script(*searches("a", "b"))
    agent = KitaruAgent(script.agent(search))
    engine.run(lambda: agent.run_sync("go").output)
    replay_with_new_arguments(engine, "search_tool_2").run(
        lambda: agent.run_sync(**{"user_prompt": "go"} | change).output
    )
    assert script.requests == 6


def text_of(event):
    if event.event_kind == "part_start" and isinstance(event.part, TextPart):
        return event.part.content
    return getattr(getattr(event, "delta", None), "content_delta", "")


async def by_run_stream(agent, show):
    async with agent.run_stream("go") as result:
        async for text in result.stream_text(delta=True, debounce_by=None):
            show(text)


async def by_events(agent, show):
    async with agent.run_stream_events("go") as events:
        async for event in events:
            show(text_of(event))


async def by_iter(agent, show):
    async with agent.iter("go") as run:
        async for node in run:
            if Agent.is_model_request_node(node):
                async with node.stream(run.ctx) as events:
                    async for event in events:
                        show(text_of(event))


async def by_handler(agent, show):
    async def handler(ctx, events):
        async for event in events:
            show(text_of(event))

    await agent.run("go", event_stream_handler=handler)


readers = pytest.mark.parametrize("read", [by_run_stream, by_events, by_iter, by_handler])


@both_modes
@readers
def test_tokens_show_before_the_checkpoint_ends_and_are_replayed(engine, ran, read, granular):
    shown = []

    async def stream(messages, info):
        ran.append("request")
        yield "one "
        async with asyncio.timeout(5):
            while "one " not in shown:
                await asyncio.sleep(0.001)
        yield "two"

    agent = KitaruAgent(Agent(FunctionModel(stream_function=stream)), granular_checkpoints=granular)
    twice(engine, lambda: asyncio.run(read(agent, shown.append)))
    assert ("".join(shown), ran, usage(engine).requests) == ("one twoone two", ["request"], 1)


@readers
def test_a_streamed_run_pauses_for_approval(engine, search, ran, read):
    script, shown = Script(*searches("a")), []
    agent = KitaruAgent(script.agent(Tool(search, requires_approval=True)))
    assert engine.run(lambda: read(agent, shown.append)) == "paused"
    assert engine.answer(lambda: read(agent, shown.append)) == "completed"
    assert ("".join(shown), ran, script.requests) == ("A", ["a"], 2)


@both_modes
@readers
@pytest.mark.parametrize("leave", [kitaru.wait, lambda: 1 / 0], ids=["pause", "failure"])
def test_a_reader_that_leaves_midway_never_gets_a_cut_response_later(engine, read, leave, granular):
    async def stream(messages, info):
        for word in ("one ", "two ", "three"):
            yield word
            await asyncio.sleep(0.005)

    agent = KitaruAgent(Agent(FunctionModel(stream_function=stream)), granular_checkpoints=granular)
    shown = []

    def show(text):
        if text and not shown and (leave is kitaru.wait or engine.ending is None):
            leave()
        shown.extend(text)

    again = engine.answer if engine.run(lambda: read(agent, show)) == "paused" else engine.retry
    assert again(lambda: read(agent, show)) == "completed"
    assert "".join(shown) == "one two three"


@pytest.mark.parametrize(("before", "attempts"), [([], 3), (["half"], 1)])
def test_a_stream_is_retried_only_until_it_has_shown_something(engine, ran, before, attempts):
    async def stream(messages, info):
        ran.append("request")
        for text in before:
            yield text
        raise ModelHTTPError(500, "m")

    agent = KitaruAgent(Agent(FunctionModel(stream_function=stream)), model_checkpoint_config=AT_ONCE)
    assert engine.run(lambda: by_run_stream(agent, print)) == "failed"
    assert (len(ran), type(engine.ending.error)) == (attempts, ModelHTTPError)


def test_a_stream_that_its_reader_cancels_is_recorded_as_far_as_it_went(engine, ran):
    async def stream(messages, info):
        ran.append("request")
        for _ in range(1000):
            yield "more "
            await asyncio.sleep(0.005)
        ran.append("end")

    agent = KitaruAgent(Agent(FunctionModel(stream_function=stream)))

    async def glance():
        async with agent.run_stream("go") as result:
            async for _ in result.stream_text(delta=True, debounce_by=None):
                await result.cancel()
                break

    twice(engine, lambda: asyncio.run(glance()))
    assert ran == ["request"]


@both_modes
def test_a_run_that_the_flow_timed_out_repeats_no_finished_call(engine, search, ran, granular):
    async def hang():
        await asyncio.sleep(60)

    script = Script(*searches("a"), [("hang", {})])
    agent = KitaruAgent(script.agent(search, hang), granular_checkpoints=granular)

    async def impatient():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(agent.run("go"), 0.3)

    twice(engine, lambda: asyncio.run(impatient()))
    assert (ran, script.requests) == (["a"], 2)


def test_run_stream_sync(engine, search):
    script = Script(*searches("a"))
    agent = KitaruAgent(script.agent(search))
    assert twice(engine, lambda: agent.run_stream_sync("go").get_output()) == ["A", "A"]
    assert script.requests == 2


def test_streaming_outside_a_flow_is_refused():
    with pytest.raises(kitaru.KitaruContextError, match="@flow"):
        KitaruAgent(Agent("test")).run_stream("go")


@pytest.mark.parametrize(("status", "attempts"), [(401, 1), (429, 2)])
def test_llm_retries_only_what_may_pass(engine, ran, status, attempts):
    def refuse(messages, info):
        ran.append("request")
        raise ModelHTTPError(status, "m")

    assert engine.run(lambda: llm("hi", model=FunctionModel(refuse), retries=1)) == "failed"
    assert len(ran) == attempts


def test_llm_is_one_priced_checkpoint_even_in_an_async_flow(engine, ran):
    def respond(messages, info):
        ran.append(info.instructions)
        return ModelResponse([TextPart("hello")], provider_name="openai")

    async def ask():
        return llm("hi", model=FunctionModel(respond, model_name="gpt-4o"), system="Be kind.")

    assert twice(engine, lambda: asyncio.run(ask())) == ["hello", "hello"]
    assert (ran, steps(engine)) == (["Be kind."], ["llm"])
    assert usage(engine).cost_usd > 0


@pytest.mark.parametrize(
    ("name", "system"),
    [
        ("anthropic:claude-sonnet-4-6", "anthropic"),
        ("openai:gpt-4o", "openai"),
        ("gemini:gemini-2.5-flash", "google"),
        ("ollama:llama3.3", "ollama"),
    ],
)
def test_model_strings_resolve(monkeypatch, name, system):
    monkeypatch.delenv("OLLAMA_BASE_URL", raising=False)
    for provider in ("ANTHROPIC", "OPENAI", "GOOGLE"):
        monkeypatch.setenv(f"{provider}_API_KEY", "unused")
    model = resolve_model(name)
    assert (model.system, model.model_name) == (system, name.partition(":")[2])
