"""The supervisor wakes flows on Kubernetes, with the rights that its manifests give it."""

import re
import time
from pathlib import Path

import requests
import yaml

MANIFESTS = Path(__file__).parents[2] / "stacks" / "supervisor" / "kubernetes.yaml"
TOKEN = "t" * 32

FLOWS = """
    from kitaru_zenml.engine import gates

    gates.SHORT_SLEEP = 0  # so that a short sleep pauses as a long one does
    act = checkpoint(effect)

    @checkpoint
    def slow():
        effect(f"slow in {os.environ['HOSTNAME']}")
        hold("go")

    @flow
    def job(kind):
        act(f"{kind} before")
        if kind == "sleeps":
            kitaru.sleep(5)
        elif kind == "is killed":
            slow()
        else:
            deadline = {"timeout": 5, "default": "nobody came"} if kind == "expires" else {}
            act(kitaru.wait("Go?", **deadline))
        act(f"{kind} after")
"""


def apply_manifests(namespace, folder):
    """Gives a kubeconfig with the supervisor's account, as its pod would have."""
    for manifest in yaml.safe_load_all(MANIFESTS.read_text()):
        version = manifest["apiVersion"]
        group = "api/v1" if version == "v1" else f"apis/{version}"
        namespace.api("POST", f"{manifest['kind'].lower()}s?fieldValidation=Strict", manifest, group)
    grant = namespace.api("POST", "serviceaccounts/kitaru-supervisor/token", {})
    return namespace.cluster.write_kubeconfig(folder / "supervisor.kubeconfig", grant["status"]["token"])


def test_a_killed_a_sleeping_an_expired_and_an_answered_flow_all_complete(
    connected, use_stack, namespace, kubelet, tmp_path
):
    app = connected
    app.env["KUBECONFIG"] = str(namespace.cluster.kubeconfig)
    use_stack("kubernetes", namespace.orchestrator | {"orchestrator_job_backoff_limit": 0})
    # Other tests have left executions behind on this server.
    only_ours = (
        "from kitaru_zenml.backend.executions import runs; import os; "
        "from kitaru_zenml.surfaces.cli import main; "
        "search = runs._search; "
        "runs._search = lambda *a, **k: search(*a, stack_id=os.environ['ZENML_ACTIVE_STACK_ID'], **k); main()"
    )
    env = {"KUBECONFIG": str(apply_manifests(namespace, tmp_path)), "KITARU_DASHBOARD_TOKEN": TOKEN}

    def serve():
        process = app.start("-c", only_ours, "serve", "--port", "0", env=env, cwd=app.elsewhere)
        return process, process.until(lambda: re.search(r"Serving at (\S+)\.", process.stderr))[1]

    app.script(FLOWS, "print(job.run(sys.argv[1]).exec_id)")
    ids = {
        kind: app.run("app.py", kind).stdout.strip()
        for kind in ("is killed", "is answered", "sleeps", "expires")
    }
    app.until((app.folder / "go.held").exists)
    kubelet.kill(next(effect for effect in app.effects if effect.startswith("slow in")).split()[-1])
    app.set("go")
    app.until(lambda: namespace.is_idle)

    first, url = serve()
    answer = requests.post(
        f"{url}/api/executions/{ids['is answered']}/gates/approval/answer",
        json={"value": "approved"},
        headers={"Authorization": f"Bearer {TOKEN}"},
        timeout=60,
    )
    assert answer.status_code == 200, answer.text
    app.until(lambda: first.stderr.count("woke job") == 3)
    first.kill()
    second, _ = serve()

    second.until(lambda: time.sleep(1) or sum(effect.endswith("after") for effect in app.effects) == 4)
    app.until(lambda: namespace.is_idle)
    assert [app.get(exec_id)["status"] for exec_id in ids.values()] == ["completed"] * 4
    once = [f"{kind} {when}" for kind in ids for when in ("before", "after")] + ["approved", "nobody came"]
    assert sorted(effect for effect in app.effects if "slow" not in effect) == sorted(once)
    assert len(namespace.jobs) == 8
