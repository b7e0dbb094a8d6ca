"""The FinOps example, run as its README says."""

import json
import shlex
from pathlib import Path

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "finops" / "finops.py"


def test_the_printed_command_finishes_the_flow_from_another_folder(project):
    paused = project.run(EXAMPLE, cold=True)
    assert paused.stdout.count("Reading the usage") == paused.stdout.count("Drafting a plan") == 1
    assert "Stop 2 idle resources to save $3,580 a month?" in paused.stdout
    assert "Stopping" not in paused.stdout

    program, *words = shlex.split(paused.stdout.splitlines()[-1])
    assert Path(program).name == "kitaru"
    answered = project.cli(*words, cold=True).stdout
    assert "Reading the usage" not in answered
    assert "Drafting a plan" not in answered
    assert answered.count("Stopping ranker-gpu-pool") == answered.count("Stopping index-staging-db") == 1
    assert "Stopped 2 resources, saving $3,580 a month." in answered


def test_a_refusal_stops_nothing(project):
    answer = json.dumps({"approved": False, "approver": "ops"})
    answered = project.cli("executions", "input", project.run(EXAMPLE).exec_id, "--value", answer).stdout
    assert "Nothing was stopped: ops declined." in answered
    assert "Stopping" not in answered
