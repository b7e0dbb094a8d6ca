"""What the command line and an uncaught error show."""

import json

import pytest

NOISY = """
    from typing import Annotated

    @checkpoint
    def count() -> Annotated[int, "total"]:
        print("from Python")
        os.system("echo from a program")
        return 3

    @flow
    def job():
        return count()
"""


def test_json_output_is_one_document_whatever_the_flow_prints(project):
    project.script("\n    import atexit; atexit.register(print, 'at exit')" + NOISY)
    replay = project.cli("executions", "replay", project.run().exec_id, "--from", "count", "-o", "json")
    assert json.loads(replay.stdout)["command"] == "executions.replay"
    assert "from Python" in replay.stderr and "from a program" in replay.stderr


@pytest.mark.parametrize("words", [["get"], ["list", "--limit", "many"], ["list", "--colour"]], ids=" ".join)
def test_a_mistyped_command_gives_a_json_error_too(project, words):
    assert project.json("executions", *words, status=2)["type"] == "KitaruUsageError"


def test_tables_show_executions_and_artifacts(project):
    project.script(NOISY)
    exec_id = project.run().exec_id
    assert project.cli("executions", "list", "--flow", "job").stdout.splitlines()[1].startswith(exec_id)
    assert "Result: 3" in project.cli("executions", "get", exec_id[:8].upper()).stdout
    assert "total" in project.cli("artifacts", "list", exec_id).stdout
    assert project.cli("artifacts", "get", exec_id, "total").stdout == "3\n"
    assert "total" in project.error("artifacts", "get", exec_id, "sum")


@pytest.mark.parametrize("exec_id", ["", "%", "nothing", "00000000-0000-0000-0000-000000000000"])
def test_an_unknown_id_is_refused(project, exec_id):
    assert "No execution has the id" in project.error("executions", "get", exec_id)


def test_an_ambiguous_id_is_refused(project):
    main = """
        seen = set()
        while (digit := job.run().exec_id[0]) not in seen:
            seen.add(digit)
        print(digit)
    """
    project.script("@flow\ndef job(): pass", main)
    assert "ambiguous" in project.error("executions", "cancel", project.run().stdout.strip())


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return act(lambda: 1 / 0)", "ZeroDivisionError"),
        ("return act(lambda: {'rows': [sys.stdout]})", 'act cannot be stored, at result["rows"][0]'),
        ("return ThreadPoolExecutor().submit(act, int).result()", "KitaruContextError"),
    ],
    ids=["failure", "unstorable", "thread"],
)
def test_an_uncaught_error_shows_the_users_frames_and_not_ours(project, body, message):
    project.script(f"""
        from concurrent.futures import ThreadPoolExecutor

        @checkpoint
        def act(work):
            return work()

        @flow
        def job():
            {body}
    """)
    script = project.run(status=1)
    for shown in (script.stderr, project.cli("executions", "get", script.exec_id).stdout):
        assert message in shown and body in shown
        assert "kitaru_zenml/" not in shown and "zenml/" not in shown


@pytest.mark.parametrize(
    ("call", "message"),
    [("job.run(sys.stdout)", 'arguments["to"]'), ("job.run(1, stack='nowhere')", "The stacks: default")],
    ids=["argument", "stack"],
)
def test_a_start_that_is_refused_says_why(project, call, message):
    project.script("@flow\ndef job(to): effect('ran')", call)
    shown = project.run(status=1).stderr
    assert message in shown and "kitaru_zenml/" not in shown
    assert project.effects == []


def test_a_configuration_that_cannot_be_made_is_a_clear_error(project):
    project.script("@flow\ndef job(): pass")
    blocked = {"ZENML_CONFIG_PATH": str(project.folder / "app.py" / "config")}
    assert "app.py" in project.error("executions", "list", env=blocked)
