"""KitaruAgent with real provider clients, and outside a flow."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

TURNS = 10


def openai_reply(turn, calls):
    said = {"type": "output_text", "text": "done", "annotations": []}
    output = [
        {
            "type": "function_call",
            "id": f"fc_{key}",
            "call_id": key,
            "name": "search",
            "arguments": json.dumps(args),
        }
        for key, args in calls
    ] or [{"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [said]}]
    usage = {"input_tokens": 100 * turn, "output_tokens": 10, "total_tokens": 100 * turn + 10}
    head = {"id": f"r{turn}", "object": "response", "created_at": 1, "model": "gpt-4o", "status": "completed"}
    return head | {"output": output, "usage": usage}


def anthropic_reply(turn, calls):
    content = [{"type": "tool_use", "id": key, "name": "search", "input": args} for key, args in calls]
    return {
        "id": f"r{turn}",
        "type": "message",
        "role": "assistant",
        "model": "claude-sonnet-4-6",
        "content": content or [{"type": "text", "text": "done"}],
        "stop_reason": "tool_use" if calls else "end_turn",
        "usage": {"input_tokens": 100 * turn, "output_tokens": 10},
    }


def anthropic_events(reply):
    yield {"type": "message_start", "message": reply | {"content": [], "stop_reason": None}}
    for index, block in enumerate(reply["content"]):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": {"stop_reason": reply["stop_reason"]}, "usage": reply["usage"]}
    yield {"type": "message_stop"}


class Provider(BaseHTTPRequestHandler):
    """Asks for two searches a turn. It leaves the first request of turn `server.hang_at` unanswered."""

    protocol_version = "HTTP/1.1"  # keeps connections open, as providers do
    disable_nagle_algorithm = True

    def do_POST(self):
        text = self.rfile.read(int(self.headers["content-length"])).decode()
        turn = 1 + text.count("result of") // 2
        self.server.turns.append(turn)
        if turn == self.server.hang_at:
            self.server.hang_at = None
            self.server.closing.wait()
            return
        calls = [(f"call_{turn}{side}", {"query": f"{turn}{side}"}) for side in "ab" if turn < TURNS]
        reply = (openai_reply if "responses" in self.path else anthropic_reply)(turn, calls)
        kind, body = "application/json", json.dumps(reply)
        if json.loads(text).get("stream"):
            events = (f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in anthropic_events(reply))
            kind, body = "text/event-stream", "".join(events)
        self.send_response(200)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *args):
        pass


@pytest.fixture
def provider(project):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Provider)
    server.turns, server.hang_at, server.closing = [], None, threading.Event()
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    address = f"http://127.0.0.1:{server.server_port}"
    project.env.update(OPENAI_BASE_URL=address, ANTHROPIC_BASE_URL=address, no_proxy="127.0.0.1")
    project.env.update(OPENAI_API_KEY="unused", ANTHROPIC_API_KEY="unused")
    yield server
    server.closing.set()
    server.shutdown()
    server.server_close()


SWEEP = """
from pydantic_ai import Agent
from kitaru.adapters.pydantic_ai import KitaruAgent

def search(query: str) -> str:
    return f"result of {effect(query)}"

scout = KitaruAgent(Agent(%r, name="scout", tools=[search]))

@flow
def job():
    result = scout.run_sync("go")
    return [result.output, result.usage.input_tokens]
"""


@pytest.mark.parametrize("model", ["openai:gpt-4o", "anthropic:claude-sonnet-4-6"])
def test_a_killed_sweep_repeats_only_the_request_in_flight(project, provider, model):
    project.script(SWEEP % model, "print(job.run().exec_id, flush=True); hold('second'); job.run()")
    process = project.held("second")
    unbroken = project.get(process.stdout.strip())
    assert provider.turns == list(range(1, TURNS + 1))
    provider.turns, provider.hang_at = [], 6
    project.set("second")
    process.until(lambda: 6 in provider.turns)
    process.kill()
    killed = process.stderr.rpartition("started (")[2][:36]
    retried = project.json("executions", "retry", killed, env={"PYTHONHASHSEED": "7"}, cold=True)
    assert provider.turns == sorted([*range(1, TURNS + 1), 6])
    assert list(project.counts.values()) == [2] * 18
    assert (retried["result"], retried["usage"]) == (["done", 5500], unbroken["usage"])
    assert retried["usage"]["cost_usd"] > 0


SHARED = """
import {sdk}
from pydantic_ai import Agent
from pydantic_ai.models import infer_model
from pydantic_ai.providers.{sdk} import {make}Provider
from kitaru.adapters.pydantic_ai import KitaruAgent

def search(query: str) -> str:
    return "result of it"

client = {sdk}.Async{make}(max_retries=0)
model = infer_model("{sdk}:{name}", lambda _: {make}Provider({sdk}_client=client))
scout = KitaruAgent(Agent(model, name="scout", tools=[search]))

@checkpoint
def sweep(topic):
    return scout.run_sync(topic).output

@flow
async def awaited():
    return (await scout.run("go")).output

@flow
def job():
    for _ in range(2):
        kitaru.llm("go", model=model)
    return sweep.map(["a", "b", "c"]).result()
"""


@pytest.mark.parametrize(("make", "name"), [("OpenAI", "gpt-4o"), ("Anthropic", "claude-sonnet-4-6")])
def test_one_client_serves_every_event_loop_and_no_request_is_sent_twice(project, provider, make, name):
    main = "print(awaited.run().wait(), awaited.run().wait(), *job.run().wait())"
    project.script(SHARED.format(sdk=make.lower(), make=make, name=name), main)
    assert project.run().stdout.split() == ["done"] * 5
    assert len(provider.turns) == 5 * TURNS + 2


def test_llm_in_a_tool_leaves_the_model_open_for_the_agent(project, provider):
    project.script("""
        from pydantic_ai import Agent
        from pydantic_ai.models import infer_model
        from kitaru.adapters.pydantic_ai import KitaruAgent

        model = infer_model("openai:gpt-4o")

        def search(query: str) -> str:
            return "result of " + kitaru.llm(query, model=model)

        @flow
        def job():
            return KitaruAgent(Agent(model, tools=[search])).run_sync("go").output
    """)
    assert project.run().stdout == "'done'\n"
    assert len(provider.turns) == TURNS + 18


def test_an_uncaught_failure_shows_the_users_frames_and_no_secret(project):
    project.script("""
        from pydantic_ai import Agent
        from kitaru.adapters.pydantic_ai import KitaruAgent

        def search() -> str:
            raise ValueError(f"refused {os.environ['SEARCH_API_KEY']}")

        @flow
        def job():
            return KitaruAgent(Agent("test", tools=[search])).run_sync("go").output
    """)
    shown = project.run(status=1, env={"SEARCH_API_KEY": "not-a-real-key"}).stderr
    frames = [line for line in shown.splitlines() if line.startswith("  File ")]
    assert [line.split()[-1] for line in frames if "app.py" in line] == ["job", "search", "<module>"]
    assert not any("pydantic" in line for line in frames if "app.py" not in line)
    assert "ValueError: refused ***" in shown and "not-a-real-key" not in shown


NESTED = """
from dataclasses import dataclass
from pydantic_ai import Agent, ModelResponse, RunContext, TextPart, ToolCallPart
from pydantic_ai import UsageLimitExceeded, UsageLimits
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RunUsage
from kitaru.adapters.pydantic_ai import KitaruAgent

@dataclass
class Customer:
    name: str
    tags: frozenset

def think(messages, info):
    question = effect(messages[0].parts[0].content)
    if question == "ann 2":
        hold("go")
    return ModelResponse([TextPart(question)])

def lead(messages, info):
    effect("lead")
    return ModelResponse([ToolCallPart("consult", {"turn": len(messages) // 2 + 1})])

helper = KitaruAgent(Agent(FunctionModel(think), name="helper"))

async def consult(ctx: RunContext[Customer], turn: int):
    return (await helper.run(f"{ctx.deps.name} {turn}", usage=ctx.usage)).output

boss = KitaruAgent(Agent(FunctionModel(lead), name="boss", tools=[consult]))

@checkpoint
def look_up(customer):
    return effect(f"found {customer.name}")

@flow
def job(name):
    customer, usage = Customer(name, frozenset("abcdefghijklmnop")), RunUsage()
    look_up(customer)
    try:
        boss.run_sync("go", deps=customer, usage=usage, usage_limits=UsageLimits(request_limit=6))
    except UsageLimitExceeded:
        return [usage.requests, usage.tool_calls, usage.input_tokens, usage.output_tokens]
"""


def test_a_crash_in_a_nested_agent_and_another_hash_seed_change_neither_usage_nor_limits(project):
    project.script(NESTED, "print(job.run('bob').wait(), flush=True); job.run('ann')")
    process = project.held("go").kill()
    project.set("go")
    killed = process.stderr.rpartition("started (")[2][:36]
    resumed = project.json("executions", "resume", killed, env={"PYTHONHASHSEED": "7"}, cold=True)

    assert (resumed["result"], resumed["result"][:2]) == (json.loads(process.stdout), [6, 3])
    assert resumed["usage"] == project.get(process.exec_id)["usage"]
    once = ["found bob", "bob 1", "bob 2", "bob 3", "found ann", "ann 1", "ann 3"]
    assert project.counts == dict.fromkeys(once, 1) | {"ann 2": 2, "lead": 6}


STANDALONE = """
from pydantic_ai import Agent, RunContext, Tool
from pydantic_ai.models.test import TestModel
from kitaru.adapters.pydantic_ai import KitaruAgent

def pay(ctx: RunContext[list]) -> str:
    ctx.deps.append(effect("paid"))
    return "ok"

def make(**options):
    model = TestModel(custom_output_text="done")
    return KitaruAgent(Agent(model, name="clerk", tools=[Tool(pay, **options)]))

clerk = make()
careful = make(requires_approval=True)
"""


@pytest.mark.parametrize(
    "call", ["careful.run_sync('go', deps=[])", "asyncio.run(careful.run('go', deps=[]))"]
)
def test_outside_a_flow_a_run_is_an_execution_that_the_cli_resumes(project, call):
    project.script(f"{STANDALONE}\n{call}", "pass")
    paused = project.run()
    assert "Traceback" not in paused.stderr
    execution = project.answer(paused.exec_id, True)
    assert (execution["flow_name"], execution["result"], project.effects) == ("clerk", "done", ["paid"])


def test_outside_a_flow_the_caller_gets_the_frameworks_result_or_the_reason_why_not(project):
    main = """
        result = clerk.run_sync("go", deps=(notes := []))
        print(result.output, result.usage.requests, notes)
        print(asyncio.run(make().run("go", deps=[])).output)
        try:
            clerk.run_sync("go", deps=lambda: None)
        except kitaru.KitaruSerializationError as error:
            print(error)
    """
    project.script(STANDALONE, main)
    process = project.run()
    first, second, refusal = process.stdout.splitlines()
    assert (first, second) == ("done 2 ['paid']", "done")
    assert "no other process can resume it" in process.stderr
    assert "deps" in refusal and "@flow" in refusal


def test_another_process_reads_an_agent_flows_none(project):
    project.script(f"{STANDALONE}\n@flow\ndef job():\n    clerk.run_sync('go', deps=[])\n")
    execution = project.get(project.run().exec_id)
    assert (execution["status"], execution["result"]) == ("completed", None)
