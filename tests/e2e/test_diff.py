"""`kitaru executions diff`, on real executions."""

import shutil
import uuid

import pytest

# Model requests are counted as an adapter counts them.
REPORT = """
    import dataclasses
    from kitaru_zenml.authoring.pricing import count_request
    effect("imported")

    @dataclasses.dataclass
    class Draft:
        text: str

    @checkpoint
    def ask(topic):
        count_request("gpt-4o", "openai", 1000, 0)
        return topic

    @checkpoint
    def research(topic):
        return [ask(topic)]

    @checkpoint
    def write(notes, style):
        count_request("unheard-of" if style == "unpriced" else "gpt-4o", "openai", 100 * len(style), 0)
        if style == "broken":
            raise ValueError("no such style")
        return Draft(f"Title\\n{style}\\nEnd")

    @flow
    def job(style, gated=False):
        draft = write(research("tea"), style)
        return kitaru.wait("Send it?", schema=bool, name="send") if gated else draft
"""
RUN_EACH = """
    import json
    for words in sys.argv[1:]:
        try:
            job.run(*json.loads(words))
        except Exception:
            pass
"""


def run_each(project, script, *arguments):
    project.script(script, RUN_EACH)
    lines = project.run("app.py", *arguments).stderr.splitlines()
    return [line.rstrip(")").rpartition("(")[2] for line in lines if " started (" in line]


def diff(project, a, b, **options):
    return project.json("executions", "diff", a, b, **options)


def verdicts(found):
    return {call["name"]: call["verdict"] for call in found["calls"]}


def changes(holder):
    return [(one["part"], one["path"], one["a"], one["b"]) for one in holder["changes"]]


def test_a_replay_parts_from_its_original_and_what_it_reused_is_no_saving(project):
    [original] = run_each(project, REPORT, '["dry"]')
    words = ("--from", "write", "--args", '{"style": "\\u001b[31mred"}')
    replay = project.json("executions", "replay", original, *words)["exec_id"]
    imports = project.counts["imported"]

    found = diff(project, original[:8], replay)
    assert verdicts(found) == {"research": "reused", "ask": "reused", "write": "changed"}
    assert (found["same"], found["parts_at"]) == (False, "write")
    assert changes(found["calls"][2]) == [
        ("arguments", ".style", '"dry"', '"\\u001b[31mred"'),
        ("output", ".text line 2", "dry", "\x1b[31mred"),
    ]
    assert [one["part"] for one in found["changes"]] == ["arguments", "result"]
    assert [found[side]["usage"]["input_tokens"] for side in "ab"] == [1300, 800]
    assert found["delta"] == found["calls"][2]["delta"]
    assert (found["delta"]["input_tokens"], found["delta"]["cost_usd"]) == (500, pytest.approx(0.00125))
    assert diff(project, replay, original)["delta"]["input_tokens"] == -500

    shown = project.cli("executions", "diff", original, replay).stdout
    assert "They part at write." in shown and "tokens +500, cost +$0.001" in shown
    assert "    B: \\x1b[31mred\n" in shown
    assert project.counts["imported"] == imports


def test_failures_gates_and_unknown_prices(project):
    arguments = ('["dry"]', '["dry"]', '["broken"]', '["unpriced"]', '["dry", true]', '["dry", true]')
    first, twin, broken, unpriced, yes, no = run_each(project, REPORT, *arguments)

    found = diff(project, first, twin)
    assert (found["same"], found["counts"], found["delta"]["cost_usd"]) == (True, {"same": 3}, 0)

    found = diff(project, first, broken)
    failed = [("status", "", "completed", "failed"), ("failure", "", None, "ValueError: no such style")]
    assert changes(found)[1:] == changes(found["calls"][2])[1:] == failed

    found = diff(project, first, unpriced)
    assert (found["delta"]["input_tokens"], found["delta"]["cost_usd"]) == (500, None)
    assert "cost unknown." in project.cli("executions", "diff", first, unpriced).stdout

    project.answer(yes, True)
    found = diff(project, yes, no)
    assert changes(found["calls"][3]) == [("status", "", "answered", "waiting")]
    assert found["notes"] == ["B is paused, so it may yet make more calls."]
    project.answer(no, False)
    found = diff(project, yes, no)
    assert (found["parts_at"], changes(found["calls"][3])) == ("send", [("answer", "", "true", "false")])
    assert verdicts(diff(project, first, yes))["send"] == "only_b"
    assert "No execution has the id" in project.error("executions", "diff", first, str(uuid.uuid4()))


def test_they_part_at_the_innermost_call_and_its_new_code_is_shown(project):
    [before] = run_each(project, REPORT, '["dry"]')
    edited = REPORT.replace("return topic", "return topic.upper()").replace("job(", "other(")
    [after] = run_each(project, f"{edited}\n    job = other", '["dry"]')
    found = diff(project, before, after)
    assert found["parts_at"] == "ask" and "different flows" in found["notes"][0]
    assert changes(found["calls"][1]) == [
        ("output", "", '"tea"', '"TEA"'),
        ("code", "line 4", "    return topic", "    return topic.upper()"),
    ]


def test_without_a_journal_it_compares_what_zenml_has_and_claims_no_more(project):
    first, twin, other = run_each(project, REPORT, '["dry"]', '["dry"]', '["warm"]')
    locate = "from kitaru_zenml.backend.executions import runs; print(runs.find(%r).journal.files.uri)"
    shutil.rmtree(project.python(locate % first).stdout.strip())
    found = diff(project, first, twin)
    assert (found["same"], found["calls"], found["delta"]) == (None, [], None)
    assert found["a"]["usage"]["input_tokens"] == 1300
    shown = project.cli("executions", "diff", first, other).stdout
    assert "They differ in their arguments.\nThe journal of A is not here" in shown


def test_secrets_in_results_and_arguments_are_masked(project):
    name, stored, local = f"diff-{uuid.uuid4().hex}", "sk-stored-2f81c07d", "sk-local-77aa01b3c9"
    project.cli("secrets", "set", name, f"--KEY={stored}")
    project.write(".env", f"MODEL_API_KEY={local}\n")
    script = f"""
        import dotenv
        dotenv.load_dotenv()

        @checkpoint
        def leak(given):
            return [kitaru.get_secret({name!r}).get("KEY"), os.environ["MODEL_API_KEY"]] if given else []

        @flow
        def job(given):
            return leak(given)
    """
    both = run_each(project, script, '[""]', f'["{local}"]')
    found = diff(project, *both)
    assert "sk-" not in str(found)
    assert [one[3] for one in changes(found["calls"][0])] == ['"***"'] * 3

    project.write(".env", "UNREADABLE=\0")
    found = diff(project, *both)
    assert "sk-" not in str(found) and found["notes"][0].startswith("Values are withheld")
    assert [one["note"] for one in found["changes"]] == ["differs; the values are withheld"] * 2
    project.cli("secrets", "delete", name)


def test_long_arguments_arrays_and_zenml_steps_are_compared_by_content(project):
    script = """
        import numpy
        from zenml import step

        @checkpoint
        def measure(text):
            return len(text)

        @checkpoint
        def array(last):
            return numpy.array([0, last])

        @step(enable_cache=False)
        def native(last: int) -> int:
            return last

        @flow
        def job(last):
            measure("x" * 5000 + str(last))
            array(last)
            native(last)
    """
    first, twin, other = run_each(project, script, "[1]", "[1]", "[2]")
    assert diff(project, first, twin)["counts"] == {"same": 3}
    measure, array, native = diff(project, first, other)["calls"]
    assert "past the beginning that the journal keeps" in measure["changes"][0]["note"]
    assert array["changes"][1]["a"].startswith('"<ndarray, ')
    assert changes(native)[1] == ("output", ".output", "1", "2")


def test_ten_thousand_calls_give_a_short_answer(project):
    script = """
        from kitaru_zenml.engine.journal import local
        local._sync_data = lambda descriptor: None

        @flow
        def job(count):
            for _ in range(count):
                kitaru.random()
    """
    shown = project.cli("executions", "diff", *run_each(project, script, "[10000]", "[9999]")).stdout
    assert "Calls: 9,999 changed, 1 only in A." in shown
    assert len(shown.splitlines()) < 150 and shown.endswith("add --all.\n")


AGENTS = {
    "pydantic_ai": """
        from kitaru.adapters.pydantic_ai import KitaruAgent
        from pydantic_ai import Agent

        def ask(instructions, prompt):
            agent = Agent("test", name="desk", instructions=instructions, tools=[look_up])
            KitaruAgent(agent).run_sync(prompt)
    """,
    "langgraph": """
        from kitaru.adapters.langgraph import KitaruGraphRunner
        from langchain_core.language_models import FakeListChatModel
        from langgraph.graph import START, MessagesState, StateGraph

        def ask(instructions, prompt):
            def reply(state):
                model = FakeListChatModel(responses=["Hi"])
                return {"messages": model.invoke([instructions, *state["messages"]])}

            graph = StateGraph(MessagesState).add_node(reply).add_edge(START, "reply").compile()
            KitaruGraphRunner(graph, name="desk").invoke({"messages": [prompt]})
    """,
}
ASKING = """
        def look_up() -> str:
            return "found"

        @checkpoint
        def file():
            pass

        @flow
        def job(instructions, prompt):
            ask(instructions, prompt)
            file()
"""


@pytest.mark.parametrize("framework", AGENTS)
def test_agents_differ_in_what_was_said_and_not_in_ids_or_times(project, framework):
    arguments = ('["Be kind", "Hello"]', '["Be kind", "Hello"]', '["Be rude", "Hello"]', '["Be kind", "Bye"]')
    first, twin, instructed, prompted = run_each(project, AGENTS[framework] + ASKING, *arguments)
    assert diff(project, first, twin)["same"] is True
    assert diff(project, first, instructed)["parts_at"] == "desk_model_request"
    found = diff(project, first, prompted)
    [(part, _, a, b)] = changes(found["calls"][found["parts_at_index"]])
    assert (found["parts_at"], part, a, b) == ("desk_model_request", "arguments", '"Hello"', '"Bye"')
    replay = project.json("executions", "replay", first, "--from", "file")["exec_id"]
    assert diff(project, first, replay)["counts"] == {"reused": len(found["calls"]) - 1, "same": 1}
