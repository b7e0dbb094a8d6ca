"""The job APIs of three clouds, on loopback. A job is a process with the submitted command and variables."""

import json
import re
import subprocess
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


@dataclass
class Job:
    request: dict
    process: subprocess.Popen
    log: Path

    def __repr__(self):
        return f"{self.process.args} ended with {self.process.poll()}\n{self.log.read_text()}"


class Refused(Exception):
    pass


def require(pattern, text):
    if not re.fullmatch(pattern, text, re.DOTALL):
        raise Refused(f"{text!r} does not match {pattern}")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            status, reply = 200, self.server.answer(self, json.loads(body) if body else None)
        except Refused as error:
            status, reply = 400, {"__type": "ValidationException", "message": str(error)}
            self.server.refusals.append(str(error))
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


class Cloud(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.folder = folder
        # The variables that a job has from its image and its machine.
        self.machine = {}
        self.jobs, self.refusals = {}, []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()
        for job in self.jobs.values():
            job.process.kill()
            job.process.wait()

    def launch(self, name, request, command, variables):
        if name in self.jobs:
            raise Refused(f"There is a job called {name} already")
        home = self.folder / name
        home.mkdir(parents=True)
        own = {"HOME": str(home), "HOSTNAME": name, "KITARU_TEST_APP": str(home / "app")}
        with (home / "log").open("w") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            process = subprocess.Popen(command, cwd=home, env=self.machine | own | variables, **streams)
        self.jobs[name] = Job(request, process, home / "log")

    def state(self, name, running, succeeded, failed):
        return {None: running, 0: succeeded}.get(self.jobs[name].process.poll(), failed)


class Vertex(Cloud):
    flavor = "vertex"
    parent = "projects/test-project/locations/europe-west4"
    config = (("location", "europe-west4"), ("project", "test-project"), ("pipeline_root", "gs://unused"))

    def answer(self, http, body):
        name = http.path.partition("?")[0].rpartition("/")[2]
        if body:
            name = str(1000 + len(self.jobs))
            require(".{1,128}", body["displayName"])
            [pool] = body["jobSpec"]["workerPoolSpecs"]
            container = pool["containerSpec"]
            variables = {item["name"]: item.get("value", "") for item in container["env"]}
            command = container["command"] + container.get("args", [])
            self.launch(name, body, command, variables | {"CLOUD_ML_JOB_ID": name})
        state = self.state(name, "JOB_STATE_RUNNING", "JOB_STATE_SUCCEEDED", "JOB_STATE_FAILED")
        return self.jobs[name].request | {"name": f"{self.parent}/customJobs/{name}", "state": state}


class SageMaker(Cloud):
    flavor = "sagemaker"
    config = (
        ("execution_role", "arn:aws:iam::123456789012:role/test"),
        ("region", "us-east-1"),
        # To name a bucket of its own, the SDK would ask a fixed address at AWS for the account.
        ("bucket", "sagemaker-output"),
        ("aws_access_key_id", "testing"),
        ("aws_secret_access_key", "testing"),
    )

    def answer(self, http, body):
        name = body["TrainingJobName"]
        arn = f"arn:aws:sagemaker:us-east-1:123456789012:training-job/{name}"
        if http.headers["X-Amz-Target"] == "SageMaker.CreateTrainingJob":
            require("[a-zA-Z0-9][a-zA-Z0-9-]{0,62}", name)
            for value in body["Environment"].values():
                require(".{0,512}", value)
            container = body["AlgorithmSpecification"]
            command = container["ContainerEntrypoint"] + container["ContainerArguments"]
            self.launch(name, body, command, body["Environment"] | {"TRAINING_JOB_ARN": arn})
        state = self.state(name, "InProgress", "Completed", "Failed")
        return {"TrainingJobName": name, "TrainingJobArn": arn, "TrainingJobStatus": state}


class AzureML(Cloud):
    flavor = "azureml"
    config = (("subscription_id", "test"), ("resource_group", "test"), ("workspace", "test"))

    def answer(self, http, body):
        name = http.path.rpartition("/")[2]
        if body:
            require("[a-zA-Z0-9][a-zA-Z0-9_-]{0,254}", name)
            job = body["properties"]
            variables = job["environmentVariables"] | {"AZUREML_RUN_ID": name}
            self.launch(name, body, ["sh", "-c", f"exec {job['command']}"], variables)
        return {"name": name, "status": self.state(name, "Running", "Completed", "Failed")}
