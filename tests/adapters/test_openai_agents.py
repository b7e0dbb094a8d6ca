"""KitaruRunner on the engine alone. Each `engine.run` is a new worker that knows only the journal."""

import asyncio
import json
import subprocess
import sys
import threading
import typing
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import agents
import pytest
from agents import (
    Agent,
    GuardrailFunctionOutput,
    RunConfig,
    RunContextWrapper,
    Runner,
    SQLiteSession,
    ToolGuardrailFunctionOutput,
    function_tool,
    handoff,
    input_guardrail,
    output_guardrail,
    tool_input_guardrail,
)
from agents.mcp import MCPServer
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from kitaru.adapters.openai_agents import KitaruRunner
from mcp.types import CallToolResult, TextContent, Tool
from openai import AsyncOpenAI
from openai.types.responses import ResponseCustomToolCall
from openai.types.responses.response_output_item import McpApprovalRequest
from pydantic import BaseModel

import kitaru
from kitaru_zenml.engine.gates import PendingWait
from kitaru_zenml.errors import KitaruUsageError

agents.set_tracing_disabled(True)
both_modes = pytest.mark.parametrize("granular", [True, False], ids=["granular", "whole"])
AT_ONCE = {"retries": 2, "retry_delay": 0}


class Script(ScriptedModel):
    """A model that makes the given calls, a list for each turn, and then says what they returned."""

    def __init__(self, *turns, says=None):
        usage = agents.Usage(requests=1, input_tokens=10, output_tokens=2, total_tokens=12)
        super().__init__([ModelStep.respond(self.respond)] * 30, default_usage=usage)
        self.turns, self.says = turns, says

    def respond(self, call):
        turn = len({item["call_id"].split("-")[0] for item in call.input if "call_id" in item})
        if turn < len(self.turns):
            return [
                function_call(*asked, call_id=f"{turn}-{index}") if isinstance(asked, tuple) else asked
                for index, asked in enumerate(self.turns[turn])
            ]
        outputs = [str(item["output"]) for item in call.input if "output" in item]
        return [assistant_message(self.says or " ".join(outputs) or "nothing")]


@dataclass
class Basket:
    items: list = field(default_factory=list)


class Verdict(BaseModel):
    is_fine: bool


class Shop(list):
    """What really happened."""

    def __init__(self):
        @function_tool
        def add(ctx: RunContextWrapper[Basket], item: str) -> str:
            self.append(item)
            if ctx.context:
                ctx.context.items.append(item)
            return f"added {item}"

        @function_tool(needs_approval=True)
        def pay(to: str) -> str:
            self.append(to)
            return f"paid {to}"

        self.tools = [add, pay]

    def agent(self, *turns, name="scout", **options):
        return Agent(name, model=Script(*turns), tools=self.tools, **options)


ADD, PAY = [("add", {"item": "tea"})], [("pay", {"to": "bob"})]


@pytest.fixture
def shop():
    return Shop()


def twice(engine, body):
    """Run `body` live and then replayed, which must come out the same."""
    seen = []

    def flow():
        seen.append(body())
        kitaru.wait()

    assert engine.run(flow) == "paused", engine.ending
    assert engine.answer(flow) == "completed", engine.ending
    assert seen[0] == seen[1]
    return seen[0]


def summary(result):
    return (
        result.final_output,
        result.context_wrapper.usage.requests,
        result.context_wrapper.usage.total_tokens,
    )


async def streamed(result, tokens):
    async for event in result.stream_events():
        if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
            tokens.append(event.data.delta)
    return result


def finish(runner, stream, *args, **options):
    async def read():
        return await streamed(runner.run_streamed(*args, **options), [])

    return asyncio.run(read()) if stream else runner.run_sync(*args, **options)


both_ways = pytest.mark.parametrize("stream", [False, True], ids=["run", "streamed"])


@both_modes
@both_ways
def test_approval_on_turn_two_with_guardrails_a_context_and_a_session(engine, shop, granular, stream):
    judge = Agent("judge", model=Script(says='{"is_fine": true}'), output_type=Verdict)

    async def judged(ctx, agent, text):
        verdict = (await Runner.run(judge, "fine?")).final_output
        return GuardrailFunctionOutput(verdict, not verdict.is_fine)

    checks = {"input_guardrails": [input_guardrail(judged)], "output_guardrails": [output_guardrail(judged)]}
    agent, session = shop.agent(ADD, PAY, **checks), SQLiteSession("chat")

    def flow():
        basket, runner = Basket(), KitaruRunner(agent, granular_checkpoints=granular)
        result = finish(runner, stream, "go", context=basket, session=session)
        assert result.last_agent is agent
        assert result.output_guardrail_results[0].output.output_info == Verdict(is_fine=True)
        return summary(result), basket.items

    assert engine.run(flow) == "paused", engine.ending
    assert PendingWait.of(engine.ending.waiting).question == 'Allow scout to call pay(to="bob")?'
    engine.answer(flow)
    assert engine.result == (("added tea paid bob", 3, 36), ["tea"])
    assert (shop, len(agent.model.calls), len(judge.model.calls)) == (["tea", "bob"], 3, 2)
    assert len(asyncio.run(session.get_items())) == 6


@both_modes
@both_ways
@pytest.mark.parametrize("answer", [True, False])
def test_an_agent_that_is_a_tool_can_pause(engine, shop, granular, stream, answer):
    clerk = shop.agent(ADD, PAY, name="clerk")
    boss = Agent("boss", model=Script([("clerk", {"input": "buy"})]), tools=[clerk.as_tool("clerk", "Buys")])

    def flow():
        basket = Basket()
        result = finish(KitaruRunner(boss, granular_checkpoints=granular), stream, "go", context=basket)
        return summary(result)[1:], basket.items

    assert engine.run(flow) == "paused", engine.ending
    assert PendingWait.of(engine.ending.waiting).metadata["agent"] == "clerk"
    engine.answer(flow, answer)
    assert engine.result == ((5, 60), ["tea"])
    assert (shop, len(clerk.model.calls)) == (["tea", "bob"][: 1 + answer], 3)
    assert ("clerk_model_request_3" in engine.names) == granular


def test_handoffs_in_a_cycle_change_the_context_once_and_the_agents_never(engine, shop):
    turns = [("transfer_to_b", {})], [("transfer_to_a", {})], ADD
    a, b = shop.agent(*turns, name="a"), shop.agent(*turns, name="b")

    def noted(ctx):
        shop.append("handoff")
        ctx.context.items.append("handoff")

    a.handoffs, b.handoffs = [handoff(b, on_handoff=noted)], [a]

    def state():
        invokers = [tool.on_invoke_tool._invoke_tool_impl for tool in shop.tools]
        return [
            id(value) for part in (a, b, *a.handoffs, *shop.tools) for value in vars(part).values()
        ], invokers

    before = state()
    basket = twice(engine, lambda: KitaruRunner(a).run_sync("go", context=Basket()).context_wrapper.context)
    assert basket.items == shop == ["handoff", "tea"]
    assert engine.names[:4] == [
        "a_model_request",
        "transfer_to_b_tool",
        "b_model_request",
        "transfer_to_a_tool",
    ]
    assert state() == before


def test_an_agent_that_a_handoff_chooses_is_recorded(engine, shop):
    chosen = shop.agent([], ADD, name="chosen")

    async def choose(ctx, text):
        return chosen

    route = agents.Handoff("route", "Routes", {}, choose, "anyone")
    runner = KitaruRunner(shop.agent([("route", {})], handoffs=[route]))
    assert twice(engine, lambda: runner.run_sync("go").last_agent is chosen)
    assert (shop, len(chosen.model.calls)) == (["tea"], 2)


def test_a_failure_is_retried_before_the_model_hears_of_it(engine, shop):
    @function_tool(failure_error_function=lambda ctx, error: repr(error))
    def broken(count: int) -> str:
        shop.append("attempt")
        raise KeyError("gone")

    agent = Agent("scout", model=Script([("broken", {"count": 1})], [("broken", {})]), tools=[broken])
    runner = KitaruRunner(agent, tool_checkpoint_config=AT_ONCE)
    assert twice(engine, lambda: runner.run_sync("go").final_output).startswith("KeyError('gone') ModelBehav")
    assert shop == ["attempt"] * 3
    assert engine.history.named("broken_tool_2").failures == 1


def test_a_result_that_cannot_be_stored_fails_the_run_once(engine, shop):
    @function_tool
    def lock():
        shop.append("attempt")
        return threading.Lock()

    runner = KitaruRunner(
        Agent("a", model=Script([("lock", {})]), tools=[lock]), tool_checkpoint_config=AT_ONCE
    )
    assert engine.run(lambda: runner.run_sync("go").final_output) == "failed"
    assert "cannot be stored" in str(engine.ending.error)
    assert shop == ["attempt"]


@pytest.mark.parametrize(
    ("sent", "status"), [({}, "paused"), ({"sum": 900}, "paused"), ({"sum": 5}, "completed")]
)
def test_a_callable_approval_is_not_weakened(engine, sent, status):
    async def is_large(ctx, arguments, call_id):
        return arguments.get("sum", 0) > 500

    @function_tool(needs_approval=is_large, strict_mode=False)
    def pay(sum: int = 1000) -> str:
        return "paid"

    runner = KitaruRunner(Agent("scout", model=Script([("pay", sent)]), tools=[pay]))
    assert engine.run(lambda: runner.run_sync("go").final_output) == status


def test_a_pause_that_the_sdk_would_swallow_takes_effect(engine, shop):
    @function_tool
    async def ask() -> str:
        return kitaru.wait(prompt="Which?")

    agent = Agent("scout", model=Script([("ask", {}), *ADD]), tools=[ask, *shop.tools])
    runner = KitaruRunner(agent, tool_checkpoint_config_by_name={"ask": False})

    def flow():
        return runner.run_sync("go").final_output

    assert engine.run(flow) == "paused"
    engine.answer(flow, "this")
    assert (engine.result, shop) == ("this added tea", ["tea"])


def test_max_turns_counts_across_a_gate(engine, shop):
    agent = shop.agent(ADD, PAY, ADD, ADD)

    def flow():
        KitaruRunner(agent).run_sync("go", max_turns=3)

    engine.run(flow)
    assert engine.answer(flow) == "failed"
    assert (type(engine.ending.error), len(agent.model.calls)) == (agents.MaxTurnsExceeded, 3)


def test_usage_that_a_tool_adds_survives_a_replay(engine):
    inner = Agent("inner", model=Script())

    @function_tool
    async def consult(ctx: RunContextWrapper) -> str:
        result = await Runner.run(inner, "hm")
        ctx.usage.add(result.context_wrapper.usage)
        return "asked"

    agent = Agent("scout", model=Script([("consult", {})] * 2), tools=[consult])
    bare = Runner.run_sync(agent, "go").context_wrapper.usage
    assert twice(engine, lambda: KitaruRunner(agent).run_sync("go").context_wrapper.usage) == bare


def test_guardrails_trip_again_without_running(engine, shop):
    @tool_input_guardrail
    def no_tea(data):
        shop.append("tool check")
        return ToolGuardrailFunctionOutput.reject_content("no tea")

    @output_guardrail
    def never(ctx, agent, output):
        shop.append(output)
        return GuardrailFunctionOutput("why", True)

    shop.tools[0].tool_input_guardrails = [no_tea]
    runner = KitaruRunner(shop.agent(ADD))

    def body():
        with pytest.raises(agents.OutputGuardrailTripwireTriggered):
            runner.run_sync("go", run_config=RunConfig(output_guardrails=[never]))

    twice(engine, body)
    assert shop == ["tool check", "no tea"]


def test_a_replay_leaves_the_session_alone_and_sees_its_own_turns(engine, shop):
    agent, session = shop.agent(ADD), SQLiteSession("chat")

    def flow():
        KitaruRunner(agent).run_sync("go", session=session)
        return KitaruRunner(agent).run_sync("again", session=session).final_output

    engine.run(flow)
    stored = asyncio.run(session.get_items())
    fork = engine.fork("add_tool", add_tool="sold out")
    fork.run(flow)
    assert (fork.result, len(agent.model.last_call.input)) == ("sold out", 5)
    assert asyncio.run(session.get_items()) == stored


def test_a_crash_just_after_a_session_write_doubles_nothing(engine, shop):
    class Fatal(SQLiteSession):
        async def add_items(self, items):
            await super().add_items(items)
            if not shop:
                shop.append("crash")
                engine.crash()

    session = Fatal("chat")

    def flow():
        return KitaruRunner(shop.agent()).run_sync("go", session=session).final_output

    with pytest.raises(kitaru.errors.KitaruError):
        engine.run(flow)
    assert engine.run(flow) == "completed"
    assert [item["role"] for item in asyncio.run(session.get_items())] == ["user", "assistant"]


def test_a_resume_goes_on_with_the_conversation_that_openai_named(engine, shop):
    class Remote(agents.OpenAIConversationsSession):
        async def get_items(self, limit=None):
            self._session_id = self._session_id or f"conv_{len(shop)}"
            return []

        async def add_items(self, items):
            stored.extend(self.session_id for item in items)

    stored, agent = [], shop.agent(ADD, PAY)

    def flow():
        return KitaruRunner(agent).run_sync("go", session=Remote(openai_client=object())).final_output

    engine.run(flow)
    assert (engine.answer(flow), stored) == ("completed", ["conv_0"] * 6)


def test_a_session_is_compacted_once(engine, shop):
    def is_due(context):
        shop.append("compaction")
        return False

    def body():
        session = agents.OpenAIResponsesCompactionSession(
            "chat", store, client=object(), should_trigger_compaction=is_due
        )
        return KitaruRunner(shop.agent()).run_sync("go", session=session).final_output

    store = SQLiteSession("chat")
    twice(engine, body)
    assert (shop, len(asyncio.run(store.get_items()))) == (["compaction"], 2)


def test_a_slow_input_guardrail_stops_the_run_on_replay_too(engine, shop):
    @input_guardrail
    async def slow(ctx, agent, text):
        shop.append("check")
        await asyncio.sleep(0.05)
        return GuardrailFunctionOutput(None, True)

    def body():
        with pytest.raises(agents.InputGuardrailTripwireTriggered):
            KitaruRunner(shop.agent(input_guardrails=[slow])).run_sync("go")

    twice(engine, body)
    assert shop == ["check"]


def test_a_tool_that_timed_out_does_so_on_replay(engine, shop):
    @function_tool(timeout=0.05)
    async def stuck() -> str:
        shop.append("attempt")
        await asyncio.sleep(5)

    runner = KitaruRunner(Agent("scout", model=Script([("stuck", {})]), tools=[stuck]))
    assert "timed out" in twice(engine, lambda: runner.run_sync("go").final_output)
    assert shop == ["attempt"]


def test_two_agents_as_tools_share_the_context_and_keep_their_own_gates(engine, shop):
    clerks = [shop.agent([("add", {"item": to})], [("pay", {"to": to})], name=to) for to in "xy"]
    calls = [(to, {"input": "buy"}) for to in "xy"]
    boss = Agent("boss", model=Script(calls), tools=[clerk.as_tool(clerk.name, "") for clerk in clerks])

    def flow():
        return sorted(KitaruRunner(boss).run_sync("go", context=Basket()).context_wrapper.context.items)

    engine.run(flow)
    while engine.ending.waiting:
        engine.answer(flow, PendingWait.of(engine.ending.waiting).metadata["agent"] == "y")
    assert (engine.result, sorted(shop)) == (["x", "y"], ["x", "y", "y"])


def test_a_server_side_conversation_gets_each_item_once(engine, shop):
    model = ScriptedModel([[function_call(*PAY[0], call_id="1")], [assistant_message("done")]])
    runner = KitaruRunner(Agent("scout", model=model, tools=shop.tools))

    def flow():
        return runner.run_sync("go", conversation_id="conv_1").final_output

    engine.run(flow)
    engine.answer(flow)
    for fork in map(engine.fork, ["scout_model_request", "scout_model_request_2"]):
        assert fork.run(flow) == "failed"
        assert "conv_1 a second time" in str(fork.ending.error)
    assert [(call.conversation_id, len(call.input)) for call in model.calls] == [("conv_1", 1)] * 2


@both_ways
def test_an_override_may_be_the_text_of_a_response(engine, shop, stream):
    def flow():
        return finish(KitaruRunner(shop.agent()), stream, "go").final_output

    engine.run(flow)
    fork = engine.fork("scout_model_request", scout_model_request="other words")
    fork.run(flow)
    assert fork.result == "other words"


def test_a_replayed_stream_shows_its_text(engine, shop):
    runner = KitaruRunner(shop.agent(ADD))

    async def read():
        tokens = []
        result = await streamed(runner.run_streamed("go"), tokens)
        return tokens, result.to_input_list(), result.is_complete

    assert twice(engine, lambda: asyncio.run(read()))[::2] == (["added tea"], True)


def test_an_mcp_tool_is_approved_retried_and_recorded(engine, shop):
    class Server(MCPServer):
        name = "shop"
        connect = cleanup = list_prompts = get_prompt = None

        async def list_tools(self, *args):
            return [Tool(name="order", input_schema={"type": "object"})]

        async def call_tool(self, *args, **options):
            shop.append("attempt")
            if len(shop) == 1:
                raise OSError("down")
            return CallToolResult(content=[TextContent(type="text", text="ordered")])

    server = Server(require_approval="always")
    agent = Agent(
        "scout", model=Script([("order", {})], PAY, says="done"), tools=shop.tools, mcp_servers=[server]
    )

    def flow():
        return KitaruRunner(agent, tool_checkpoint_config=AT_ONCE).run_sync("go").final_output

    assert (engine.run(flow), shop) == ("paused", [])
    assert [engine.answer(flow), engine.answer(flow)] == ["paused", "completed"]
    assert shop == ["attempt", "attempt", "bob"]


def test_the_approval_of_a_hosted_mcp_tool_is_a_gate(engine):
    request = McpApprovalRequest(
        type="mcp_approval_request", id="r", name="order", arguments="{}", server_label="shop"
    )
    model = ScriptedModel([[request], [assistant_message("done")]])
    runner = KitaruRunner(Agent("scout", model=model, tools=[HOSTED[2]]))

    def flow():
        return runner.run_sync("go").final_output

    assert [engine.run(flow), engine.answer(flow, False)] == ["paused", "completed"]
    assert model.last_call.input[-1]["approve"] is False


def test_hand_built_and_custom_tools_run_once(engine, shop):
    async def invoke(ctx, text):
        shop.append(text)
        return "ok"

    tools = [agents.FunctionTool("own", "", {}, invoke), agents.CustomTool("raw", "", invoke)]
    custom = ResponseCustomToolCall(type="custom_tool_call", name="raw", input="a b", call_id="1-0")
    runner = KitaruRunner(Agent("scout", model=Script([("own", {})], [custom]), tools=tools))
    assert twice(engine, lambda: runner.run_sync("go").final_output) == "ok ok"
    assert shop == ["{}", "a b"]


HOSTED = [
    agents.CodeInterpreterTool({"type": "code_interpreter", "container": "auto"}),
    agents.FileSearchTool(["store"]),
    agents.HostedMCPTool({"type": "mcp", "server_label": "shop"}),
    agents.ImageGenerationTool({"type": "image_generation"}),
    agents.ProgrammaticToolCallingTool(),
    agents.ShellTool(environment={"type": "container_auto"}),
    agents.ToolSearchTool(),
    agents.WebSearchTool(),
]
REFUSED = [
    agents.ApplyPatchTool(None),
    agents.ComputerTool(None),
    agents.LocalShellTool(print),
    agents.ShellTool(print),
]


def test_every_class_of_tool_is_accounted_for():
    known = {agents.FunctionTool, agents.CustomTool, *map(type, HOSTED + REFUSED)}
    assert {typing.get_origin(kind) or kind for kind in typing.get_args(agents.Tool)} == known


def test_hosted_tools_reach_the_model(engine):
    agent = Agent(
        "scout",
        model=Script(),
        tools=[*HOSTED, function_tool(lambda: 1, name_override="late", defer_loading=True)],
    )
    twice(engine, lambda: KitaruRunner(agent).run_sync("go").final_output)
    assert [call.tools[:-1] for call in agent.model.calls] == [HOSTED]


@pytest.mark.parametrize("tool", REFUSED, ids=lambda tool: type(tool).__name__)
def test_other_tools_are_refused_wherever_they_are(tool):
    inner = Agent("inner", tools=[tool])
    with pytest.raises(KitaruUsageError, match=type(tool).__name__):
        KitaruRunner(Agent("a", handoffs=[Agent("b", tools=[inner.as_tool("inner", "")])]))


def test_a_missing_extra_is_named():
    code = "import sys; sys.modules['agents'] = None; import kitaru.adapters.openai_agents"
    assert (
        "`openai-agents` extra"
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )


class Provider(BaseHTTPRequestHandler):
    """OpenAI's two APIs. It asks for `pay`, and then says "done"."""

    protocol_version = "HTTP/1.1"

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(asked)
        if self.server.statuses:
            return self.send(self.server.statuses.pop(), "application/json", "{}")
        is_first = "paid bob" not in json.dumps(asked)
        whole, event = (self.chat if "messages" in asked else self.response)(is_first)
        if asked.get("stream"):
            return self.send(200, "text/event-stream", f"data: {json.dumps(event)}\n\n")
        return self.send(200, "application/json", json.dumps(whole))

    def response(self, is_first):
        item = function_call(*PAY[0], call_id="c") if is_first else assistant_message("done")
        usage = {"input_tokens": 10, "output_tokens": 2, "total_tokens": 12}
        whole = {"id": "resp", "status": "completed", "output": [item.to_dict()], "usage": usage}
        return whole, {"type": "response.completed", "response": whole}

    def chat(self, is_first):
        call = {
            "index": 0,
            "id": "c",
            "type": "function",
            "function": {"name": "pay", "arguments": '{"to":"bob"}'},
        }
        message = {"role": "assistant", **({"tool_calls": [call]} if is_first else {"content": "done"})}
        choice = {"index": 0, "message": message, "delta": message, "finish_reason": "stop"}
        usage = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 12}
        whole = {"id": "chat", "created": 1, "model": "gpt-4o", "choices": [choice], "usage": usage}
        return whole, whole

    def send(self, status, kind, text):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *args):
        pass


@pytest.fixture
def provider():
    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as server:
        server.requests, server.statuses = [], []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        server.client = AsyncOpenAI(
            api_key="none", base_url=f"http://127.0.0.1:{server.server_port}", max_retries=0
        )
        yield server
        server.shutdown()


@both_ways
@pytest.mark.parametrize("use_responses", [True, False], ids=["responses", "chat"])
def test_the_real_client(engine, shop, provider, stream, use_responses):
    config = RunConfig(
        model_provider=agents.OpenAIProvider(openai_client=provider.client, use_responses=use_responses)
    )
    runner = KitaruRunner(Agent("scout", model="gpt-4o", tools=shop.tools), model_checkpoint_config=AT_ONCE)

    def flow():
        return summary(finish(runner, stream, "go", run_config=config))

    provider.statuses = [429]
    assert engine.run(flow) == "paused", engine.ending
    engine.answer(flow)
    assert (engine.result, len(provider.requests), shop) == (("done", 2, 24), 3, ["bob"])
    assert engine.history.named("scout_model_request").outcome.fields["requests"][0]["cost_usd"] > 0


def test_a_wrong_key_is_not_retried(engine, provider):
    agent = Agent("scout", model=agents.OpenAIResponsesModel("gpt-4o", provider.client))
    provider.statuses = [401] * 3
    assert engine.run(lambda: KitaruRunner(agent, model_checkpoint_config=AT_ONCE).run_sync("go")) == "failed"
    assert len(provider.requests) == 1
