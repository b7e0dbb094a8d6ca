"""What every adapter must do, across real processes, compared with its bare framework.

To add an adapter, name it in `FRAMEWORKS` and write `programs/<name>_driver.py`. Its `run(scenario, durable)`
runs an agent named "scout", and gives its last words and its requests, input tokens and output tokens.
"""

import json
import textwrap
from collections import Counter
from pathlib import Path

import pytest

FRAMEWORKS = ["langgraph", "openai_agents", "pydantic_ai"]
PROGRAMS = Path(__file__).parent / "programs"

APP = """
import json
import driver, scenario
from scenario import Scenario, happen

def search(query: str) -> str:
    return happen(f"found {query}")

def pay(to: str) -> str:
    return happen(f"paid {to}")

def mail(to: str) -> str:
    return happen(f"mailed {to}")

%s

@flow
def job():
    return driver.run(SCENARIO, durable=True)
"""
MAIN = """
scenario.is_bare = True
print(json.dumps(driver.run(SCENARIO, durable=False)), flush=True)
scenario.is_bare = False
effect("end of the bare run")
job.run()
"""
TWO_SEARCHES = 'SCENARIO = Scenario([[("search", {"query": "a"})], [("search", {"query": "b"})]], [search])'


class Trial:
    """One process runs the scenario bare, and then starts it as an execution."""

    def __init__(self, project):
        self.project = project

    def start(self, definition):
        self.project.script(APP % textwrap.dedent(definition), MAIN)
        self.first = self.project.start()
        self.id = self.first.exec_id
        return self.first

    def stop_before(self, *effects):
        for name in effects:
            self.project.set(f"stop before {name}")

    def kill_at(self, effect, process):
        self.project.held(effect, process).kill()
        self.project.set(effect)

    def retry(self):
        return self.project.json("executions", "retry", self.id)

    @property
    def effects(self):
        """Those of the bare run, and those of the durable one."""
        effects = self.project.effects
        split = effects.index("end of the bare run")
        return Counter(effects[:split]), Counter(effects[split + 1 :])

    @property
    def bare_result(self):
        return json.loads(self.first.stdout.splitlines()[0])

    def matches_bare(self, execution, *, but_for=()):
        bare, durable = self.effects
        assert (execution["status"], execution["result"]) == ("completed", self.bare_result)
        assert durable == bare + Counter(but_for)
        billed = [execution["usage"][name] for name in ("requests", "input_tokens", "output_tokens")]
        assert billed == self.bare_result[1]


@pytest.fixture(params=FRAMEWORKS)
def trial(request, project):
    project.write("driver.py", (PROGRAMS / f"{request.param}_driver.py").read_text())
    for name in ("scenario.py", "shop_server.py"):
        project.write(name, (PROGRAMS / name).read_text())
    return Trial(project)


def test_killed_after_each_call_and_retried(trial, project):
    stops = ["found a", "request 2", "found b", "request 3"]
    trial.stop_before(*stops)
    trial.kill_at(stops[0], trial.start(TWO_SEARCHES))
    for stop in stops[1:]:
        trial.kill_at(stop, project.start_cli("executions", "retry", trial.id))
    execution = trial.retry()
    trial.matches_bare(execution)
    request = "scout_model_request"
    names = [request, "search_tool", f"{request}_2", "search_tool_2", f"{request}_3"]
    assert [call["name"] for call in execution["checkpoints"]] == names


def test_parallel_tools_keep_their_results_when_timing_is_reversed(trial, project):
    definition = """
        async def fetch(page: str) -> str:
            await asyncio.sleep(0.2 if (page in "ac") != flag("reversed") else 0)
            return await asyncio.to_thread(happen, f"fetched {page}")

        SCENARIO = Scenario([[("fetch", {"page": page}) for page in "abcd"]], [fetch])
    """
    trial.stop_before("fetched c", "fetched d")
    process = trial.start(definition)
    process.until(lambda: process.stderr.count("fetch_tool") == 2)
    trial.kill_at("fetched c", process)
    project.set("fetched d")
    project.set("reversed")
    trial.matches_bare(trial.retry())


@pytest.mark.parametrize("answer", [True, False], ids=["approve", "reject"])
def test_an_approval_frees_the_process(trial, project, answer):
    calls = [("search", {"query": "a"}), ("pay", {"to": "bob"})]
    trial.start(f"SCENARIO = Scenario([{calls}], [search, pay], {{'pay': {answer}}})").wait()
    gate = project.get(trial.id)["pending_wait"]
    assert 'pay(to="bob")' in gate["question"]
    assert (gate["schema"], trial.effects[1]["paid bob"]) == ({"type": "boolean"}, 0)
    trial.matches_bare(project.answer(trial.id, answer))
    assert trial.effects[1]["paid bob"] == answer


def test_two_gates_in_one_turn_each_get_their_own_answer(trial, project):
    calls = [("pay", {"to": "bob"}), ("mail", {"to": "eve"})]
    trial.start(f"SCENARIO = Scenario([{calls}], [pay, mail], {{'pay': False, 'mail': True}})").wait()
    execution = project.get(trial.id)
    for _ in calls:
        gate = execution["pending_wait"]
        execution = project.answer(trial.id, "mail(" in gate["question"], "--wait", gate["name"])
    trial.matches_bare(execution)


def test_a_tool_that_fails_and_then_works(trial, project):
    definition = """
        def flaky() -> str:
            if not (scenario.is_bare or flag("mended")):
                raise OSError(effect("failure"))
            return happen("worked")

        SCENARIO = Scenario([[("flaky", {})]], [flaky], retries=1)
    """
    trial.start(definition).wait(1)
    project.set("mended")
    trial.matches_bare(trial.retry(), but_for=["failure", "failure"])


def test_replay_from_a_tool_call(trial, project, zen):
    trial.start(TWO_SEARCHES).wait()
    replay = project.json("executions", "replay", trial.id, "--from", "search_tool_2")
    bare, durable = trial.effects
    assert (replay["result"], durable - bare) == (trial.bare_result, Counter(["found b", "request 3"]))
    assert replay["usage"]["requests"] == 1
    steps = zen.get_pipeline_run(trial.id).steps
    assert steps["search_tool_2"].output.load() == "found b"
    assert [steps[name].type for name in ("search_tool", "scout_model_request")] == ["tool_call", "llm_call"]


def test_a_token_shows_before_its_checkpoint_ends(trial, project):
    definition = """
        def show(token):
            if not (scenario.is_bare or flag("rest of the tokens")):
                print("token", token, flush=True)

        SCENARIO = Scenario([[("search", {"query": "a"})]], [search], on_token=show)
    """
    process = trial.start(definition)
    process.until(lambda: "token f" in process.stdout)
    process.kill()
    project.set("rest of the tokens")
    trial.matches_bare(trial.retry(), but_for=["request 2"])


def test_the_tools_of_an_mcp_server(trial):
    turns = [[("order", {"item": "tea"})], [("order", {"item": "jam"})]]
    trial.stop_before("request 2")
    trial.kill_at("request 2", trial.start(f"SCENARIO = Scenario({turns}, mcp_server='shop_server.py')"))
    execution = trial.retry()
    trial.matches_bare(execution)
    assert [call["name"] for call in execution["checkpoints"]][1::2] == ["order_tool", "order_tool_2"]
