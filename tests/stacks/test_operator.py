"""The `kitaru` step operator, on a stack that holds it."""

import json
from datetime import UTC, datetime

import pytest

GATES = """
    @checkpoint
    def work():
        return effect("work")

    @flow
    def job():
        work()
        return [kitaru.wait("Is ${HOME} right?", name="first"), kitaru.wait(name="second", timeout=7200)]
"""
STEPS = """
    import json, sys
    from kitaru_zenml.backend.connection import client
    steps = client().list_run_steps(pipeline_run_id=sys.argv[1], sort_by="created").items
    print(json.dumps([[step.name, step.status, bool(step.config.step_operator)] for step in steps]))
"""
LAUNCHED = [["work", "completed", False], ["first", "completed", True], ["second", "completed", True]]


def steps(project, exec_id):
    return json.loads(project.python(STEPS, exec_id).stdout)


def test_each_gate_is_launched_once_and_has_the_stacks_deadline_unless_it_has_its_own(own):
    def hours_left(execution):
        deadline = datetime.fromisoformat(execution["pending_wait"]["deadline"])
        return round((deadline - datetime.now(UTC)).total_seconds() / 3600)

    own.cli("stack", "create", "gated", "--gate-timeout", "3600")
    own.script(GATES, "job.run()")
    exec_id = own.run().exec_id
    assert hours_left(own.get(exec_id)) == 1
    assert hours_left(own.answer(exec_id, 1)) == 2
    assert own.answer(exec_id, 2, "--wait", "second")["result"] == [1, 2]
    assert (steps(own, exec_id), own.effects) == (LAUNCHED, ["work"])


def test_a_gate_expires_at_the_stacks_deadline(own):
    own.cli("stack", "create", "gated", "--gate-timeout", "0.001")
    own.script(GATES, "job.run()")
    failure = own.json("executions", "resume", own.run().exec_id, status=1)["failure"]
    assert failure["exception_type"].endswith("KitaruWaitTimeoutError")


@pytest.mark.parametrize("moment", ["publish_successful_step_run", "_create_condition"])
def test_a_crash_while_a_gate_is_launched_does_not_launch_it_again(own, moment):
    own.cli("stack", "create", "gated")
    crash = (
        f"from kitaru_zenml.backend.plugin import step_operator as so\nso.{moment} = lambda *_: os._exit(9)"
    )
    own.script(GATES, f"{crash}\njob.run()")
    exec_id = own.run(status=9).exec_id
    assert own.json("executions", "resume", exec_id)["pending_wait"]["name"] == "first"
    assert steps(own, exec_id) == LAUNCHED[:2]


def test_a_gate_that_is_asked_again_takes_a_new_step(own):
    own.cli("stack", "create", "gated")
    body = """
        from typing import Annotated
        from pydantic import AfterValidator

        def even(number):
            assert number % 2 == 0
            return number

        @flow
        def job():
            return kitaru.wait(name="pick", schema=Annotated[int, AfterValidator(even)])
    """
    own.script(body, "job.run()")
    exec_id = own.run().exec_id
    own.answer(exec_id, 1, status=1)
    assert own.answer(exec_id, 2)["result"] == 2
    assert [name for name, *_ in steps(own, exec_id)] == ["pick", "pick#2"]


def test_a_plain_pipeline_pauses_at_a_gate_and_goes_on(own):
    own.cli("stack", "create", "gated")
    body = """
        from kitaru.adapters.zenml import gate
        from zenml import pipeline

        @pipeline(dynamic=True)
        def plain():
            effect(gate("approve", "Spend ${HOME}?", bool))
    """
    main = """
        from zenml.client import Client
        run = Client().get_pipeline_run(plain().id)
        assert run.status == "paused" and run.steps["approve"].config.step_operator
        Client().resolve_run_wait_condition(run.active_wait_condition.id, "continue", True)
        print(run.id)
    """
    own.script(body, main)
    run_id = own.run().stdout.split()[-1]
    own.python("from zenml.cli.cli import cli; cli()", "pipeline", "runs", "resume", run_id, cwd=own.folder)
    assert (own.effects, steps(own, run_id)) == (["True"], [["approve", "completed", True]])


def test_a_users_operator_stays_the_default_and_ours_runs_no_other_step(own):
    own.write(
        "theirs.py",
        """
        from zenml.orchestrators.publish_utils import publish_successful_step_run
        from zenml.step_operators import BaseStepOperator, BaseStepOperatorFlavor
        from world import effect

        class Operator(BaseStepOperator):
            def submit(self, info, entrypoint_command, environment):
                publish_successful_step_run(info.step_run_id, {})
                effect(info.pipeline_step_name)

            def get_status(self, step_run):
                from zenml.enums import ExecutionStatus
                return ExecutionStatus.COMPLETED

        class Flavor(BaseStepOperatorFlavor):
            name = "theirs"
            implementation_class = Operator
        """,
    )
    body = """
        from zenml import step

        @step(step_operator=True)
        def train() -> None: ...

        @flow
        def job():
            train()
            kitaru.wait(name="go")
    """
    main = """
        from kitaru_zenml.backend.connection import client
        from zenml.enums import StackComponentType as Kind
        kitaru.create_stack("ours")
        try:
            job.run()
        except kitaru.KitaruExecutionError as error:
            assert "only opens gates" in str(error.__cause__)
        client().create_flavor("theirs.Flavor", Kind.STEP_OPERATOR)
        theirs = client().create_stack_component("theirs", "theirs", Kind.STEP_OPERATOR, {})
        [ours] = client().get_stack("ours").components[Kind.STEP_OPERATOR]
        usual = {Kind.ORCHESTRATOR: "default", Kind.ARTIFACT_STORE: "default"}
        for name, operators in [("both", [theirs.id, ours.id]), ("alone", [theirs.id])]:
            client().create_stack(name, usual | {Kind.STEP_OPERATOR: operators})
            handle = job.run(stack=name)
            assert handle.status == "paused"
            assert ("go" in client().get_pipeline_run(handle.exec_id).steps) == (name == "both")
            assert [one.id for one in client().get_stack(name).components[Kind.STEP_OPERATOR]] == operators
    """
    own.script(body, main)
    own.run()
    assert own.effects == ["train", "train"]
