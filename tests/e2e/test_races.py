"""Processes and threads that collide. What each is told must agree with what happened."""

import os
import time
import uuid
from pathlib import Path

import pytest

from ..racing import command, held_before, race, told

PAYMENT = """
    @checkpoint
    def act(name):
        effect(name)
        if flag(f"slow {name}"):
            hold(name)
        if flag(f"broken {name}"):
            raise ValueError(name)

    @flow
    def job():
        try:
            act("reserve")
            amount = kitaru.wait("How much?", timeout=float(os.getenv("TIMEOUT", 3600)), default="nothing")
            act(f"pay {amount}")
            return amount
        finally:
            act("release")
"""

RESOLVING = "kitaru_zenml.backend.plugin.step_operator:KitaruStepOperator._resolve"
OWNING = "kitaru_zenml.runtime.workers.worker.own"
REQUESTING_CANCEL = "kitaru_zenml.engine.journal:Journal.request_cancel"


@pytest.fixture
def paused(project):
    project.script(PAYMENT)
    return project.run().exec_id


def answer(exec_id, value, *words):
    return command("input", exec_id, "--value", value, *words)


def split(racers):
    """The racers that got their way, by place, and what the others were told."""
    replies = [told(racer) for racer in racers]
    winners = {place: reply for place, reply in enumerate(replies) if isinstance(reply, dict)}
    return winners, [reply for reply in replies if isinstance(reply, str)]


@pytest.mark.parametrize("state", ["answered", "crashed"])
def test_of_eight_resumes_one_runs_the_flow_and_seven_are_refused(project, zen, paused, state):
    project.answer(paused, 5, "--no-resume")
    project.set("slow pay 5")
    if state == "crashed":
        project.held("pay 5", project.start(*command("resume", paused))).kill()
    racers = race(project, *[command("resume", paused)] * 8)
    project.until(lambda: sum(racer.has_ended for racer in racers) >= 7)
    project.set("pay 5")

    winners, refusals = split(racers)
    assert [(one["status"], one["result"]) for one in winners.values()] == [("completed", 5)]
    assert all("is running" in refusal for refusal in refusals), refusals
    assert project.counts == {"reserve": 1, "pay 5": 1 + (state == "crashed"), "release": 1}
    assert zen.list_run_steps(pipeline_run_id=paused, status="completed").total == 3


@pytest.mark.parametrize("words", [[], ["--no-resume"]], ids=["resuming", "alone"])
def test_of_eight_answers_the_one_that_is_accepted_is_the_one_that_is_paid(project, paused, words):
    winners, refusals = split(race(project, *(answer(paused, amount, *words) for amount in range(8))))

    [amount] = winners
    assert all("answered already" in refusal for refusal in refusals), refusals
    execution = project.json("executions", "resume", paused) if words else winners[amount]
    assert execution["result"] == amount
    assert project.effects == ["reserve", f"pay {amount}", "release"]


def test_an_answer_that_is_overtaken_is_told_so_while_the_flow_runs(project, paused):
    project.set("slow pay 2")
    slow = held_before(project, OWNING, "own", answer(paused, 1))
    quick = project.held("pay 2", project.start(*answer(paused, 2)))
    project.set("own")
    assert "answered already" in told(slow)
    project.set("pay 2")
    assert told(quick)["result"] == 2


def test_an_answer_that_the_flow_rejected_is_told_so_although_the_next_was_taken(project):
    project.script("""
        from typing import Annotated
        from pydantic import AfterValidator

        def even(number):
            assert number % 2 == 0, "it is odd"
            return number

        @flow
        def job():
            return kitaru.wait("How many?", schema=Annotated[int, AfterValidator(even)])
    """)
    exec_id = project.run().exec_id
    odd = held_before(project, "kitaru_zenml.runtime.steering.control.carry_on", "resume", answer(exec_id, 1))
    assert project.json("executions", "resume", exec_id)["pending_wait"]
    assert project.answer(exec_id, 2)["result"] == 2
    project.set("resume")
    assert "it is odd" in told(odd)


def test_an_answer_that_the_deadline_overtakes_on_its_way_is_refused(project):
    project.script(PAYMENT)
    exec_id = project.run(env={"TIMEOUT": "0"}).exec_id
    # Its clock is behind, so it finds the gate in time. ZenML gets the answer too late.
    behind = """
        import sys, kitaru
        from kitaru_zenml.engine.gates import PendingWait

        PendingWait.is_overdue = False
        kitaru.KitaruClient().executions.input(sys.argv[1], value=5, resume=False)
    """
    assert "deadline" in project.python(behind, exec_id, status=1).stderr
    assert project.json("executions", "resume", exec_id)["result"] == "nothing"
    assert "deadline" in project.answer(exec_id, 5, status=1)["message"]
    assert project.effects == ["reserve", "pay nothing", "release"]


def test_a_script_that_waits_through_gates_goes_on_after_an_answer_that_came_too_late(project, zen):
    project.script(PAYMENT, "handle = job.run(); hold('wait'); print(handle.wait(through_gates=True))")
    script = project.held("wait", project.start(env={"TIMEOUT": "0"}))
    condition = zen.get_pipeline_run(script.exec_id).active_wait_condition
    zen.resolve_run_wait_condition(condition.id, resolution="continue", result=5)
    project.set("wait")
    assert script.wait().stdout == "nothing\n"


def test_answers_and_resumes_on_either_side_of_a_deadline_agree_with_the_payment(project):
    """Either side may win each round, but the answerer must be told the truth."""
    main = """
        from concurrent.futures import ThreadPoolExecutor

        executions = kitaru.KitaruClient().executions

        def answer(exec_id, at):
            time.sleep(max(at - time.time(), 0))
            try:
                executions.input(exec_id, value=5, resume=False)
            except kitaru.KitaruStateError as error:
                assert "deadline" in str(error), error
                return "nothing"
            return 5

        for early in (0.3, 0.06, 0.03, 0):
            handle = job.run()
            deadline = executions.get(handle.exec_id).pending_wait.deadline.timestamp()
            with ThreadPoolExecutor() as pool:
                answering = pool.submit(answer, handle.exec_id, deadline - early)
                time.sleep(max(deadline - time.time(), 0))
                executions.resume(handle.exec_id)
            assert handle.wait() == answering.result(), early
            print(handle.wait())
    """
    project.script(PAYMENT, main)
    paid = project.run(env={"TIMEOUT": "0.5"}).stdout.split()
    assert project.effects == [step for amount in paid for step in ("reserve", f"pay {amount}", "release")]
    assert (len(paid), paid[-1]) == (4, "nothing")


def test_answers_and_cancels_together_end_one_way_and_clean_up_once(project, paused):
    racers = race(
        project, answer(paused, 1), command("cancel", paused), answer(paused, 2), command("cancel", paused)
    )
    winners, refusals = split(racers)

    execution = project.get(paused)
    accepted = [f"pay {amount}" for place, amount in ((0, 1), (2, 2)) if place in winners]
    assert len(accepted) <= 1
    assert {one["status"] for one in winners.values()} <= {execution["status"], "running"}, racers
    assert all("answered already" in one or "cancel" in one for one in refusals), refusals
    allowed = {"completed": [accepted], "cancelled": [accepted, []]}[execution["status"]]
    assert project.effects in [["reserve", *paid, "release"] for paid in allowed]


def test_an_answer_after_a_cancel_is_refused_and_told_why(project, paused):
    cancel = held_before(project, OWNING, "own", command("cancel", paused))
    assert "being cancelled" in project.answer(paused, 5, "--no-resume", status=1)["message"]
    project.set("own")
    assert told(cancel)["status"] == "cancelled"
    assert "it is cancelled" in project.answer(paused, 5, status=1)["message"]
    assert project.effects == ["reserve", "release"]


def test_a_cancel_between_an_answer_and_its_resume_stops_the_payment(project, paused):
    answering = held_before(
        project, "kitaru_zenml.runtime.steering.control.carry_on", "resume", answer(paused, 5)
    )
    assert project.json("executions", "cancel", paused)["status"] == "cancelled"
    project.set("resume")
    assert told(answering)["status"] == "cancelled"
    assert project.effects == ["reserve", "release"]


def test_a_cancel_that_comes_as_the_flow_pauses_and_is_answered_takes_effect(project):
    project.script(PAYMENT)
    project.set("slow reserve")
    worker = project.held("reserve")
    cancel = held_before(project, REQUESTING_CANCEL, "request", command("cancel", worker.exec_id))
    project.set("reserve")
    answering = held_before(project, RESOLVING, "resolve", answer(worker.wait().exec_id, 5, "--no-resume"))
    project.set("request")
    time.sleep(0.5)  # so that the cancel finds the execution owned; it must take effect either way
    project.set("resolve")
    answering.wait(None)
    assert told(cancel)["status"] == "cancelled"
    assert project.effects == ["reserve", "release"]


def test_a_cancel_while_the_worker_of_a_retry_starts_is_not_lost(project):
    project.script(PAYMENT)
    project.set("broken reserve")
    exec_id = project.run(status=1).exec_id
    (project.folder / "broken reserve.flag").unlink()
    project.write("slow/sitecustomize.py", "from world import hold; hold('start')")
    slow = {"PYTHONPATH": os.pathsep.join(str(project.folder / name) for name in ("slow", ""))}
    try:
        project.cli("executions", "retry", exec_id, "--detach", env=slow)
        assert project.json("executions", "cancel", exec_id, "--detach")["status"] == "running"
    finally:
        project.set("start")
    project.until(lambda: project.get(exec_id)["status"] != "running")
    assert (project.get(exec_id)["status"], project.counts["reserve"]) == ("cancelled", 1)


def test_a_cancel_that_came_too_late_for_a_failure_does_not_cancel_the_retry(project):
    project.script(PAYMENT)
    for flag in ("slow reserve", "broken reserve"):
        project.set(flag)
    worker = project.held("reserve")
    cancel = held_before(project, REQUESTING_CANCEL, "request", command("cancel", worker.exec_id))
    project.set("reserve")
    worker.wait(1)
    project.set("request")
    assert "it is failed" in told(cancel)
    (project.folder / "broken reserve.flag").unlink()
    assert project.json("executions", "retry", worker.exec_id)["pending_wait"]


def test_eight_starts_with_one_key_are_one_execution(project, zen):
    name = f"job_{uuid.uuid4().hex}"
    project.script(
        f"""
        @checkpoint
        def pay(amount):
            effect("pay")
            return amount

        @flow
        def {name}(amount):
            return pay(amount)
        """,
        f"""
        handle = {name}.with_options(idempotency_key="order 7").run(os.getpid())
        print(handle.exec_id, handle.wait())
        """,
    )
    journals = Path(zen.active_stack.artifact_store.path, "kitaru", "journals")
    before = set(journals.glob("*"))
    racers = [racer.wait() for racer in race(project, *[["app.py"]] * 8)]

    [winner] = [racer for racer in racers if "started" in racer.stderr]
    assert {one.stdout for one in (*racers, project.run())} == {f"{winner.exec_id} {winner.pid}\n"}
    assert project.effects == ["pay"]
    assert (
        len(project.json("executions", "list", "--flow", name)) == len(set(journals.glob("*")) - before) == 1
    )


@pytest.mark.parametrize("store", ["new", "project"])
def test_eight_processes_start_together(project, store):
    project.script("""
        @checkpoint
        def act():
            return effect(os.getpid())

        @flow
        def job():
            return act()
    """)
    if store == "new":
        assert not project.use_new_store().exists()
    else:
        project.cli("init", cwd=project.folder)
    racers = [racer.wait() for racer in race(project, *[["app.py"]] * 8, opens_store=False)]

    assert [racer.stdout for racer in racers] == [f"{racer.pid}\n" for racer in racers]
    assert project.counts == {str(racer.pid): 1 for racer in racers}
    listed = project.json("executions", "list", "--limit", "8")
    assert {one["exec_id"]: one["status"] for one in listed} == {one.exec_id: "completed" for one in racers}


def test_twenty_parallel_calls_in_each_of_two_processes_share_one_database(project, zen):
    project.script("""
        @checkpoint
        def send(number):
            effect(number)
            hold("go")

        @flow
        def job():
            send.map(range(20)).result()
    """)
    racers = race(project, ["app.py"], ["app.py"])
    racers[0].until(lambda: len(project.effects) == 40)
    project.set("go")
    for racer in racers:
        assert zen.list_run_steps(pipeline_run_id=racer.wait().exec_id, status="completed").total == 20
    assert project.counts == {str(number): 2 for number in range(20)}


def test_fifty_flows_in_one_process_run_pause_and_resume_at_once(project, zen):
    project.script(
        """
        import threading
        from concurrent.futures import ThreadPoolExecutor

        everybody = threading.Barrier(50, timeout=100)

        @checkpoint
        def meet(name):
            everybody.wait()
            return effect(name)

        @flow
        def job(number):
            return meet(f"reserve {number}"), meet(f"pay {number} {kitaru.wait('How much?')}")

        def customer(number):
            everybody.wait()
            handle = job.run(number)
            kitaru.KitaruClient().executions.input(handle.exec_id, value=-number)
            return handle.exec_id, *handle.wait()
        """,
        """
        with ThreadPoolExecutor(50) as pool:
            for row in pool.map(customer, range(50)):
                print(*row, sep=",")
        """,
    )
    rows = [line.split(",") for line in project.run().stdout.splitlines()]

    expected = [[f"reserve {number}", f"pay {number} {-number}"] for number in range(50)]
    assert [row[1:] for row in rows] == expected
    assert project.counts == {name: 1 for pair in expected for name in pair}
    for exec_id, *results in rows:
        steps = zen.list_run_steps(pipeline_run_id=exec_id, name="startswith:meet", sort_by="name").items
        assert [step.output.load() for step in steps] == results
