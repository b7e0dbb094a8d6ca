"""A ZenML server, an S3 server and a Kubernetes control plane, each started once on loopback."""

import os
import uuid
from importlib.util import find_spec

import pytest

from ..conftest import OFFLINE, WORLD
from .services import binaries
from .services.containers import IMAGE
from .services.daemons import HOST, free_port
from .services.kubelet import running_kubelet
from .services.server import zenml_server


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Send the tests that need a service to one worker, so that each service starts once."""
    for item in items:
        if {"server", "s3"} & set(item.fixturenames):
            item.add_marker(pytest.mark.xdist_group("remote"))


def unavailable(reason):
    """CI skips nothing."""
    (pytest.fail if os.environ.get("CI", "").lower() == "true" else pytest.skip)(reason)


def require(*modules):
    if missing := [name for name in modules if not find_spec(name)]:
        unavailable(f"{', '.join(missing)} not installed: pip install -e '.[test]'")


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    require("fastapi", "uvicorn")
    with zenml_server(tmp_path_factory.mktemp("server")) as server:
        yield server


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    require("boto3", "flask", "moto", "s3fs")
    from .services.s3 import s3_server

    with s3_server(tmp_path_factory.mktemp("s3")) as s3:
        yield s3


@pytest.fixture(scope="session")
def job_env(s3):
    """What a job needs besides the variables that its orchestrator gives it."""
    return OFFLINE | s3.env


@pytest.fixture
def connected(project, server, s3):
    """A project that uses the server. Its `effect`, `flag` and `hold` also work from a job."""
    project.use_new_store()
    project.env |= server.env | s3.env | {"PYTHONPATH": str(IMAGE)}
    here = f"Path({str(project.folder)!r})"
    project.write("world.py", WORLD.replace("Path(__file__).resolve().parent", here))
    return project


@pytest.fixture
def use_stack(connected, server, s3):
    """Registers a stack with an S3 store, makes it the default for new flows, and gives its name.

    The name is also the store's prefix in the bucket. Other keywords are as for `Server.register_stack`.
    """

    def use_stack(flavor="local", configuration=None, *, s3_url=None, **components):
        name = f"{flavor}-{uuid.uuid4().hex[:8]}"
        usual = {"orchestrator": (flavor, configuration or {}), "artifact_store": s3.store(name, s3_url)}
        if flavor != "local":
            usual["container_registry"] = ("default", {"uri": f"{HOST}:{free_port()}"})
            usual["image_builder"] = ("nothing", {})
        connected.env["ZENML_ACTIVE_STACK_ID"] = server.register_stack(name, **usual | components)
        return name

    return use_stack


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    require("cryptography", "kubernetes")
    from .services.kubernetes import control_plane

    try:
        programs = binaries.obtain()
    except binaries.Missing as error:
        unavailable(str(error))
    with control_plane(tmp_path_factory.mktemp("cluster"), programs) as cluster:
        yield cluster


@pytest.fixture
def namespace(cluster):
    from .services.kubernetes import Namespace

    return Namespace(cluster)


@pytest.fixture
def kubelet(namespace, job_env, tmp_path):
    with running_kubelet(namespace, tmp_path, job_env) as kubelet:
        yield kubelet
    for pod, log in kubelet.logs.items():
        print(f"--- pod {pod}\n{log}")  # pytest shows it if the test has failed


@pytest.fixture
def kubernetes_stack(connected, use_stack, namespace, kubelet):
    """The name of a Kubernetes stack, which is the default for the new flows of `connected`."""
    connected.env["KUBECONFIG"] = str(namespace.cluster.kubeconfig)
    return use_stack("kubernetes", namespace.orchestrator)
