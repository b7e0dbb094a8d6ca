"""The ZenML server and S3 go down, behind a proxy that fails their requests."""

import os
import signal

import pytest

from ..e2e.outages import ONCE, SHOP, assert_published, follow_advice, recover
from ..e2e.programs import gated
from .services.proxy import slow_proxy

# One test keeps the real patience.
IMPATIENT = """
    from kitaru_zenml.backend.stores import breaker
    from kitaru_zenml.backend import internals
    from kitaru_zenml.backend.steps import publisher
    internals.HURRIED_RETRIES = breaker.PATIENCE = 0
    publisher._RETRY_DELAYS = (0.1,)
"""
ANSWER = ("--wait", "approval", "--value", "true")


@pytest.fixture
def zenml(connected, use_stack, server, tmp_path):
    """The way to the server. The journal is on disk."""
    use_stack(artifact_store=("local", {"path": str(tmp_path / "store")}))
    with slow_proxy(server.url) as proxy:
        connected.env["ZENML_STORE_URL"] = proxy.url
        yield proxy


@pytest.fixture
def bucket(use_stack, s3):
    """The way to S3."""
    with slow_proxy(s3.url) as proxy:
        use_stack(s3_url=proxy.url)
        yield proxy


def impatient_cli(project, *words):
    code = f"{IMPATIENT}    from kitaru_zenml.surfaces.cli import main; main()"
    return project.python(code, *words, status=1)


def steps_in(server, exec_id):
    return server.api("GET", "steps", params={"pipeline_run_id": exec_id, "status": "completed"})["total"]


def test_a_flow_goes_on_without_the_server_and_publishing_catches_up(connected, zenml, server):
    ending = 'act("release")\n            hold("end")'
    connected.script(SHOP.replace('act("release")', ending) + IMPATIENT)
    worker = connected.held("go")
    zenml.cut(how="hang")
    connected.set("go")
    connected.held("end", worker)
    worker.until(lambda: zenml.refused)
    assert connected.counts == ONCE and steps_in(server, worker.exec_id) < 4

    zenml.restore()
    worker.until(lambda: steps_in(server, worker.exec_id) == 4)
    connected.set("end")
    assert_published(connected, worker.wait().exec_id)
    assert worker.stderr.count("The flow goes on") == 1


def test_the_server_is_down_at_the_end(connected, zenml):
    connected.script(SHOP)
    worker = connected.held("go")
    zenml.cut(how="503")
    connected.set("go")
    assert f"its server at {zenml.url} cannot be reached" in worker.wait(1).stderr
    assert zenml.refused <= 8, "two requests, of four tries each"
    zenml.restore()
    recover(connected, worker)


def test_a_server_that_never_answers_gets_one_timeout(connected, zenml):
    connected.script(SHOP)
    connected.set("go")
    zenml.cut(at="POST .*/steps", how="hang")
    worker = connected.run(status=1, env={"ZENML_STORE_HTTP_TIMEOUT": "3"})
    assert "timed out" in worker.stderr and zenml.refused <= 2
    zenml.restore()
    recover(connected, worker)


def test_the_server_is_down_when_the_flow_pauses(connected, zenml):
    connected.script(gated() + IMPATIENT)
    zenml.cut(at="POST .*/run_wait_conditions")
    worker = connected.run(status=1)
    zenml.restore()
    assert "is paused at gate approval" in follow_advice(connected, worker).stdout
    connected.answer(worker.exec_id, True)
    assert connected.effects == ["before", "after"]
    assert_published(connected, worker.exec_id, ["act", "act_2"])


@pytest.mark.parametrize("at", [None, "PUT .*/runs/"], ids=["before the answer", "after it"])
def test_the_server_is_down_when_a_gate_is_answered(connected, zenml, at):
    connected.script(gated())
    exec_id = connected.run().exec_id
    zenml.cut(at=at)
    command = impatient_cli(connected, "executions", "input", exec_id, *ANSWER)
    zenml.restore()
    assert "Result: " in follow_advice(connected, command).stdout
    assert connected.effects == ["before", "after"]
    assert_published(connected, exec_id, ["act", "act_2"])


def test_a_retry_that_loses_the_server_is_told_to_retry(connected, zenml):
    connected.script(SHOP.replace('hold("go")', 'assert flag("go")'))
    exec_id = connected.run(status=1).exec_id
    connected.set("go")
    zenml.cut(at="PUT .*/runs/")
    command = impatient_cli(connected, "executions", "retry", exec_id)
    zenml.restore()
    assert "is completed" in follow_advice(connected, command).stdout
    assert connected.counts["charge"] == 2 and connected.counts["reserve"] == connected.counts["ship"] == 1


def test_waiting_for_a_job_outlasts_a_restart_of_the_server(connected, zenml):
    main = """
        handle = job.start()
        hold("started")
        type(handle._run).is_local, handle._worker = False, None  # as for a job, the server alone can tell
        print(handle.wait())
    """
    connected.script(SHOP + IMPATIENT + "    publisher.Publisher._work = lambda self: None", main)
    waiter = connected.held("started", connected.held("go"))
    zenml.cut()
    connected.set("started")
    waiter.until(lambda: zenml.refused > 1)
    zenml.restore()
    connected.set("go")
    assert waiter.wait().stdout == "ship\n"


def test_the_sweep_after_a_restart_finds_every_execution(connected, zenml):
    connected.script(SHOP)
    crashed = []
    for _ in range(2):
        crashed.append(connected.held("go").kill().exec_id)
        (connected.folder / "go.held").unlink()
    connected.set("go")
    sweeper = """
    import os
    from world import hold
    from kitaru_zenml.backend.executions import runs
    from kitaru_zenml.operations import supervisor
    search, wake = runs._search, supervisor.waking.wake
    # Other tests have left executions behind on this server.
    runs._search = lambda *a, **k: search(*a, stack_id=os.environ["ZENML_ACTIVE_STACK_ID"], **k)
    supervisor.waking.wake = lambda run: hold("found") or wake(run)
    supervisor._AFTER_ERROR = 0
    one = supervisor.Supervisor(2)
    one.sweep()
    hold("restarted")
    one.sweep()
    """
    process = connected.held("found", connected.start("-c", f"if True:{IMPATIENT}{sweeper}"))
    zenml.cut()
    connected.set("found")
    assert connected.held("restarted", process).stderr.count("could not attend") == 2
    zenml.restore()
    connected.set("restarted")
    assert process.wait().stderr.count("woke job") == 2
    for exec_id in crashed:
        connected.until(lambda: connected.get(exec_id)["status"] == "completed")  # noqa: B023
        assert_published(connected, exec_id)
    assert connected.counts == {"reserve": 2, "charge": 4, "ship": 2, "release": 2}


def test_s3_goes_down_under_a_call(connected, bucket):
    short_lease = """
    from kitaru_zenml.engine.journal import ObjectJournal
    ObjectJournal.__init__.__kwdefaults__["lease"] = 3
    """
    connected.script(SHOP + IMPATIENT + short_lease)
    worker = connected.held("go")
    bucket.cut(how="503")
    connected.set("go")
    assert "journal at s3://" in worker.wait(1).stderr
    assert connected.effects == ["reserve", "charge"]
    bucket.restore()
    connected.until(lambda: connected.get(worker.exec_id)["status"] == "crashed")
    recover(connected, worker, ONCE | {"charge": 2})


def test_a_brief_outage_of_s3_repeats_no_call(connected, bucket):
    patient = "    from kitaru_zenml.backend.stores import breaker; breaker.PATIENCE, breaker._PAUSE = 100, 0"
    connected.script(SHOP + patient, "job.run()")
    worker = connected.held("go")
    bucket.cut(how="503")
    connected.set("go")
    worker.until(lambda: bucket.refused > 30)  # more than the clients' own retries come to
    bucket.restore()
    assert_published(connected, worker.wait().exec_id)
    assert connected.counts == ONCE


def test_sigterm_gives_up_the_lease(connected, bucket):
    connected.script(SHOP + "    from kitaru_zenml.runtime.workers import shutdown; shutdown.GRACE = 0")
    worker = connected.held("go")
    os.kill(worker.pid, signal.SIGTERM)
    worker.wait(143)
    connected.set("go")
    recover(connected, worker, ONCE | {"charge": 2})


def test_memory_does_not_grow_with_the_results_on_s3(connected, bucket):
    connected.script(
        """
        import tracemalloc
        from kitaru_zenml.backend.steps.step_runs import StepRuns

        StepRuns.publish = lambda *_: None  # it takes one result at a time, and most of a second for each

        @checkpoint
        def page(number):
            return str(number).rjust(900_000)

        @flow
        def job():
            tracemalloc.start()
            for numbers in (range(15), range(15, 60)):
                assert [int(page(number).strip()) for number in numbers] == list(numbers)
                print(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
    """,
        "job.run()",
    )
    first_peak, last_peak = map(int, connected.run().stdout.split())
    assert last_peak - first_peak < 10_000_000, "another 40 MB of results have been written"
