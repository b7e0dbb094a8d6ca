"""The example's commands, as real processes in a copy of its folder."""

import json
import os
import shutil
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "news_scout"
MODELS = {
    "anthropic:claude-sonnet-4-6": "AnthropicModel",
    "openai:gpt-4o": "OpenAIResponsesModel",
    "gemini:gemini-2.5-flash": "GoogleModel",
    "ollama:llama3.3": "OllamaModel",
}
# Runs `main()` as far as the start of the flow, and prints what the flow would be given.
DRY_RUN = """\
import json, os, scout
from kitaru_zenml.authoring.flows import Flow

def show(flow, **arguments):
    print(json.dumps(arguments | {"secrets": flow._options.image.secret_environment_from}))

Flow.run = show
if "STACK_TYPE" in os.environ:
    scout.classify_stack_deployment_type = lambda: os.environ["STACK_TYPE"]
scout.main()
"""


@pytest.fixture
def scout(project):
    for file in EXAMPLE.glob("*.py"):
        shutil.copy(file, project.folder)
    project.write("dry_run.py", DRY_RUN)
    providers = ("ANTHROPIC_", "OPENAI_", "GEMINI_", "GOOGLE_", "OLLAMA_", "XAI_")
    project.env.update({name: None for name in os.environ if name.startswith(providers)})
    return project


def count_tool_calls(scout):
    """Have each sample tool leave an effect, and fail in the second round while the flag `down` is set."""
    scout.edit("from feeds", "from world import effect, flag\nfrom feeds", "samples.py")
    fail = 'effect(query)\n    assert not (flag("down") and query == "robotics research"), "feed is down"'
    scout.edit('"""Find sample headlines."""', fail, "samples.py")
    scout.edit('"""Read a sample article."""', "effect(url)", "samples.py")


def test_an_offline_sweep_is_a_step_for_each_call_and_can_be_replayed(scout, zen):
    count_tool_calls(scout)
    saved = scout.run("scout.py", "--seed-profile", "--interests", "robotics, biotech,")
    assert "robotics, biotech" in saved.stdout and scout.effects == []

    sweep = scout.run("scout.py", "--offline")
    assert "the model is scripted" in sweep.stdout
    steps = zen.get_pipeline_run(sweep.exec_id).steps
    kinds = ("news_scout_model_request", "search_news_tool", "investigate_tool", "publish_report")
    assert [sum(name.startswith(kind) for name in steps) for kind in kinds] == [10, 6, 15, 1]
    report = steps["publish_report"].outputs["final_report"][0].load()
    assert report.startswith("Offline report") and "[Sample] A study of biotech" in report
    assert report in sweep.stdout
    assert zen.get_artifact_version("final_report").load().startswith("Offline report")

    first = scout.effects
    replay = scout.json("executions", "replay", sweep.exec_id, "--from", "search_news_tool_3")
    assert (replay["status"], replay["result"]) == ("completed", report)
    first_round = 7
    assert sorted(scout.effects[len(first) :]) == sorted(first[first_round:])


def test_retry_repeats_only_the_call_that_failed(scout):
    count_tool_calls(scout)
    scout.set("down")
    sweep = scout.run("scout.py", "--offline", "--interests", "robotics,biotech", status=1)
    assert "feed is down" in sweep.stderr
    (scout.folder / "down.flag").unlink()

    done = scout.json("executions", "retry", sweep.exec_id, env={"KITARU_SCOUT_MODEL": "unknown:model"})
    assert done["status"] == "completed" and done["result"].startswith("Offline report")
    assert len(scout.counts) == 21
    assert {call: count for call, count in scout.counts.items() if count > 1} == {"robotics research": 3}


def test_a_missing_key_is_one_line_and_no_execution(scout):
    shutil.copy(EXAMPLE / ".env.example", scout.folder / ".env")
    refused = scout.run("scout.py", status=1)
    [line] = (refused.stdout + refused.stderr).splitlines()
    assert "ANTHROPIC_API_KEY" in line and "--offline" in line


def test_a_dotenv_from_windows_chooses_the_models(scout):
    text = "KITARU_SCOUT_MODEL=openai:gpt-4o\nOPENAI_API_KEY=dummy\n"
    text += "XAI_API_KEY=dummy\nKITARU_GROK_MODEL=grok-3\n"
    (scout.folder / ".env").write_text(text, encoding="utf-8-sig", newline="\r\n")
    given = json.loads(scout.run("dry_run.py", "--interests", "chess").stdout)
    assert given == {
        "interests": ["chess"],
        "model": "openai:gpt-4o",
        "grok_model": "grok-3",
        "secrets": None,
    }


def test_a_remote_stack_takes_its_keys_from_the_secret(scout):
    scout.cli("secrets", "set", "news-scout-keys", "--ANTHROPIC_API_KEY=dummy-value")
    given = json.loads(scout.run("dry_run.py", env={"STACK_TYPE": "kubernetes"}).stdout)
    scout.cli("secrets", "delete", "news-scout-keys")
    assert (given["secrets"], given["grok_model"]) == (["news-scout-keys"], None)


def test_each_documented_model_makes_an_agent(scout):
    code = """
        import sys
        from agent import build_agent
        for name in sys.argv[1:]:
            print(type(build_agent(name, None).model).__name__)
        for grok_model in (None, "grok-3"):
            toolsets = build_agent(name, grok_model).toolsets
            print(",".join(tool for toolset in toolsets for tool in toolset.tools))
    """
    keys = dict.fromkeys(("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GOOGLE_API_KEY"), "dummy")
    *models, without, with_grok = scout.python(code, *MODELS, cwd=scout.folder, env=keys).stdout.split()
    assert models == list(MODELS.values())
    assert (without, with_grok) == ("search_news,investigate", "search_news,investigate,search_twitter")


@pytest.mark.parametrize("is_fresh", [False, True], ids=["as shipped", "exported anew"])
def test_a_sweep_replays_in_pytest_until_the_prompt_changes(scout, is_fresh):
    # As in a clone, whose own options for pytest lie above the example.
    shutil.copy(EXAMPLE.parents[1] / "pyproject.toml", scout.elsewhere)
    folder = shutil.copytree(EXAMPLE, scout.elsewhere / "example", ignore=shutil.ignore_patterns(".*"))
    if is_fresh:
        exec_id = scout.run("scout.py", "--offline").exec_id
        scout.cli("executions", "export", exec_id, "--file", folder / "sweep.json", "--force")
    store = scout.elsewhere / "no-store"
    options = {"cwd": folder, "env": {"ZENML_CONFIG_PATH": str(store)}, "cold": True}
    assert "2 passed" in scout.run("-P", "-m", "pytest", "-q", "test_scout.py", **options).stdout

    agent = folder / "agent.py"
    agent.write_text(
        agent.read_text().replace("Score each story from 0 to 10", "Score each story from 1 to 5")
    )
    failed = scout.run("-m", "pytest", "-q", status=1, **options).stdout
    assert "news_scout_model_request would be sent something else. Changed: instructions." in failed
    assert "-   Score each story from 0 to 10" in failed and "+   Score each story from 1 to 5" in failed
    assert not store.exists()
