"""Failures, crashes, changed code and cancellation."""

import shutil
from pathlib import Path

import pytest

STEPS = """
    @checkpoint
    def first():
        return effect("first")

    @checkpoint
    def second():
        effect("second")
        hold("go")
        if flag("broken"):
            raise ValueError("no route")
        return "second"

    @checkpoint
    def release():
        effect("release")

    @flow
    def job():
        return [first(), second()]
"""

WITH_CLEANUP = (
    STEPS
    + """
    @flow
    def job():
        try:
            first()
            second()
            kitaru.wait("Go on?")
            first()
        finally:
            release()
"""
)


@pytest.fixture
def crashed(project):
    project.script(STEPS)
    exec_id = project.held("go").kill().exec_id
    project.set("go")
    return exec_id


@pytest.fixture
def failed(project):
    project.script(STEPS)
    project.set("go")
    project.set("broken")
    exec_id = project.run(status=1).exec_id
    (project.folder / "broken.flag").unlink()
    return exec_id


def test_retry_runs_the_failed_checkpoint_and_no_earlier_one(project, failed):
    assert project.get(failed)["failure"]["message"] == "no route"
    retried = project.json("executions", "retry", failed)
    assert (retried["exec_id"], retried["status"], retried["failure"]) == (failed, "completed", None)
    assert project.counts == {"first": 1, "second": 2}


def test_a_retry_that_fails_again_exits_with_1(project, failed):
    project.set("broken")
    assert project.json("executions", "retry", failed, status=1)["status"] == "failed"


def test_a_killed_execution_is_shown_as_crashed(project, crashed):
    calls = project.get(crashed)["checkpoints"]
    assert [call["status"] for call in calls] == ["completed", "interrupted"]
    assert project.json("executions", "list", "--status", "crashed")[0]["exec_id"] == crashed
    assert crashed not in project.cli("executions", "list", "--status", "running").stdout


@pytest.mark.parametrize("command", [["retry"], ["resume"], ["replay", "--from", "second"]], ids=" ".join)
def test_a_killed_execution_can_go_on(project, crashed, command):
    done = project.json("executions", *command, crashed)
    assert (done["status"], done["result"]) == ("completed", ["first", "second"])
    assert (done["exec_id"] == crashed) == (command[0] != "replay")
    assert project.counts == {"first": 1, "second": 2}


def test_a_live_execution_is_not_taken_over(project):
    project.script(STEPS)
    worker = project.held("go")
    for verb in ("resume", "retry"):
        assert "running" in project.error("executions", verb, worker.exec_id)
    project.set("go")
    worker.wait()
    assert project.counts == {"first": 1, "second": 1}


def test_retry_is_refused_while_the_journal_is_absent(project, failed, zen):
    name = zen.get_pipeline_run(failed).config.extra["kitaru"]["journal"]
    journal = Path(zen.active_stack.artifact_store.path, "kitaru", "journals", name)
    shutil.move(journal, project.elsewhere / "journal")
    assert str(journal) in project.error("executions", "retry", failed)
    assert project.get(failed)["status"] == "failed"
    assert project.counts == {"first": 1, "second": 1}
    shutil.move(project.elsewhere / "journal", journal)
    assert project.json("executions", "retry", failed)["status"] == "completed"


def test_code_that_no_longer_loads_leaves_the_execution_retriable(project, failed):
    project.edit("import kitaru", "import kitaru, no_such_module")
    assert "no_such_module" in project.error("executions", "retry", failed)
    assert project.get(failed)["failure"]["message"] == "no route"
    project.edit(", no_such_module", "")
    assert project.json("executions", "retry", failed)["status"] == "completed"


def test_an_inserted_call_diverges_before_any_charge(project):
    project.script("""
        @checkpoint
        def charge(who, amount):
            return effect(f"{who} {amount}")

        @flow
        def job():
            receipt = charge("alice", 10)
            kitaru.wait("Go on?")
            return receipt
    """)
    exec_id = project.run().exec_id
    project.edit("receipt = ", 'charge("bob", 99); receipt = ')
    error = project.answer(exec_id, True, status=1)
    assert error["type"] == "KitaruDivergenceError"
    assert "alice" in error["message"] and "bob" in error["message"]
    assert project.get(exec_id)["status"] == "paused"
    project.edit('charge("bob", 99); ', "")
    assert project.json("executions", "resume", exec_id)["result"] == "alice 10"
    assert project.effects == ["alice 10"]


def test_flow_retries_run_only_the_failed_call_again(project):
    project.script(STEPS.replace("@flow", "@flow(retries=2)"))
    project.set("go")
    project.set("broken")
    project.run(status=1)
    assert project.counts == {"first": 1, "second": 3}


def test_cancel_stops_a_running_flow_at_its_next_checkpoint(project):
    project.script(WITH_CLEANUP)
    worker = project.held("go")
    project.cli("executions", "cancel", worker.exec_id, "--detach")
    project.set("go")
    assert "was cancelled" in worker.wait(1).stderr
    assert project.get(worker.exec_id)["status"] == "cancelled"
    assert project.effects == ["first", "second", "release"]


@pytest.mark.parametrize("command", [["cancel"], ["input", "--abort"]], ids=" ".join)
def test_cancel_of_a_paused_flow_runs_its_finally(project, zen, command):
    project.script(WITH_CLEANUP)
    project.set("go")
    exec_id = project.run().exec_id
    cancelled = project.json("executions", *command, exec_id)
    assert (cancelled["status"], cancelled["pending_wait"]) == ("cancelled", None)
    assert project.effects == ["first", "second", "release"]
    assert zen.get_pipeline_run(exec_id).active_wait_condition is None
    assert "it is cancelled" in project.error("executions", "resume", exec_id)


def test_cancel_of_a_crashed_flow_runs_its_finally(project, zen):
    project.script(WITH_CLEANUP)
    worker = project.held("go")
    worker.until(lambda: "second" in zen.get_pipeline_run(worker.exec_id).steps)
    exec_id = worker.kill().exec_id
    assert project.json("executions", "cancel", exec_id)["status"] == "cancelled"
    assert project.effects == ["first", "second", "release"]
    assert all(step.status.is_finished for step in zen.get_pipeline_run(exec_id).steps.values())


def test_cancel_works_once_the_code_is_gone(project, crashed):
    shutil.rmtree(project.folder)
    cancelled = project.json("executions", "cancel", crashed)
    assert cancelled["status"] == "cancelled"
    assert "clean-up could not run" in cancelled["status_reason"]


def test_ctrl_c_pauses_and_releases_nothing(project):
    project.script(WITH_CLEANUP)
    worker = project.held("go").interrupt().wait(130)
    assert f"resume {worker.exec_id}" in worker.stderr
    assert "kitaru_zenml" not in worker.stderr
    assert project.get(worker.exec_id)["status"] == "paused"
    project.set("go")
    assert project.json("executions", "resume", worker.exec_id)["pending_wait"]
    assert project.effects == ["first", "second", "second"]


def test_ctrl_c_in_a_command_still_prints_one_document(project, crashed):
    for name in ("go.flag", "go.held"):
        (project.folder / name).unlink()
    command = project.held("go", project.start_cli("executions", "resume", crashed, "-o", "json"))
    assert '"type": "KeyboardInterrupt"' in command.interrupt().wait(130).stdout
    assert project.get(crashed)["status"] == "paused"


def test_sys_exit_in_a_resumed_flow_is_a_failure_of_the_command(project, crashed):
    project.edit('return "second"', "sys.exit(0)")
    assert project.json("executions", "resume", crashed, status=1)["status"] == "failed"


def test_flow_retries_are_not_spent_on_a_limit(project):
    project.script("""
        from kitaru_zenml.engine import execution

        execution.MAX_CALLS = 2

        @checkpoint
        def poll(): ...

        @flow(retries=2)
        def job():
            effect("flow")
            while True:
                poll()
    """)
    assert "which is the limit" in project.run(status=1).stderr
    assert project.effects == ["flow"]
