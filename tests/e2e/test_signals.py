"""SIGTERM and Ctrl-C, wherever they find a worker."""

import os
import signal

import pytest

from .outages import ONCE, SHOP, assert_published, recover

TWICE = ONCE | {"charge": 2}

# Makes it known when the workers have been told to stop.
WATCHED = """
    from kitaru_zenml.runtime.workers import shutdown

    def stop_all(cause, stop_all=shutdown.stop_all):
        stop_all(cause)
        hold("told")

    shutdown.stop_all, shutdown.GRACE = stop_all, 100
"""
NO_GRACE = """
    from kitaru_zenml.runtime.workers import shutdown
    shutdown.GRACE = 0
"""
# Holds the first worker in the publishing that follows its flow.
PUBLISHING = """
    from kitaru_zenml.backend.steps.publisher import Publisher

    def publish_next(self, publish=Publisher._publish_next):
        publish(self)
        hold("published")

    Publisher._work, Publisher._publish_next = lambda self: None, publish_next
"""


def terminate(process):
    """As Kubernetes does: the first process alone."""
    os.kill(process.pid, signal.SIGTERM)
    return process


def let_the_call_finish(project, worker):
    project.held("told", worker)
    project.set("told")
    project.set("go")
    return worker


@pytest.mark.parametrize("main", ["job.run()", "job.start().wait()", "job.start()"])
def test_sigterm_lets_the_call_in_flight_finish_and_starts_no_other(project, main):
    project.script(SHOP + WATCHED, main)
    worker = let_the_call_finish(project, terminate(project.held("go"))).wait(143)
    assert project.effects == ["reserve", "charge"]
    assert project.get(worker.exec_id)["status"] == "crashed", "a supervisor would leave a paused one alone"
    recover(project, worker)


def test_sigterm_does_not_wait_for_a_call_that_outlasts_the_grace(project):
    project.script(SHOP + NO_GRACE)
    worker = terminate(project.held("go")).wait(143)
    project.set("go")
    recover(project, worker, TWICE)


def test_sigterm_to_a_parent_reaches_its_worker(project):
    project.script(SHOP.replace("@flow", "@flow(image={'environment': {'SHOP': '1'}})") + WATCHED)
    project.edit('hold("told")', '"SHOP" in os.environ and hold("told")')
    parent = let_the_call_finish(project, terminate(project.held("go"))).wait(143)
    assert project.effects == ["reserve", "charge"]
    recover(project, parent)


@pytest.mark.parametrize(("send", "status"), [(terminate, 143), (lambda worker: worker.interrupt(), 130)])
def test_a_signal_during_publishing_loses_no_step(project, send, status):
    project.script(SHOP + NO_GRACE + PUBLISHING)
    project.set("go")
    worker = send(project.held("published")).wait(status)
    project.set("published")
    assert project.get(worker.exec_id)["status"] == "crashed"
    recover(project, worker)


def test_a_programs_own_handler_keeps_sigterm(project):
    main = "import signal; signal.signal(signal.SIGTERM, lambda *_: open('go.flag', 'w')); job.run()"
    project.script(SHOP, main)
    assert_published(project, terminate(project.held("go")).wait().exec_id)


def test_a_later_handler_that_passes_sigterm_on_runs_once(project):
    main = """
        import signal

        def flush(*arguments):
            effect("flushed")
            previous(*arguments)

        job.start().wait()
        previous = signal.signal(signal.SIGTERM, flush)
        hold("over")
    """
    project.script("@flow\ndef job(): ...", main)
    terminate(project.held("over")).wait(-signal.SIGTERM)
    assert project.effects == ["flushed"]


def test_sigterm_ends_a_flows_own_children_and_a_program_whose_flow_is_over(project):
    project.script(
        """
        import multiprocessing

        @flow
        def job():
            child = multiprocessing.get_context("fork").Process(target=hold, args=["child"])
            child.start()
            while not os.path.exists("child.held"):
                time.sleep(0.01)
            child.terminate()
            child.join()
            return child.exitcode
        """,
        "print(job.start().wait(), flush=True); hold('over')",
    )
    program = terminate(project.held("over")).wait(-signal.SIGTERM)
    assert program.stdout == f"{-signal.SIGTERM}\n" and "stopped" not in program.stderr


def test_ctrl_c_pauses(project):
    project.script(SHOP)
    worker = project.held("go").interrupt().wait(130)
    project.set("go")
    assert project.get(worker.exec_id)["status"] == "paused"
    recover(project, worker, TWICE)


@pytest.mark.parametrize("unwinding", ["open('unwound.held', 'w')", "hold('unwound')"], ids=["after", "in"])
def test_a_second_ctrl_c_does_not_wait_for_submitted_calls(project, unwinding):
    waiting = f"try: charge.submit(); hold('flow')\n            finally: {unwinding}"
    project.script(SHOP.replace("charge()\n            return", f"{waiting}\n            return"))
    worker = project.held("unwound", project.held("flow", project.held("go")).interrupt())
    worker.interrupt().wait(130)
    project.set("go")
    project.set("flow")
    project.set("unwound")
    recover(project, worker, TWICE)


@pytest.mark.parametrize("again", [False, True], ids=["once", "twice"])
def test_ctrl_c_stops_a_flow_in_the_background(project, again):
    project.script(SHOP + WATCHED, "handle = job.start(); hold('main')")
    worker = project.held("told", project.held("main", project.held("go")).interrupt())
    if again:
        worker.interrupt().wait(130)
    let_the_call_finish(project, worker).wait(130)
    assert project.effects == ["reserve", "charge"]
    recover(project, worker, TWICE if again else ONCE)
