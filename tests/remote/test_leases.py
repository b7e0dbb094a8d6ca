"""Who owns an execution whose journal is in S3, where ownership is a lease."""

import os
import signal
import time

import pytest

from ..racing import command, race, told

LEASED = """
import runpy, sys
from kitaru_zenml.engine.journal import ObjectJournal

_, seconds, *sys.argv = sys.argv
ObjectJournal.__init__.__kwdefaults__["lease"] = float(seconds)
runpy.run_path(sys.argv[0], run_name="__main__")
"""

ORDER = """
    def reach(place):
        if os.getenv("HOLD") == place:
            hold("go")

    reach("loading")

    @checkpoint
    def act(name):
        effect(name)
        reach(f"in {name}")
        return os.getpid()

    @flow
    def job():
        kitaru.wait(name="order")
        try:
            payer = act("pay")
            reach("after pay")
            act("ship")
            kitaru.wait(name="receipt")
            return payer
        finally:
            act("release")
"""


@pytest.fixture
def answered(connected, use_stack):
    use_stack()
    connected.script(ORDER)
    exec_id = connected.run().exec_id
    connected.answer(exec_id, True, "--no-resume")
    return exec_id


def resume_and_hold(project, exec_id, place, lease):
    worker = project.start("-c", LEASED, lease, *command("resume", exec_id), env={"HOLD": place})
    return project.held("go", worker)


@pytest.mark.parametrize("place", ["loading", "in pay", "after pay"])
def test_a_worker_that_was_frozen_past_its_lease_changes_nothing(connected, answered, server, place):
    frozen = resume_and_hold(connected, answered, place, lease=1)
    os.kill(frozen.pid, signal.SIGSTOP)
    connected.set("go")

    def take_over():
        successor = connected.start(*command("resume", answered))
        return successor.wait(None).status == 0 and successor

    successor = connected.until(take_over)
    before = connected.get(answered)
    os.kill(frozen.pid, signal.SIGCONT)

    assert "owns the journal" in told(frozen)
    assert (connected.get(answered), before["status"]) == (before, "paused")
    payer = frozen if place == "after pay" else successor
    assert connected.answer(answered, True, "--wait", "receipt")["result"] == payer.pid
    assert connected.counts == {"pay": 1 + (place == "in pay"), "ship": 1, "release": 1}
    steps = server.api("GET", "steps", params={"pipeline_run_id": answered, "status": "completed"})
    assert sorted(step["name"] for step in steps["items"]) == ["act", "act_2", "act_3"]


def test_a_call_that_outlasts_the_lease_of_its_living_worker_runs_once(connected, answered):
    lease = 4
    worker = resume_and_hold(connected, answered, "in pay", lease)
    time.sleep(lease)
    assert connected.get(answered)["status"] == "running"
    assert "is running" in connected.error("executions", "resume", answered)
    connected.set("go")
    assert told(worker)["status"] == "paused"
    assert connected.effects == ["pay", "ship"]


def test_of_eight_resumes_one_gets_the_lease(connected, answered):
    connected.env["HOLD"] = "in pay"
    racers = race(connected, *[command("resume", answered)] * 8)
    connected.until(lambda: sum(racer.has_ended for racer in racers) >= 7)
    connected.set("go")

    replies = [told(racer) for racer in racers]
    assert [reply["status"] for reply in replies if isinstance(reply, dict)] == ["paused"]
    assert sum("is running" in reply for reply in replies) == 7, replies
    assert connected.effects == ["pay", "ship"]
