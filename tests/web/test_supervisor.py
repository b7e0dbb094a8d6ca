"""Flows wake by themselves. Where real waits would be long, a script sweeps with shorter ones."""

import textwrap

FLOWS = """
    from kitaru_zenml.engine import gates
    gates.SHORT_SLEEP = 0

    @checkpoint
    def step(name):
        return effect(name)

    @checkpoint
    def slow(name):
        effect(name)
        hold("go")

    @checkpoint
    def crash():
        effect("crash")
        if not flag("fixed"):
            os._exit(9)

    @flow
    def job(kind, name):
        step(f"before {name}")
        answer = None
        if kind == "slow":
            slow(f"slow {name}")
        elif kind == "crash":
            crash()
        elif kind == "sleep":
            kitaru.sleep(2)
        else:
            timeout = {"timeout": 2, "default": "late"} if kind == "deadline" else {}
            answer = kitaru.wait("Go on?", schema=str, **timeout)
            if answer == "slowly":
                slow(f"slow {name}")
        step(f"after {name}")
        return answer
"""

SWEEPER = """\
import sys, time
from kitaru import KitaruClient
from kitaru_zenml.backend.executions import runs
from kitaru_zenml.operations import supervisor
from kitaru_zenml.runtime.steering import waking

executions = KitaruClient().executions
one = supervisor.Supervisor(1)

def wakings(exec_id):
    return [record.fields["at"] for record in runs.find(exec_id).journal.read() if record.kind == "woken"]

def sweep_until(condition):
    while one.sweep() or not condition():
        time.sleep(0.2)
"""

BY_ZENML = """
    import sys
    from zenml.client import Client
    condition = Client().get_pipeline_run(sys.argv[1]).active_wait_condition
    Client().resolve_run_wait_condition(condition.id, "continue", sys.argv[2])
"""


def start(project, kind, name=None):
    if not (project.folder / "app.py").exists():
        project.script(FLOWS, "job.run(*sys.argv[1:])")
    return project.start("app.py", kind, name or kind)


def paused(project, kind="gate", name=None):
    return start(project, kind, name).wait().exec_id


def answered(project, name, value="yes"):
    exec_id = paused(project, "gate", name)
    project.python(BY_ZENML, exec_id, value)
    return exec_id


def killed(project):
    process = project.held("go", start(project, "slow")).kill()
    project.set("go")
    return process.exec_id


def sweeper(project, code, *argv):
    return project.start("-c", SWEEPER + textwrap.dedent(code), *argv, cwd=project.elsewhere)


def once_each(*names):
    return {f"{when} {name}": 1 for name in names for when in ("before", "after")}


def test_with_the_server_up_every_kind_of_wait_ends_by_itself(project, served):
    sleeping = start(project, "sleep").wait()
    assert f"The supervisor at {served.url} will wake it" in sleeping.stderr
    by_api, by_zenml = paused(project, name="api"), answered(project, "zenml")
    served.api(f"executions/{by_api}/gates/approval/answer", {"value": "ok"})
    results = {sleeping.exec_id: None, paused(project, "deadline"): "late", by_api: "ok", by_zenml: "yes"}
    for exec_id, result in (results | {killed(project): None}).items():
        assert served.until(exec_id, "completed")["result"] == result
    assert project.counts == once_each("sleep", "api", "zenml", "deadline", "slow") | {"slow slow": 2}
    [gate] = served.api(f"executions/{by_zenml}")["gates"]
    assert gate["answered_by"] == "default" and gate["answered_at"]


def test_killing_the_server_loses_nothing(project, unserved):
    served = unserved.start("--max-running", "1")
    running, waiting = paused(project, name="running"), paused(project, name="waiting")
    served.api(f"executions/{running}/gates/approval/answer", {"value": "slowly"})
    project.held("go", served.process)
    served.api(f"executions/{waiting}/gates/approval/answer", {"value": "yes"})
    served.kill()
    (project.folder / "go.held").unlink()
    sleeping = start(project, "sleep").wait()
    assert "nothing will wake it" in sleeping.stderr
    others = [sleeping.exec_id, paused(project, "deadline"), killed(project)]
    assert "after waiting" not in project.effects
    served.start()
    for exec_id in (running, waiting, *others):
        served.until(exec_id, "completed")
    names = ("running", "waiting", "sleep", "deadline", "slow")
    assert project.counts == once_each(*names) | {"slow running": 1, "slow slow": 2}


def test_what_a_user_has_stopped_is_left_alone(project, own_store):
    interrupted = project.held("go", start(project, "slow")).interrupt().wait(None).exec_id
    held_back, unanswered = paused(project, name="held"), paused(project, name="open")
    project.answer(held_back, "yes", "--no-resume")
    code = """
        real = time.time
        for days in (0, 0, 30):
            time.time = lambda: real() + days * 86400
            one.sweep()
        assert not any(map(wakings, sys.argv[1:]))
        assert {executions.get(exec_id).status for exec_id in sys.argv[1:]} == {"paused"}
    """
    sweeper(project, code, interrupted, held_back, unanswered).wait()
    assert project.json("executions", "resume", held_back)["status"] == "completed"


def test_the_limit_holds_and_delays_no_news_of_a_gate(project, own_store):
    first, second = answered(project, "first", "slowly"), paused(project, name="second")
    code = """
        from pathlib import Path
        from kitaru_zenml.operations import deliveries
        first, second, folder = sys.argv[1:]
        told = []
        one = supervisor.Supervisor(1, lambda run, history: told.append(run.id))
        with runs.find(second).journal.own():  # as by a worker that has yet to let go
            sweep_until(Path(folder, "go.held").exists)
        one.sweep()
        assert second in told
        deliveries.deliver(second, "approval", "yes", by="test")
        one.sweep(), one.sweep()
        assert not wakings(second)
        Path(folder, "go.flag").touch()
        sweep_until(lambda: executions.get(second).status == "completed")
    """
    sweeper(project, code, first, second, project.folder).wait()
    assert project.effects[2:] == ["slow first", "after first", "after second"]


def test_it_backs_off_and_gives_up_on_one_that_keeps_crashing(project, own_store):
    exec_id = start(project, "crash").wait(9).exec_id
    code = """
        from kitaru_zenml.engine.history import History
        waking.MAX_WAKINGS, waking.FIRST_BACKOFF = 2, 3600
        exec_id, real = sys.argv[1], time.time
        for count, wait in ((1, 3600), (2, 7200)):
            sweep_until(lambda: executions.get(exec_id).status == "crashed")
            one.sweep(), one.sweep()
            run = runs.find(exec_id)
            assert waking.due(run, History(run.journal.read()), "crashed") == wakings(exec_id)[-1] + wait
            assert len(wakings(exec_id)) == count
            waking.FIRST_BACKOFF, one = 0, supervisor.Supervisor(1)
            one.sweep()
            waking.FIRST_BACKOFF = 3600
        waking.FIRST_BACKOFF = 0
        supervisor.Supervisor(1).sweep()
        assert len(wakings(exec_id)) == 2
    """
    assert sweeper(project, code, exec_id).wait().stderr.count("gave up on job") == 1
    found = project.get(exec_id)
    assert found["status"] == "crashed" and "The supervisor gave up" in found["status_reason"]
    assert "The supervisor gave up" in project.cli("executions", "get", exec_id).stdout
    project.set("fixed")
    found = project.json("executions", "resume", exec_id)
    assert (found["status"], found["status_reason"]) == ("completed", None)
    assert project.counts == once_each("crash") | {"crash": 4}


def test_one_that_has_diverged_is_woken_once(project, own_store):
    exec_id = answered(project, "gate")
    project.edit("before {name}", "changed {name}")
    code = """
        waking.FIRST_BACKOFF = 0
        sweep_until(lambda: executions.get(sys.argv[1]).status == "paused")
        one.sweep(), supervisor.Supervisor(1).sweep()
        assert len(wakings(sys.argv[1])) == 1
    """
    sweeper(project, code, exec_id).wait()
    assert "diverged" in project.get(exec_id)["status_reason"]
    project.edit("changed {name}", "before {name}")
    assert project.json("executions", "resume", exec_id)["status"] == "completed"
    assert project.counts == once_each("gate")


def test_two_supervisors_wake_an_execution_once(project, own_store):
    exec_id = answered(project, "gate")
    code = """
        from kitaru_zenml.engine.journal import LocalJournal
        exec_id, name, folder = sys.argv[1:]
        sys.path.append(folder)
        from world import hold

        # Both have found it due before either owns it, and no backoff parts them.
        own, waking.FIRST_BACKOFF = LocalJournal.own, 0
        LocalJournal.own = lambda journal: hold(name) or own(journal)
        one.sweep()
        print("swept", flush=True)
        sweep_until(lambda: executions.get(exec_id).status == "completed")
        assert len(wakings(exec_id)) == 1
    """
    both = {name: project.held(name, sweeper(project, code, exec_id, name, project.folder)) for name in "ab"}
    for name, process in both.items():
        project.set(name)
        process.until(lambda process=process: "swept" in process.stdout)
    assert sum(process.wait().stderr.count("woke job") for process in both.values()) == 1
    assert project.counts == once_each("gate")


def test_it_outlasts_a_failing_store_and_a_damaged_journal(project, own_store):
    damaged, exec_id = answered(project, "damaged"), answered(project, "gate")
    code = """
        from pathlib import Path
        from zenml.zen_stores.sql_zen_store import SqlZenStore
        damaged, exec_id = sys.argv[1:]
        for file in Path(runs.find(damaged).journal.files.uri).iterdir():
            file.write_bytes(file.read_bytes().replace(b"Go on?", b"Go in?"))

        def fail_twice(name):
            real, failures = getattr(SqlZenStore, name), [1, 2]
            def method(*args, **options):
                if failures and failures.pop():
                    raise ConnectionError("the store is away")
                return real(*args, **options)
            setattr(SqlZenStore, name, method)

        run = runs.find(exec_id)
        fail_twice("list_runs"), fail_twice("get_run")
        supervisor._INTERVAL = supervisor._AFTER_ERROR = 0.1
        with one.in_background():
            while not any(record.fields.get("status") == "completed" for record in run.journal.read()):
                time.sleep(0.2)
    """
    said = sweeper(project, code, damaged, exec_id).wait().stderr
    assert said.count("could not look for executions") == 1
    assert f"could not attend to {exec_id}" in said and f"could not attend to {damaged}" in said
    assert project.counts == once_each("gate") | {"before damaged": 1}


def test_a_deleted_execution_is_forgotten(project, own_store):
    code = """
        from zenml.client import Client
        one.sweep()
        Client().delete_pipeline_run(sys.argv[1])
        supervisor.RESCAN, real = 0, time.time
        time.time = lambda: real() + 3600
        one.sweep()
    """
    project.script(FLOWS.replace("sleep(2)", "sleep(600)"), "job.run(*sys.argv[1:])")
    assert "supervisor" not in sweeper(project, code, paused(project, "sleep")).wait().stderr


def test_it_gives_up_on_one_that_crashes_whenever_it_pauses(project, own_store):
    body = """
        from kitaru_zenml.backend.plugin.step_operator import KitaruStepOperator
        KitaruStepOperator.open = lambda *_: os._exit(9)

        @flow
        def job():
            kitaru.wait("Go on?")
    """
    project.script(body)
    code = """
        waking.MAX_WAKINGS, waking.FIRST_BACKOFF = 1, 0
        sweep_until(lambda: len(wakings(sys.argv[1])) > 1 or executions.get(sys.argv[1]).status_reason)
        assert len(wakings(sys.argv[1])) == 1
    """
    sweeper(project, code, project.run(status=9).exec_id).wait()
