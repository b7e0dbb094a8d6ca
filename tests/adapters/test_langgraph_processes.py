"""KitaruGraphRunner across real processes, and over real connections."""

GRAPH = """
from typing import TypedDict
from kitaru.adapters.langgraph import KitaruGraphRunner
from langchain_core.language_models import FakeListChatModel
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

class Notice(TypedDict):
    text: str

class Model(FakeListChatModel):
    def _call(self, *args, **options):
        effect("request")
        return super()._call(*args, **options)

async def draft(notice):
    text = (await Model(responses=["closed"]).ainvoke(notice["text"])).text
    return {"text": text if notice["text"] == "routine" or interrupt("post?") else "withdrawn"}

graph = StateGraph(Notice).add_node(draft).add_edge(START, "draft").compile()
writer = KitaruGraphRunner(graph, name="writer")
"""

# A model that keeps OpenAI's client where `ChatOpenAI` does, and a provider that keeps connections open.
CONNECTED = """
import json, threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from kitaru.adapters.langgraph import KitaruGraphRunner
from langchain.agents import create_agent
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from openai import AsyncOpenAI

class Provider(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        body = json.dumps({"choices": [{"message": {"content": effect("request")}}]}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

class Model(FakeListChatModel):
    root_async_client: Any

    async def _agenerate(self, messages, stop=None, run_manager=None, **options):
        reply = await self.root_async_client.chat.completions.create(model="gpt-4o", messages=[])
        return ChatResult(generations=[ChatGeneration(message=AIMessage(reply.choices[0].message.content))])

server = ThreadingHTTPServer(("127.0.0.1", 0), Provider)
threading.Thread(target=server.serve_forever, daemon=True).start()
client = AsyncOpenAI(api_key="none", base_url=f"http://127.0.0.1:{server.server_port}", max_retries=0)
agent = KitaruGraphRunner(create_agent(Model(responses=[], root_async_client=client)))

@flow
async def job():
    return (await agent.ainvoke({"messages": ["go"]}))["messages"][-1].text
"""


def test_ainvoke_outside_a_flow_is_an_execution_that_the_cli_resumes(project):
    main = """
        print(asyncio.run(writer.ainvoke({"text": "routine"})))
        asyncio.run(writer.ainvoke({"text": "holiday"}))
    """
    project.script(GRAPH, main)
    process = project.run()
    assert process.stdout.splitlines()[0] == "{'text': 'closed'}"
    [paused] = project.json("executions", "list", "--status", "paused")
    execution = project.answer(paused["exec_id"], True)
    assert (execution["result"], project.effects) == ({"text": "closed"}, ["request"] * 2)


def test_one_model_serves_two_async_flows_that_return_its_text(project):
    project.script(CONNECTED, "print([job.run().wait() for _ in range(2)])")
    process = project.run()
    assert (process.stdout, project.effects) == ("['request', 'request']\n", ["request"] * 2)
    assert project.get(process.exec_id)["result"] == "request"
