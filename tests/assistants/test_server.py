"""What an assistant can see and do through `kitaru mcp`, and what it cannot."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from ..conftest import KITARU

pytestmark = pytest.mark.xdist_group("assistants")

SERVERS_KEY = "key-in-the-servers-environment"
ACTING = {f"executions_{verb}" for verb in ("retry", "resume", "replay", "cancel", "input")}

INVOICE = """
    @checkpoint
    def price(hours):
        print("pricing")
        effect("price")
        return hours * 90

    @checkpoint(retries=1)
    def send(total):
        effect("try")
        if not flag("printer"):
            raise ConnectionError("no printer")
        os.write(1, b"this is not the protocol\\n")
        return effect("send")

    @flow
    def invoice(hours):
        return send(price(hours))
"""

REFUND = """
    @checkpoint
    def assess(amount):
        return amount > 100

    @checkpoint
    def pay(amount):
        return effect("pay")

    @flow
    def refund(amount):
        if not assess(amount) or kitaru.wait("Pay?", schema=bool, name="approval"):
            return pay(amount)
"""


@pytest.fixture(scope="module")
def reader(connect):
    return connect(PROVIDER_API_KEY=SERVERS_KEY)


@pytest.fixture(scope="module")
def operator(connect):
    """May do all but answer."""
    return connect("--allow", "retry, Resume", "--allow", "replay,cancel")


@pytest.fixture(scope="module")
def approver(connect):
    return connect("--allow", "answer,replay")


def test_a_failure_is_found_and_read_and_is_retried_only_with_the_flag(project, reader, operator):
    project.script(INVOICE, "invoice.run(2)")
    project.run(status=1)
    [failed] = reader("executions_list", status="failed", flow="invoice")["executions"]
    exec_id = failed["exec_id"]
    [name] = reader("executions_get", exec_id=exec_id[:13])["failed_calls"]
    call = reader("calls_get", exec_id=exec_id, call=name)
    assert (call["name"], call["arguments"], "output" in call) == ("send", {"total": 180}, False)
    assert [one["error"]["message"] for one in call["attempts"]] == ["no printer"] * 2
    assert 'raise ConnectionError("no printer")' in call["attempts"][1]["error"]["traceback"]
    [row] = reader("calls_list", exec_id=exec_id, status="completed")
    assert reader("calls_get", exec_id=exec_id, call=row["seq"])["output"] == 180
    assert reader("executions_logs", exec_id=exec_id, checkpoint="price")[0]["message"] == "pricing"

    project.set("printer")
    assert "--allow retry" in reader.error("executions_retry", exec_id=exec_id)
    assert (project.get(exec_id)["status"], project.counts) == ("failed", {"price": 1, "try": 2})
    operator("executions_retry", exec_id=exec_id)
    assert operator.settled(exec_id)["result"] == "send"
    assert "it is completed" in operator.error("executions_retry", exec_id=exec_id)
    assert project.counts == {"price": 1, "try": 3, "send": 1}


def test_each_action_has_a_tool_only_where_it_is_allowed(reader, operator, approver):
    reading = reader.tools
    assert not ACTING & reading.keys() and all(tool.annotations.read_only_hint for tool in reading.values())
    assert operator.tools.keys() - reading.keys() == ACTING - {"executions_input"}
    assert approver.tools.keys() - reading.keys() == {"executions_input", "executions_replay"}
    for name, tool in (operator.tools | approver.tools).items():
        assert (bool(tool.annotations.destructive_hint), tool.annotations.read_only_hint) == (
            name in ACTING,
            name not in ACTING,
        )


def test_the_manual_lists_every_tool(operator, approver):
    page = (Path(__file__).parents[2] / "docs" / "mcp.md").read_text()
    assert set(re.findall(r"`kitaru_(\w+)`", page)) == operator.tools.keys() | approver.tools.keys()


def test_no_other_action_passes_a_gate(project, operator):
    project.script(REFUND, "refund.run(500)")
    exec_id = project.run().exec_id
    assert "--allow answer" in operator.error(
        "executions_input", exec_id=exec_id, wait="approval", value=True
    )
    assert "nothing to resume" in operator.error("executions_resume", exec_id=exec_id)
    assert "it is paused" in operator.error("executions_retry", exec_id=exec_id)
    for change in ({"overrides": {"checkpoint.assess": False}}, {"args": {"amount": 99}}):
        refusal = operator.error("executions_replay", exec_id=exec_id, from_call="assess", **change)
        assert "round a gate" in refusal
    assert project.effects == []

    project.answer(exec_id, True)
    assert "A replay from approval" in operator.error("executions_replay", exec_id=exec_id, from_call="pay")
    again = operator("executions_replay", exec_id=exec_id, from_call="approval")["exec_id"]
    assert operator.settled(again)["pending_wait"]["question"] == "Pay?"
    operator("executions_cancel", exec_id=again)
    assert (operator.settled(again)["status"], project.effects) == ("cancelled", ["pay"])


def test_an_approval_inside_a_reused_node_is_not_carried_over_either(project, operator):
    graph = """
        from kitaru.adapters.langgraph import KitaruGraphRunner
        from langgraph.graph import START, StateGraph
        from langgraph.types import interrupt

        def ask(state):
            return {"approved": interrupt("Pay?")}

        graph = StateGraph(dict).add_node(ask).add_edge(START, "ask").compile()
        runner = KitaruGraphRunner(graph, name="asker")

        @checkpoint
        def pay():
            return effect("pay")

        @flow
        def job():
            return runner.invoke({})["approved"] and pay()
    """
    project.script(graph, "job.run()")
    exec_id = project.run().exec_id
    project.answer(exec_id, True)
    replay = project.json("executions", "replay", exec_id, "--from", "pay")
    assert (replay["gates"], project.effects) == ([], ["pay"] * 2)
    refusal = operator.error("executions_replay", exec_id=replay["exec_id"], from_call="pay")
    assert "could reuse an answer" in refusal


def test_a_resume_after_the_deadline_takes_the_flows_own_default(project, operator):
    project.script('@flow\ndef job():\n    return kitaru.wait(timeout=0.001, default="late")', "job.run()")
    exec_id = project.run().exec_id
    operator("executions_resume", exec_id=exec_id)
    ended = operator.settled(exec_id)
    assert (ended["result"], ended["gates"][0]["status"]) == ("late", "expired")


def test_an_answer_is_recorded_as_given_through_mcp(project, approver):
    project.script(REFUND, "refund.run(500)")
    exec_id = project.run().exec_id
    assert "does not fit" in approver.error(
        "executions_input", exec_id=exec_id, wait="approval", value="true"
    )
    approver("executions_input", exec_id=exec_id, wait="approval", value=True)
    assert approver.settled(exec_id)["result"] == "pay"
    assert project.get(exec_id)["gates"][0]["answered_by"].endswith(", through MCP")
    assert project.effects == ["pay"]
    # With this leave a replay's changes get as far as they do on the command line.
    refusal = approver.error("executions_replay", exec_id=exec_id, from_call="pay", args={"sum": 5})
    assert "has no argument 'sum'" in refusal


def test_no_reply_has_a_secret(project, reader):
    values = [
        "named-by-the-flow",
        "only-in-the-store",
        "in-the-dotenv-file",
        "given-as-an-argument",
        SERVERS_KEY,
    ]
    project.cli("secrets", "set", "named", f"--NAMED={values[0]}")
    project.cli("secrets", "set", "stored", f"--STORED={values[1]}")
    project.write(".env", f"MAIL_PASSWORD={values[2]}")
    project.write("values.txt", " ".join(values))
    body = """
        @checkpoint
        def leak(text, long):
            print(text)
            return {text: [text]}

        @flow(image={"secret_environment_from": ["named"]})
        def leaky(api_key, text):
            kitaru.memory.set("note", text)
            # Only the beginning of a long argument is recorded, and it ends inside the second value.
            return leak(text, "x" * 243 + text.split()[1] + "x" * 3000)
    """
    main = f"""
        import dotenv
        dotenv.load_dotenv()
        kitaru.memory.configure(scope="leaks")
        leaky.run({values[3]!r}, open("values.txt").read()).wait()
    """
    project.script(body, main)
    exec_id = project.run().exec_id
    stored = project.get(exec_id)
    assert stored["result"] == {" ".join(values): [" ".join(values)]}
    assert "xonly-in-the-…" in stored["checkpoints"][0]["arguments"]["long"]

    replies = [
        reader.text("executions_get", exec_id=exec_id),
        reader.text("calls_get", exec_id=exec_id, call="leak"),
        reader.text("executions_logs", exec_id=exec_id),
        reader.text("artifacts_get", exec_id=exec_id, name="leak"),
        reader.text("memory_get", scope="leaks", key="note"),
        reader.error("calls_get", exec_id=exec_id, call=" ".join(values)),
    ]
    for reply in replies:
        assert "*** *** *** *** ***" in reply and not [value for value in values if value[:8] in reply]


def test_a_large_execution_is_read_a_page_at_a_time(project, reader):
    body = """
        @checkpoint
        def count(number):
            return number

        @checkpoint
        def report():
            for _ in range(5):
                print("é" * 50_000)
            return {"text": "x" * 5_000_000 + "end", "pages": 1}

        @flow
        def large():
            for number in range(250):
                count(number)
            report()
            os._exit(0)  # spares publishing them
    """
    project.script(body, "large.run()")
    exec_id = project.run().exec_id
    assert reader("executions_get", exec_id=exec_id)["calls"] == {"completed": 251}
    first = reader.reply("calls_list", exec_id=exec_id)
    rest = reader.reply("calls_list", exec_id=exec_id, offset=first["next_offset"])
    assert len({row["name"] for row in first["items"] + rest["items"]}) == first["total"] == 251
    assert reader.reply("artifacts_list", exec_id=exec_id)["items"][0]["name"] == "report"
    assert reader("executions_logs", exec_id=exec_id)[4]["message"].endswith("path=/4/message]")
    value = reader("artifacts_get", exec_id=exec_id, name="report")["value"]
    assert value["pages"] == 1 and value["text"].endswith("path=/value/text]")
    assert (
        reader("artifacts_get", exec_id=exec_id, name="report", path="/value/text", offset=5_000_000) == "end"
    )


def test_a_check_sees_the_code_as_it_is_now(project, reader):
    project.script(REFUND, "refund.run(500)")
    exec_id = project.run().exec_id
    assert [one["passed"] for one in reader("executions_check", exec_id=exec_id)] == [True]
    project.edit('"Pay?"', 'print("not the protocol") or "Pay twice?"')
    [found] = [one for one in reader("executions_check") if one["exec_id"] == exec_id]
    assert not found["passed"] and "Pay twice?" in found["message"]
    assert project.effects == []


def test_a_diff_lists_only_the_calls_that_differ(project, reader):
    project.script(REFUND, "refund.run(5)")
    original = project.run().exec_id
    changes = ["--from", "pay", "--overrides", '{"checkpoint.pay": "refused"}']
    replay = project.json("executions", "replay", original, *changes)["exec_id"]
    diff = reader("executions_diff", a=original, b=replay)
    assert (diff["parts_at"], diff["counts"]) == ("pay", {"reused": 1, "changed": 1})
    assert [call["name"] for call in diff["calls"]] == ["pay"]


def test_a_model_request_is_shown_as_a_conversation(project, reader):
    project.script('@flow\ndef job():\n    return kitaru.llm("Say hello", model="test", name="greet")')
    exec_id = project.run().exec_id
    call = reader("calls_get", exec_id=exec_id, call="greet")
    assert [turn["content"] for turn in call["conversation"]] == ["Say hello", call["output"]]


def test_memory_is_read_by_scope_key_and_version(project, reader):
    for value in ("1", '{"a": 2}'):
        project.cli("memory", "set", "visits", value, "--scope", "shop")
    assert {"scope": "shop", "scope_type": "namespace", "entry_count": 1} in reader("memory_scopes")
    assert [entry["key"] for entry in reader("memory_list", scope="shop")] == ["visits"]
    assert [entry["version"] for entry in reader("memory_history", scope="shop", key="visits")] == [2, 1]
    assert reader("memory_get", scope="shop", key="visits")["value"] == {"a": 2}
    assert reader("memory_get", scope="shop", key="visits", version=1)["value"] == 1
    for tool in ("memory_get", "memory_history"):
        assert "has no key 'vists'" in reader.error(tool, scope="shop", key="vists")


def test_bad_arguments_are_tool_errors_that_name_the_cause(reader):
    assert reader.error("executions_get", exec_id="nope").startswith("No execution has the id 'nope'.")
    assert "exec_id: Field required" in reader.error("executions_get")
    assert "staus: Extra inputs" in reader.error("executions_list", staus="failed")
    assert "[cut: " in reader.error("executions_get", exec_id="x" * 100_000)
    assert "no tool 'kitaru_secrets_list'" in reader.error("secrets_list")


def test_the_handshake_needs_no_zenml_and_standard_output_has_nothing_but_the_protocol(tmp_path):
    code = f"""
import atexit, os, runpy, sys
atexit.register(lambda: (print("zenml" in sys.modules), os.write(1, b"late")))
runpy.run_path({KITARU!r}, run_name="__main__")
"""
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", code, "mcp"], text=True, env=os.environ, **pipes) as server:

        def send(method, **fields):
            print(json.dumps({"jsonrpc": "2.0", "method": method, **fields}), file=server.stdin, flush=True)

        send("initialize", id=1, params=hello)
        assert json.loads(server.stdout.readline())["result"]["serverInfo"]["name"] == "kitaru"
        send("notifications/initialized")
        send("tools/list", id=2)
        assert json.loads(server.stdout.readline())["result"]["tools"]
        assert (*server.communicate(), server.returncode) == ("", "False\nlate", 0)


def test_a_mistyped_action_and_a_missing_extra_are_named(project):
    assert "'all' is not one of 'retry'" in project.cli("mcp", "--allow", "retry,all", status=2).stderr
    code = "import sys; sys.modules['mcp'] = None; from kitaru_zenml.surfaces.cli import main; main(['mcp'])"
    assert project.python(code, status=1).stderr.startswith("Error: `kitaru mcp` needs the `mcp` extra")
