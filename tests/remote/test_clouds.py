"""ZenML's own orchestrators for Vertex, SageMaker and AzureML, against fakes that run their jobs."""

import hashlib
import json
import os
import sys
import uuid
from contextlib import closing
from pathlib import Path

import pytest

from ..conftest import until
from .clouds.fakes import AzureML, SageMaker, Vertex
from .clouds.fixtures import guarded  # noqa: F401
from .conftest import unavailable

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kitaru-tests"
CHECKOUT = Path(__file__).resolve().parents[2]

FLOW = """
    import hashlib

    def work(name):
        job = os.environ["HOSTNAME"]
        effect(f"{name} {job} {hashlib.sha256(os.environ['API_KEY'].encode()).hexdigest()}")
        print("the key is", os.environ["API_KEY"])
        return name

    @checkpoint
    def inline(name):
        return work(name)

    @checkpoint(runtime="isolated")
    def apart(name):
        return work(name)

    @flow(image={"secret_environment_from": [SECRET]})
    def job():
        return [inline("before"), apart("isolated"), kitaru.wait(name="go", schema=int), inline("after")]
"""


@pytest.fixture(params=[Vertex, SageMaker, AzureML], ids=lambda kind: kind.flavor)
def programs(request):
    """The kind of cloud, and the `bin` folder of the environment that has its SDK."""
    folder = CACHE / request.param.flavor
    # One that was made from another checkout would test that checkout's code.
    if not (folder / "checkout").exists() or (folder / "checkout").read_text() != f"{CHECKOUT}\n":
        unavailable(f"no environment for {request.param.flavor}: run tests/remote/clouds/install")
    return request.param, folder / "bin"


@pytest.fixture
def cloud(programs, guarded, connected, job_env, tmp_path):  # noqa: F811
    kind, folder = programs
    with closing(kind(tmp_path / "jobs")) as cloud:
        cloud.machine = job_env | guarded
        cloud.machine |= {
            "PATH": os.pathsep.join([str(folder), os.defpath]),
            "KITARU_TEST_CLOUD": kind.flavor,
            "KITARU_TEST_CLOUD_URL": cloud.url,
            "AWS_ENDPOINT_URL_SAGEMAKER": cloud.url,
            "SAGEMAKER_USER_CONFIG_OVERRIDE": str(Path(__file__).parent / "clouds" / "sagemaker.yaml"),
        }
        # No credentials of the developer's are in reach. Without bytecode, an SDK is slow to import.
        hidden = [name for name in os.environ if name.startswith(("AWS_", "AZURE_", "GOOGLE_"))]
        connected.env |= dict.fromkeys([*hidden, "PYTHONDONTWRITEBYTECODE"]) | {"HOME": str(tmp_path)}
        connected.env |= cloud.machine
        yield cloud
        print(*cloud.refusals, *cloud.jobs.values(), sep="\n")


def call(project, *command, **options):
    """Run a program of the cloud's environment."""
    launcher = "import os, sys; os.execvp(sys.argv[1], sys.argv[1:])"
    return project.run("-I", "-c", launcher, *command, cold=True, **options)


def execution(project, *words):
    done = call(project, "kitaru", "executions", *words, "-o", "json", cwd=project.elsewhere)
    return json.loads(done.stdout)["item"]


def exit_codes(cloud):
    """Of all jobs, once none is running."""
    until(lambda: all(job.process.poll() is not None for job in list(cloud.jobs.values())))
    return [job.process.returncode for job in cloud.jobs.values()]


@pytest.mark.parametrize(
    "event", [("socket.connect", None, ("192.0.2.1", 80)), ("socket.getaddrinfo", "example.invalid", 80)]
)
def test_the_guard_refuses_what_would_leave_the_machine(guarded, event):  # noqa: F811
    with pytest.raises(SystemExit, match="refused"):
        sys.audit(*event)  # only the announcement, so nothing is sent even if the guard is broken
    Path(guarded["KITARU_TEST_BREACH"]).unlink()


def test_a_flow_pauses_and_completes_in_a_new_job(cloud, connected, use_stack, server, s3):
    stack = use_stack(cloud.flavor, dict(cloud.config))
    value = uuid.uuid4().hex
    server.api("POST", "secrets", json={"name": stack, "values": {"API_KEY": value}})
    connected.script(FLOW.replace("SECRET", repr(stack)), main="job.run().wait()")

    exec_id = call(connected, "python", "app.py").exec_id

    assert exit_codes(cloud) == [0, 0]
    assert (execution(connected, "get", exec_id)["status"], len(connected.effects)) == ("paused", 2)

    execution(connected, "input", exec_id, "--value", "7")

    assert exit_codes(cloud) == [0, 0, 0]
    ended = execution(connected, "get", exec_id)
    assert (ended["status"], ended["result"]) == ("completed", ["before", "isolated", 7, "after"])
    digest = hashlib.sha256(value.encode()).hexdigest()
    steps = zip(["before", "isolated", "after"], cloud.jobs, strict=True)
    assert connected.effects == [f"{name} {job} {digest}" for name, job in steps]
    for job in cloud.jobs.values():
        assert value not in json.dumps(job.request) + job.log.read_text()
    assert [key for key, content in s3.objects(stack).items() if value.encode() in content] == []
