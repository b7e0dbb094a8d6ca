"""Logging in to a real ZenML server, and creating stacks on it."""

import base64
import json
import uuid

import pytest

from .conftest import require
from .services.daemons import HOST, free_port
from .services.server import zenml_server

GATED = """
    @flow(image={"environment": {"IN_A_CHILD": "yes"}})
    def job():
        return kitaru.wait(name="go")
"""


def unique():
    return f"made-{uuid.uuid4().hex[:8]}"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """One that lacks our package, as a team's server does."""
    require("fastapi", "uvicorn")
    folder = tmp_path_factory.mktemp("server")
    (folder / "kitaru_zenml.py").write_text("raise ModuleNotFoundError('kitaru_zenml')")
    # Metadata with no entry points, in front of ours.
    (folder / "kitaru_zenml-0.dist-info").mkdir()
    (folder / "kitaru_zenml-0.dist-info" / "METADATA").write_text("Name: kitaru-zenml\nVersion: 0\n")
    with zenml_server(folder, PYTHONPATH=str(folder)) as server:
        assert server.api("GET", "flavors", params={"name": "kitaru"})["total"] == 0
        yield server


@pytest.fixture(scope="module")
def api_key(server):
    account = server.api("POST", "service_accounts", json={"name": unique(), "active": True})
    made = server.api("POST", f"service_accounts/{account['id']}/api_keys", json={"name": "key"})
    return made["body"]["key"]


def saved(*folders):
    return {file: file.read_text() for folder in folders for file in folder.glob("*.yaml")}


def test_login_connects_a_failed_one_changes_nothing_and_logout_forgets(project, server, api_key):
    folder = project.use_new_store()
    project.cli("login", f"{server.url}/", "--api-key", api_key, "--project", "default")
    assert project.json("status")["store"] == server.url
    assert (folder / "credentials.yaml").stat().st_mode & 0o077 == 0
    before = saved(folder)
    for words in (
        [server.url, "--api-key", "ZENKEY_wrong"],
        [server.url, "--project", "absent"],
        [f"http://{HOST}:{free_port()}", "--api-key", api_key],
    ):
        assert "nothing has changed" in project.error("login", *words)
    assert "kitaru login URL" in project.error("login", "--api-key", api_key)
    assert saved(folder) == before
    assert project.json("logout") == {"url": server.url, "stopped_server": None}
    assert project.json("status")["store"].startswith("sqlite")
    assert api_key not in str(saved(folder))


def test_login_without_a_key_goes_through_the_browser(project, server):
    project.use_new_store()
    browser = project.write("browser", '#!/bin/sh\necho "$1" > "$0.tmp" && mv "$0.tmp" "$0.url"\n')
    browser.chmod(0o755)
    login = project.start_cli("login", server.url, env={"BROWSER": str(browser)})
    login.until(browser.with_suffix(".url").exists)
    query = dict(
        pair.split("=") for pair in browser.with_suffix(".url").read_text().strip().split("?")[1].split("&")
    )
    server.api("PUT", f"devices/{query['device_id']}/verify", json={"user_code": query["user_code"]})
    assert "as tester" in login.wait().stdout


def test_variables_choose_the_server_for_workers_too_and_nothing_is_saved(project, server, api_key):
    folders = project.use_new_store(), project.folder / ".zen"
    project.cli("stack", "create", "mine")
    project.cli("init", project.folder)
    before = saved(*folders)
    env = {"KITARU_SERVER_URL": server.url, "KITARU_AUTH_TOKEN": api_key, "KITARU_PROJECT": "default"}
    project.script(GATED, "job.run()")
    exec_id = project.run(env=env).exec_id
    assert server.api("GET", f"runs/{exec_id}")["body"]["status"] == "paused"
    assert "KITARU_STACK" in project.error("stack", "use", "default", env=env)
    assert "no such project" in project.error("status", env=env | {"KITARU_PROJECT": "absent"})
    assert saved(*folders) == before


@pytest.fixture
def create(connected, namespace, s3):
    """The words that create a stack on the test's cluster."""
    connected.env |= {"KUBECONFIG": str(namespace.cluster.kubeconfig), "KUBERNETES_SERVICE_HOST": None}
    options = {
        "--type": "kubernetes",
        "--cluster": namespace.orchestrator["kubernetes_context"],
        "--namespace": namespace.name,
        "--artifact-store": s3.store(unique())[1]["path"],
        "--container-registry": f"{HOST}:{free_port()}",
    }
    return ["stack", "create", *(word for option in options.items() for word in option)]


@pytest.fixture
def with_secrets(kubelet, namespace, monkeypatch):
    """Has the kubelet fill the variables that refer to a Secret, as a real one does."""
    start = kubelet._start

    def fill_and_start(name, spec):
        for variable in spec["containers"][0]["env"]:
            if reference := variable.get("valueFrom", {}).get("secretKeyRef"):
                data = namespace.api("GET", f"secrets/{reference['name']}")["data"]
                variable["value"] = base64.b64decode(data[reference["key"]]).decode()
        start(name, spec)

    monkeypatch.setattr(kubelet, "_start", fill_and_start)


def test_a_created_kubernetes_stack_pauses_resumes_and_isolates(
    connected, create, server, namespace, with_secrets
):
    connected.cli(*create, unique(), "--extra", "image_builder.flavor=nothing")
    body = """
        @checkpoint(runtime="isolated")
        def double(number):
            return 2 * number

        @flow
        def job():
            return double(kitaru.wait(name="go"))
    """
    connected.script(body, "job.run()")
    exec_id = connected.run().exec_id
    connected.until(lambda: namespace.is_idle)
    connected.answer(exec_id, 21)
    connected.until(lambda: namespace.is_idle)
    assert connected.get(exec_id)["result"] == 42
    steps = server.api("GET", "steps", params={"pipeline_run_id": exec_id, "name": "go"})["items"]
    assert [step["body"]["status"] for step in steps] == ["completed"]
    first, second, _ = (job["spec"]["template"]["spec"]["containers"][0]["env"] for job in namespace.jobs)
    tokens = [one for one in first + second if one["name"] == "ZENML_STORE_API_TOKEN"]
    assert [one.keys() for one in tokens] == [{"name", "valueFrom"}] * 2


def test_a_stack_that_fails_its_checks_leaves_nothing_behind(connected, create, server):
    name = unique()
    for words, message in [
        (["--artifact-store", "s3://absent/x"], "could not write to s3://absent/x"),
        (["--namespace", "absent"], "could not use cluster"),
        (["--artifact-store", "az://x", "--no-verify"], "zenml integration install azure"),
        (["--extra", "artifact_store.secret=hunter2"], "plain text"),
        (["--credentials", "hunter2"], "credentials must be"),
    ]:
        refusal = connected.error(*create, name, *words)
        assert message in refusal and "hunter2" not in refusal
    for kind in ("stacks", "components"):
        assert server.api("GET", kind, params={"name": f"startswith:{name}"})["total"] == 0


def test_credentials_are_kept_in_a_connector_alone_which_goes_with_the_stack(connected, create, server):
    require("aws_profile_manager")
    name = unique()
    words = ["--credentials", "aws-access-keys:id:hunter2", "--region", "us-east-1", "--no-activate"]
    words += ["--no-verify"]  # or the server would try them on AWS
    words += ["--extra", f"orchestrator.kubernetes_context={create[create.index('--cluster') + 1]}"]
    made = connected.cli(*create, name, *words)
    query = {"name": f"startswith:{name}", "hydrate": True, "expand_secrets": False}
    stored = [server.api("GET", kind, params=query) for kind in ("service_connectors", "components")]
    assert stored[0]["total"] == 1
    assert "hunter2" not in json.dumps(stored) + repr(made.stdout + made.stderr)
    connected.cli("stack", "delete", name, "--recursive")
    assert server.api("GET", "service_connectors", params=query)["total"] == 0
