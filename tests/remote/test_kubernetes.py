"""Flows as Jobs of a real Kubernetes control plane, with a real ZenML server and the journal in S3."""

import gzip
import json
import shutil
import time
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
START = "job.run()"

GUARDED = """
    @checkpoint
    def work(name):
        print(f"working on {name}")
        return effect(name)

    def wait_for_go():
        effect("slow")
        hold("go")

    slow, apart = checkpoint(wait_for_go), checkpoint(runtime="isolated")(wait_for_go)

    @flow
    def job():
        try:
            work("first")
            MIDDLE
            return work("last")
        finally:
            work("clean-up")
"""
GATE = 'kitaru.wait(name="go")'


@pytest.fixture
def app(connected, kubernetes_stack):
    return connected


@pytest.fixture
def settled(app, namespace):
    """Waits until no Job is at work, and gives the execution, which must then have this status."""

    def settled(exec_id, status):
        app.until(lambda: namespace.is_idle)
        execution = app.get(exec_id)
        assert execution["status"] == status, execution
        return execution

    return settled


def start(app, middle):
    app.script(GUARDED.replace("MIDDLE", middle), START)
    return app.run().exec_id


def logged(app, exec_id, *words):
    return app.cli("executions", "logs", exec_id, *words).stdout


def test_finops_pauses_without_a_pod_and_completes_in_a_new_job(app, namespace, kubelet, settled):
    folder = shutil.copytree(EXAMPLES / "finops", app.folder / "finops")
    paused = app.run("finops.py", cwd=folder, cold=True)
    assert "Stop 2 idle resources to save $3,580 a month?" in paused.stdout
    settled(paused.exec_id, "paused")
    assert namespace.phases == ["Succeeded"] and not kubelet.running

    shutil.rmtree(folder)
    app.answer(paused.exec_id, {"approved": True, "approver": "ops"}, cold=True)

    assert settled(paused.exec_id, "completed")["result"] == "Stopped 2 resources, saving $3,580 a month."
    assert len(namespace.jobs) == 2 and namespace.phases == ["Succeeded"] * 2
    first, second = kubelet.logs.values()
    for line, counts in {"Reading the": (1, 0), "Drafting a": (1, 0), "Stopping ": (0, 2)}.items():
        assert (first.count(line), second.count(line)) == counts
        assert logged(app, paused.exec_id).count(line) == sum(counts)


def test_a_killed_pod_is_replaced_and_repeats_no_finished_call(app, namespace, kubelet, settled):
    app.script(GUARDED.replace("MIDDLE", "slow()"))
    waiting = app.held("go")

    kubelet.kill(*kubelet.running)
    app.set("go")

    assert waiting.wait().stdout == "'last'\n"
    settled(waiting.exec_id, "completed")
    assert app.effects == ["first", "slow", "slow", "last", "clean-up"]
    assert len(namespace.jobs) == 1 and namespace.phases == ["Failed", "Succeeded"]


def test_an_isolated_checkpoint_has_its_own_job_and_resources(app, use_stack, namespace, settled, server):
    use_stack("kubernetes", namespace.orchestrator | {"pod_settings": {"node_selectors": {"pool": "big"}}})
    app.script(
        """
        import dataclasses, socket

        @dataclasses.dataclass
        class Place:
            pod: str

        @checkpoint(runtime="isolated", settings={"resources": {"cpu_count": 2, "memory": "512MiB"}})
        def heavy(caller):
            print(effect("heavy"))
            return Place(socket.gethostname())

        @flow(settings={"resources": {"cpu_count": 0.5}, "orchestrator.vertex": {"labels": {"a": "b"}}})
        def job():
            place = heavy(Place("the flow's"))
            kitaru.wait(name="go")
            return place.pod
        """,
        START,
    )
    exec_id = app.run().exec_id
    settled(exec_id, "paused")
    app.answer(exec_id, True)
    result = settled(exec_id, "completed")["result"]

    assert result == namespace.pods[1]["metadata"]["name"]
    pods = [job["spec"]["template"]["spec"] for job in namespace.jobs]
    first, own, second = (pod["containers"][0]["resources"]["requests"] for pod in pods)
    assert own == {"cpu": "2", "memory": "512Mi"} and first["cpu"] == second["cpu"] == "500m"
    assert pods[1]["nodeSelector"] == {"pool": "big"}
    assert app.effects == ["heavy"]
    assert "heavy" in logged(app, exec_id, "--checkpoint", "heavy")
    steps = server.api("GET", "steps", params={"pipeline_run_id": exec_id, "name": "heavy"})["items"]
    assert [step["body"]["status"] for step in steps] == ["completed"]


def test_a_crash_is_resumed_without_repeating_an_isolated_call(app, use_stack, namespace, kubelet, settled):
    use_stack("kubernetes", namespace.orchestrator | {"orchestrator_job_backoff_limit": 0})
    exec_id = start(app, "apart()")
    app.until((app.folder / "go.held").exists)

    kubelet.kill(kubelet.running[0])
    app.until(lambda: time.sleep(3) or app.get(exec_id)["status"] == "crashed")
    app.cli("executions", "resume", exec_id)
    app.until(lambda: any("job resumed" in log for log in kubelet.logs.values()))
    app.set("go")

    settled(exec_id, "completed")
    assert app.effects == ["first", "slow", "last", "clean-up"]
    assert namespace.phases == ["Failed", "Succeeded", "Succeeded"]


def test_news_scout_completes_offline(app, settled, server):
    for file in (EXAMPLES / "news_scout").glob("*.py"):
        shutil.copy(file, app.folder)
    app.run("scout.py", "--seed-profile", "--interests", "robotics, biotech")

    exec_id = app.run("scout.py", "--offline").exec_id

    assert "[Sample] A study of biotech" in settled(exec_id, "completed")["result"]
    published = server.api("GET", "steps", params={"pipeline_run_id": exec_id, "status": "completed"})
    assert published["total"] == 32


def test_retry_and_replay_run_only_what_they_must(app, namespace, settled):
    app.script(
        """
        @checkpoint
        def work(name):
            effect(name)
            if name == "flaky" and not flag("mended"):
                raise ConnectionError("it is down")
            return name

        @flow
        def job():
            return work("first"), work("flaky"), work("last")
        """
    )
    failed = app.run(status=1)
    assert "ConnectionError: it is down" in failed.stderr
    assert settled(failed.exec_id, "failed")["failure"]["message"] == "it is down"
    assert namespace.phases == ["Failed"]

    app.set("mended")
    app.cli("executions", "retry", failed.exec_id)
    assert settled(failed.exec_id, "completed")["result"] == ["first", "flaky", "last"]
    assert app.effects == ["first", "flaky", "flaky", "last"]

    app.edit("return name", "return name.upper()")
    replay = app.json("executions", "replay", failed.exec_id, "--from", "work_3")
    assert settled(replay["exec_id"], "completed")["result"] == ["first", "flaky", "LAST"]
    assert app.effects[4:] == ["last"]


def test_cancelling_a_paused_execution_cleans_up_in_a_job(app, namespace, settled):
    exec_id = start(app, GATE)
    settled(exec_id, "paused")

    app.cli("executions", "cancel", exec_id)

    settled(exec_id, "cancelled")
    assert app.effects == ["first", "clean-up"]
    assert namespace.phases == ["Succeeded"] * 2


def test_a_running_execution_shows_its_logs_and_can_be_cancelled(app, namespace, settled):
    exec_id = start(app, "while True: work('more'), time.sleep(0.5)")
    follower = app.start_cli("executions", "logs", exec_id, "--follow")
    follower.until(lambda: "working on more" in follower.stdout)

    app.cli("executions", "cancel", exec_id)

    settled(exec_id, "cancelled")
    assert [name for name in app.effects if name != "more"] == ["first", "clean-up"]
    assert "working on clean-up" in follower.wait().stdout
    assert namespace.phases == ["Succeeded"]


def test_an_execution_whose_pod_is_pending_is_not_crashed_and_can_be_cancelled(app, kubelet, settled):
    kubelet.is_full = True
    exec_id = start(app, GATE)
    assert app.get(exec_id)["status"] == "running"
    assert "it is running" in app.error("executions", "resume", exec_id)

    app.cli("executions", "cancel", exec_id)
    kubelet.is_full = False

    settled(exec_id, "cancelled")
    assert "first" not in app.effects


def test_an_execution_whose_job_never_starts_can_be_submitted_again_and_given_up(
    app, namespace, kubelet, settled
):
    exec_id = start(app, GATE)
    settled(exec_id, "paused")
    kubelet.is_full = True
    assert "not started yet" in app.answer(exec_id, True)["status_reason"]
    assert "it is running" in app.error("executions", "resume", exec_id)
    app.python(
        f"""
        import datetime, kitaru
        from kitaru_zenml.backend.executions import runs

        runs._LATE = datetime.timedelta(0)
        executions = kitaru.KitaruClient().executions
        assert executions.resume("{exec_id}").status == "running"
        assert executions.cancel("{exec_id}").status == "running"
        assert executions.cancel("{exec_id}").status == "cancelled"
        """
    )
    kubelet.is_full = False
    assert "clean-up could not run" in settled(exec_id, "cancelled")["status_reason"]
    assert (len(namespace.pods), app.effects) == (3, ["first"])


def test_a_refused_submission_can_be_made_again(app, namespace, settled, tmp_path):
    stranger = {"KUBECONFIG": str(namespace.cluster.write_kubeconfig(tmp_path / "expired", "expired"))}
    app.script(GUARDED.replace("MIDDLE", GATE), START)
    assert "Unauthorized" in app.run(status=1, env=stranger).stderr
    exec_id = app.json("executions", "list", "--limit", "1")[0]["exec_id"]
    assert "Unauthorized" in settled(exec_id, "failed")["failure"]["message"]
    assert "Unauthorized" in app.error("executions", "retry", exec_id, env=stranger)
    settled(exec_id, "failed")

    app.cli("executions", "retry", exec_id)
    settled(exec_id, "paused")
    assert "Unauthorized" in app.error("executions", "input", exec_id, "--value", "true", env=stranger)
    settled(exec_id, "paused")

    app.cli("executions", "resume", exec_id)
    settled(exec_id, "completed")
    assert app.effects == ["first", "last", "clean-up"] and len(namespace.jobs) == 2


def test_a_resume_uses_the_executions_stack_and_memory(app, kubernetes_stack, namespace, settled):
    del app.env["ZENML_ACTIVE_STACK_ID"]
    app.script(
        """
        @flow
        def job():
            kitaru.memory.set("seen", [*kitaru.memory.get("seen"), "first job"])
            kitaru.wait(name="go")
            kitaru.memory.set("seen", [*kitaru.memory.get("seen"), "second job"])
        """,
        f"""
        kitaru.memory.configure(scope={namespace.name!r}, scope_type="namespace")
        job.with_options(stack={kubernetes_stack!r}).run()
        """,
    )
    scope = ["--scope", namespace.name, "--scope-type", "namespace"]
    on_stack = {"KITARU_STACK": kubernetes_stack}
    app.cli("memory", "set", "seen", '["laptop"]', *scope, env=on_stack)
    exec_id = app.run().exec_id
    settled(exec_id, "paused")
    configuration = Path(app.env["ZENML_CONFIG_PATH"], "config.yaml")
    before = configuration.read_text()

    app.answer(exec_id, True)

    settled(exec_id, "completed")
    assert len(namespace.jobs) == 2
    assert configuration.read_text() == before and app.json("status")["stack"] == "default"
    assert app.json("memory", "get", "seen", *scope, env=on_stack)["value"] == [
        "laptop",
        "first job",
        "second job",
    ]


def test_a_secret_is_in_each_pod_and_nowhere_else(app, kubernetes_stack, namespace, settled, server, s3):
    value = f"sk-{namespace.name[::-1]}-0123456789"
    app.cli("secrets", "set", namespace.name, f"--TOKEN={value}")
    app.write(".env", f"TOKEN={value}\n")
    app.script(
        f"""
        def use(token):
            print("the token is", effect(os.environ["TOKEN"]))

        inline, isolated = checkpoint(use), checkpoint(runtime="isolated")(use)

        @flow(image={{"secret_environment_from": [{namespace.name!r}]}})
        def job():
            inline(os.environ["TOKEN"])
            kitaru.wait(name="go")
            isolated("none")
            raise PermissionError(effect(os.environ["TOKEN"]))
        """,
        START,
    )
    exec_id = app.run().exec_id
    settled(exec_id, "paused")
    app.answer(exec_id, True)
    execution = settled(exec_id, "failed")
    assert app.effects == [value] * 3

    run = server.api("GET", f"runs/{exec_id}")
    stored = s3.objects(kubernetes_stack)
    [archive] = (data for key, data in stored.items() if key.endswith(".tar.gz"))
    code = gzip.decompress(archive)
    assert b"PermissionError" in code
    kept = {
        "manifests": json.dumps([namespace.jobs, namespace.pods]),
        "execution": execution,
        "run": run,
        "snapshot": server.api("GET", f"pipeline_snapshots/{run['resources']['snapshot']['id']}"),
        "steps": server.api("GET", "steps", params={"pipeline_run_id": exec_id, "hydrate": True}),
        "logs": logged(app, exec_id),
        **stored,
        "code": code,
    }
    assert kept["logs"].count("the token is") == 2
    assert {name: content for name, content in kept.items() if value in str(content)} == {}
