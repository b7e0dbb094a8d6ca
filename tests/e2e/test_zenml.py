"""What ZenML's own client and command line see and do, and ordinary steps in a flow."""

import re
import sys
from pathlib import Path

import pytest

ZENML = Path(sys.executable).with_name("zenml")

CALLS = '''
    @checkpoint
    def fetch(url):
        """Gets the rows."""
        return {"rows": [effect("fetch")]}

    @checkpoint(retries=2, retry_delay=0)
    def count(table):
        effect("count")
        if open("effects.log").read().count("count") < 3:
            raise ValueError("not yet")
        return len(table["rows"])

    @flow
    def job():
        total = count(fetch("here"))
        return [total, kitaru.wait("Go on?")] if flag("gated") else total
'''

STEPS = """
    from zenml import step

    @step
    def numbers(count: int) -> list[int]:
        effect("numbers")
        return list(range(count))

    @step
    def square(number: int) -> int:
        effect("square")
        return number * number

    @step
    def total(squares: list[int]) -> int:
        effect("total")
        if flag("broken"):
            raise ValueError("no sum")
        return sum(squares)

    @checkpoint
    def report(value):
        return effect(f"report {value}")

    @flow
    def job():
        squares = square.map(numbers(3))
        if flag("gated"):
            kitaru.wait("Go on?")
        return report(total.submit(squares))
"""
STEP_EFFECTS = {"numbers": 1, "square": 3, "total": 1, "report 5": 1}


def test_every_call_is_a_step_with_its_details(project, zen):
    project.script(CALLS)
    run = zen.get_pipeline_run(project.run().exec_id)
    fetch, count = run.steps["fetch"], run.steps["count"]
    assert (run.status, run.pipeline.name, len(run.steps)) == ("completed", "job", 2)
    assert fetch.start_time <= fetch.end_time <= count.start_time <= count.end_time
    assert "def fetch(url)" in fetch.source_code and fetch.docstring == "Gets the rows."
    assert fetch.config.parameters == {"url": "here"}
    assert (count.input.id, count.parent_step_ids) == (fetch.output.id, [fetch.id])
    attempts = zen.list_run_steps(pipeline_run_id=run.id, name="count", sort_by="version").items
    assert [attempt.status for attempt in attempts] == ["retried", "retried", "completed"]
    assert "not yet" in attempts[0].exception_info.traceback
    assert (run.outputs["output"].id, run.run_metadata["result"]) == (count.output.id, 1)
    dag = zen.zen_store.get_pipeline_run_dag(run.id)
    assert {node.name for node in dag.nodes if node.type == "step"} == {"fetch", "count"}
    assert len(dag.edges) >= 3


def test_step_outputs_load_as_the_values_they_were(project):
    project.script("""
        import numpy
        from pydantic import BaseModel

        class Plan(BaseModel):
            steps: tuple[int, ...]

        @checkpoint
        def echo(value):
            return value

        @flow
        def job():
            plain = [None, 1.5, "é", {"a": [None]}]
            for value in [*plain, b"\\xff", (1, {2}), Plan(steps=(1,)), numpy.arange(2)]:
                echo(value)
    """)
    code = """
        import sys
        from zenml.client import Client
        steps = Client().get_pipeline_run(sys.argv[1]).steps.values()
        print([step.output.load() for step in sorted(steps, key=lambda step: step.start_time)])
    """
    loaded = project.run(project.write("tools/read.py", code), project.run().exec_id).stdout.strip()
    assert loaded == "[None, 1.5, 'é', {'a': [None]}, b'\\xff', (1, {2}), Plan(steps=(1,)), array([0, 1])]"


def test_a_long_call_shows_as_running(project, zen):
    project.script("@checkpoint\ndef slow():\n    hold('go')\n    return 1\n@flow\ndef job():\n    slow()")
    script = project.start()
    assert script.until(lambda: zen.get_pipeline_run(script.exec_id).steps)["slow"].status == "running"
    project.set("go")
    [step] = zen.list_run_steps(pipeline_run_id=script.wait().exec_id).items
    assert (step.status, step.output.load()) == ("completed", 1)


@pytest.mark.parametrize("request_", ["create_artifact_version", "create_run_step"])
def test_catching_up_after_a_kill_makes_no_duplicates(project, zen, request_):
    main = f"""
        import itertools, kitaru_zenml.backend
        from zenml.zen_stores.sql_zen_store import SqlZenStore
        send, sent = SqlZenStore.{request_}, itertools.count(1)

        def send_and_stall(*args):
            reply = send(*args)
            if next(sent) == 3:
                hold("never")
            return reply

        SqlZenStore.{request_} = send_and_stall
        job.run()
    """
    project.script("@checkpoint\ndef act(n): effect(n)\n@flow\ndef job(): [act(n) for n in range(6)]", main)
    script = project.held("never")
    script.until(lambda: script.stderr.count("done") == 6)
    exec_id = script.kill().exec_id
    assert project.json("executions", "resume", exec_id)["status"] == "completed"
    assert zen.list_run_steps(pipeline_run_id=exec_id).total == 6
    assert zen.list_artifact_versions(uri=f"contains:{exec_id}").total == 6
    assert project.effects == list("012345")


def test_zenml_answers_a_gate_and_resumes_the_run(project, zen):
    project.script(CALLS)
    project.set("gated")
    exec_id = project.run().exec_id
    condition = zen.get_pipeline_run(exec_id).active_wait_condition
    assert condition.question == "Go on?"
    zen.resolve_run_wait_condition(condition.id, resolution="continue", result={"ok": True})
    project.run(ZENML, "pipeline", "runs", "resume", exec_id)
    assert project.get(exec_id)["result"] == [1, {"ok": True}]
    assert project.counts == {"fetch": 1, "count": 3}


def test_pruning_artifacts_harms_nothing(project):
    project.use_new_store()
    project.script(CALLS)
    done = project.run().exec_id
    project.set("gated")
    composed = project.answer(project.run().exec_id, False)["exec_id"]
    paused = project.run().exec_id
    project.run(ZENML, "artifact", "prune", "--yes")
    assert project.get(done)["result"] == 1
    assert project.get(composed)["result"] == [1, False]
    assert project.answer(paused, True)["result"] == [1, True]
    assert project.counts == {"fetch": 3, "count": 5}


def test_steps_are_called_submitted_and_mapped(project, zen):
    project.script(STEPS)
    script = project.run()
    assert script.stdout == "'report 5'\n"
    assert project.counts == STEP_EFFECTS
    steps = zen.get_pipeline_run(script.exec_id).steps
    assert (len(steps), steps["total"].output.load()) == (6, 5)
    assert steps["total"].id in steps["report"].parent_step_ids
    assert project.json("artifacts", "get", script.exec_id, "total")["value"] == 5


def test_steps_do_not_run_again_after_a_pause(project):
    project.script(STEPS)
    project.set("gated")
    assert project.answer(project.run().exec_id, True)["result"] == "report 5"
    assert project.counts == STEP_EFFECTS


def test_a_failed_step_runs_again_on_retry(project, zen):
    project.script(STEPS)
    project.set("broken")
    exec_id = project.run(status=1).exec_id
    assert project.get(exec_id)["failure"]["message"] == "no sum"
    (project.folder / "broken.flag").unlink()
    assert project.json("executions", "retry", exec_id)["result"] == "report 5"
    assert project.counts == STEP_EFFECTS | {"total": 2}
    assert zen.get_pipeline_run(exec_id).steps["total"].status == "completed"


def test_a_flow_goes_on_after_catching_a_failed_step(project):
    catching = "try: total([1])\n        except ValueError: pass\n        return report(square(2))"
    project.script(STEPS.replace("return report(total.submit(squares))", catching))
    project.set("broken")
    assert project.get(project.run().exec_id)["result"] == "report 4"


def test_a_step_that_was_killed_runs_again(project):
    project.script(STEPS.replace('effect("total")', 'effect("total"); hold("go")'))
    exec_id = project.held("go").kill().exec_id
    project.set("go")
    assert project.json("executions", "resume", exec_id)["result"] == "report 5"
    assert project.counts == STEP_EFFECTS | {"total": 2}


def test_a_replay_reuses_earlier_steps(project, zen):
    project.script(STEPS)
    replay = project.json("executions", "replay", project.run().exec_id, "--from", "total")
    assert project.counts == STEP_EFFECTS | {"total": 2, "report 5": 2}
    assert zen.get_pipeline_run(replay["exec_id"]).steps["numbers"].output.load() == [0, 1, 2]


def test_an_override_of_a_step_is_refused(project):
    project.script(STEPS)
    replay = ("executions", "replay", project.run().exec_id, "--from", "report")
    assert "ZenML step" in project.error(*replay, "--overrides", '{"checkpoint.total": 1}')


@pytest.mark.parametrize(
    "value",
    [r"'caf\udce9 \x00'", "float('nan')", "'é' * 200_000", "{str(n): [n] for n in range(20_000)}", "{}"],
    ids=["not-utf-8", "nan", "long", "wide", "empty"],
)
def test_awkward_values_fit_zenmls_fields(project, zen, value):
    body = """
        @checkpoint
        def écho(value):
            return value

        @checkpoint
        def fail(value):
            raise ValueError(value)

        @flow
        def job(value):
            try:
                fail(value)
            except ValueError:
                kitaru.wait(str(value), metadata={"value": value})
            return écho(value)
    """
    project.script(body, f"job.run({value})")
    exec_id = project.run().exec_id
    assert exec_id in project.cli("executions", "list").stdout
    assert project.answer(exec_id, True)["status"] == "completed"
    assert set(zen.get_pipeline_run(exec_id).steps) == {"fail", "écho"}


def test_a_divergence_under_zenmls_resume_leaves_the_run_paused(project):
    project.script(CALLS)
    project.set("gated")
    exec_id = project.answer(project.run().exec_id, True, "--no-resume")["exec_id"]
    project.edit('"here"', '"there"')
    project.run(ZENML, "pipeline", "runs", "resume", exec_id, status=1)
    assert project.get(exec_id)["status"] == "paused"
    project.edit('"there"', '"here"')
    assert project.json("executions", "resume", exec_id)["status"] == "completed"
    assert project.counts == {"fetch": 1, "count": 3}


def test_zenml_retries_a_failed_run(project):
    project.script(STEPS)
    project.set("broken")
    exec_id = project.run(status=1).exec_id
    (project.folder / "broken.flag").unlink()
    project.run(ZENML, "pipeline", "runs", "retry", exec_id)
    assert project.get(exec_id)["result"] == "report 5"
    assert project.counts == STEP_EFFECTS | {"total": 2}


def test_a_gate_aborted_through_zenml_cancels_the_execution(project, zen):
    project.script(CALLS)
    project.set("gated")
    exec_id = project.run().exec_id
    condition = zen.get_pipeline_run(exec_id).active_wait_condition
    zen.resolve_run_wait_condition(condition.id, resolution="abort")
    assert project.get(exec_id)["status"] == "cancelled"


def test_steps_bring_no_chatter_and_leave_logging_alone(project):
    main = """
        import logging
        before = logging.root.level, logging.root.handlers[:]
        job.run()
        assert (logging.root.level, logging.root.handlers) == before
    """
    project.script(STEPS, main)
    script = project.run(cold=True)
    assert script.stdout == ""
    assert all(line.startswith("kitaru: ") for line in script.stderr.splitlines()), script


def test_zenml_keeps_what_a_step_prints_after_a_resume(project, zen):
    project.script(STEPS.replace('effect("total")', 'print("adding up")'))
    project.set("gated")
    exec_id = project.answer(project.run().exec_id, True)["exec_id"]
    files = [Path(logs.uri) for logs in zen.get_pipeline_run(exec_id).steps["total"].log_collection]
    assert any("adding up" in file.read_text() for file in files if file.is_file())


def test_publishing_a_step_scans_no_table_that_grows_with_the_steps(project):
    project.script(
        """
        @checkpoint
        def grow(text):
            return text + "more"

        @flow
        def job():
            grow(grow("some"))
        """,
        main="""
        import sqlite3
        from sqlalchemy import Engine, event
        from zenml.client import Client

        job.run()
        queries = {}
        event.listen(Engine, "before_cursor_execute", lambda *given: queries.update([given[2:4]]))
        job.run()
        database = sqlite3.connect(Client().zen_store.engine.url.database)
        for query, values in queries.items():
            if query.startswith("SELECT"):
                print(*(row[3] for row in database.execute(f"EXPLAIN QUERY PLAN {query}", values)), sep="\\n")
        """,
    )
    plans = project.run().stdout
    assert "SEARCH step_run_parents" in plans
    assert not re.findall(r"SCAN (?:step_|artifact|logs|run_metadata).*", plans)
