"""A real server for a `project`, on a store of its own: a supervisor would wake other tests' executions."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
import pytest

from kitaru_zenml.operations.links import Links


class Served:
    """`kitaru serve`. Each start gives it another port, and the token stays."""

    def __init__(self, project):
        self.project = project
        self._folder = Path(project.env["ZENML_CONFIG_PATH"]) / "kitaru"

    def start(self, *words, **options):
        self.process = self.project.start_cli("serve", "--port", "0", *words, **options)
        self.process.until(lambda: "Serving at" in self.process.stderr)
        self.url = json.loads((self._folder / "server.json").read_text())["url"]
        self.token = (self._folder / "token").read_text()
        return self

    def kill(self):
        """kill -9. The workers that it has started go on."""
        self.process.kill()

    @property
    def links(self):
        return Links(self.token, self.url)

    @property
    def sign_in_url(self):
        return self.links.sign_in()

    def request(self, method, path, **options):
        """With the token, unless `headers` is given. `path` may be a whole URL."""
        options.setdefault("headers", {"Authorization": f"Bearer {self.token}"})
        url = path if path.startswith("http") else self.url + path
        return httpx.request(method, url, trust_env=False, timeout=120, **options)

    def api(self, path, body=None, status=200):
        """The `item`, `items` or `error` at /api/`path`. With a body, by POST."""
        response = self.request("GET" if body is None else "POST", f"/api/{path}", json=body)
        assert response.status_code == status, response.text
        document = response.json()
        [key] = document.keys() & {"item", "items", "error"}
        return document[key]

    def until(self, exec_id, status):
        """Wait for an execution to have this status, and give it."""

        def reached():
            time.sleep(0.2)  # leaves the cores to what is waited for
            found = self.api(f"executions/{exec_id}")
            return found["status"] == status and found

        return self.project.until(reached)


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory, fork_server):
    folder = tmp_path_factory.mktemp("empty")
    argv = [str(Path(sys.executable).with_name("kitaru")), "status"]
    subprocess.run(argv, env=os.environ | {"ZENML_CONFIG_PATH": str(folder)}, check=True, capture_output=True)
    return next(folder.rglob("zenml.db")).relative_to(folder), folder


@pytest.fixture
def own_store(project, empty_database):
    """Gives `project` an empty store. Afterwards, ends the servers and workers that were started on it."""
    database, source = empty_database
    folder = project.use_new_store()
    (folder / database).parent.mkdir(parents=True)
    shutil.copy(source / database, folder / database)
    project.env["DISABLE_DATABASE_MIGRATION"] = "true"
    yield folder
    for process in project.processes:
        process.kill()
    # Those in the background have left their parents, and are known by the folder of this test's store.
    while left := [one for one in psutil.process_iter() if _store_of(one) == str(folder)]:
        for one in left:
            with suppress(ProcessLookupError):
                os.kill(one.pid, signal.SIGKILL)


def _store_of(process):
    with suppress(psutil.Error):
        return process.environ().get("ZENML_CONFIG_PATH")


@pytest.fixture
def served(project, own_store):
    return Served(project).start()


@pytest.fixture
def unserved(project, own_store):
    """The same, before its `start()`."""
    return Served(project)
