"""Runs first in every process of a cloud test: keeps it on loopback, and points the SDK at the fake."""

import json
import os
import runpy
import traceback
from pathlib import Path
from types import SimpleNamespace
from urllib.request import urlopen

from loopback import refuse

ENDPOINT = os.environ.get("KITARU_TEST_CLOUD_URL")


def vertex():
    import google.auth
    import grpc
    from google.auth.credentials import AnonymousCredentials
    from google.cloud.aiplatform_v1.services.job_service import JobServiceClient, transports

    # gRPC opens its sockets in C, where the guard would not see them.
    for module in (grpc, grpc.aio):
        module.secure_channel = module.insecure_channel = lambda target, *_, **__: refuse(f"gRPC {target}")
    real = JobServiceClient.__init__

    def over_rest(self, **_):
        transport = transports.JobServiceRestTransport(host=ENDPOINT, credentials=AnonymousCredentials())
        real(self, transport=transport)

    JobServiceClient.__init__ = over_rest
    google.auth.default = lambda *_, **__: (AnonymousCredentials(), "test-project")


def azureml():
    import azure.ai.ml
    import azure.identity
    from azure.ai.ml.entities._job.to_rest_functions import to_rest_job_object

    def call(name, body=None):
        with urlopen(f"{ENDPOINT}/azureml/{name}", body) as response:
            return SimpleNamespace(**json.load(response), studio_url=f"{ENDPOINT}/studio/{name}")

    def create_or_update(job):
        job._validate(raise_error=True)
        # The real client registers the environment first, and sends its id.
        job.environment = f"{job.environment.name}:1"
        return call(job.name, json.dumps(to_rest_job_object(job).as_dict(), default=str).encode())

    jobs = SimpleNamespace(create_or_update=create_or_update, get=call)
    azure.ai.ml.MLClient = lambda **_: SimpleNamespace(jobs=jobs)
    azure.identity.DefaultAzureCredential = lambda **_: None


try:
    # Python runs only the first module of this name.
    runpy.run_path(str(Path(__file__).parents[2] / "services" / "image" / "sitecustomize.py"))
    # SageMaker needs no patch: boto3 takes its endpoints from the environment.
    if patch := {"vertex": vertex, "azureml": azureml}.get(os.environ.get("KITARU_TEST_CLOUD")):
        patch()
except Exception:
    # Python would report this and go on, with an SDK that points at the real cloud.
    refuse(traceback.format_exc())
