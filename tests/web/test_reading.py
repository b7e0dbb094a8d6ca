"""Commands that read go through the local server, if it would give what the store gives."""

import json
import os
import shutil
import signal
import socket
from pathlib import Path

import pytest

import kitaru_zenml

WITHOUT_ZENML = """
import sys
from kitaru_zenml.surfaces.cli import main
try:
    main(prog_name="kitaru")
finally:
    assert "zenml" not in sys.modules
"""
# Says whether the command opened the store. It is quick, since a forked process has ZenML's imports.
TELLING = """
import sys, time
from kitaru_zenml.surfaces.cli import main
from kitaru_zenml.backend import connection
time.tzset()
try:
    main(prog_name="kitaru")
finally:
    print("direct" if connection.client.cache_info().currsize else "served", file=sys.stderr)
"""
FLOWS = """
@checkpoint
def draft(text):
    print("drafting", text)
    return {"text": text, "size": 2**70}

@checkpoint
def spoil():
    raise ValueError("spoilt")

@flow
def job(ending):
    made = draft("caf\\u00e9 \\x1b[31m")
    if ending == "fail":
        spoil()
    if ending == "pause":
        kitaru.wait("Go on?", schema=bool, timeout=86400, metadata={"to": "all"})
    return made
"""


def way(project, **options):
    return project.python(TELLING, "executions", "list", **options).stderr.strip()


def test_the_server_gives_the_same_output_as_the_store_without_zenml_being_imported(project, served):
    project.script(FLOWS, "job.run(sys.argv[1])")
    endings = {"end": 0, "fail": 1, "pause": 0}
    ended, failed, paused = (project.run("app.py", one, status=code).exec_id for one, code in endings.items())
    commands = [
        ("executions", "list"),
        ("executions", "list", "--status", "PAUSED", "--flow", "job", "--limit", "1", "-o", "json"),
        *(("executions", "get", one[:8]) for one in (ended, failed, paused)),
        ("executions", "get", failed, "-o", "json"),
        ("executions", "logs", failed, "--limit", "2"),
        ("artifacts", "list", ended),
        ("artifacts", "get", ended, "draft", "-o", "json"),
    ]
    for words in commands:
        through = project.python(WITHOUT_ZENML, *words, cold=True, env={"TZ": "Asia/Tokyo"})
        direct = project.python(TELLING, *words, env={"TZ": "Asia/Tokyo", "KITARU_PROJECT": "default"})
        assert (through.stderr, direct.stderr) == ("", "direct\n")
        assert through.stdout == direct.stdout != ""
    assert "No execution has the id" in project.error("executions", "get", f"{ended}/logs")
    assert "no artifact named" in project.error("artifacts", "get", ended, "draft\n")
    assert "There is no status" in project.error("executions", "list", "--status", "odd")
    assert len(project.json("executions", "list", "--limit", "500")) == 3


def test_whatever_could_change_the_answer_leads_to_the_store(project, served, own_store):
    assert way(project) == "served"
    assert way(project, env={"ZENML_STORE_URL": f"sqlite:///{next(own_store.rglob('zenml.db'))}"}) == "direct"
    assert way(project, env={"AWS_PROFILE": "other"}) == "direct"
    assert way(project, env={"KITARU_DASHBOARD_TOKEN": "x" * 32}) == "direct"

    another_version = project.folder / "copy"
    shutil.copytree(Path(kitaru_zenml.__file__).parent, another_version / "kitaru_zenml")
    assert way(project, cwd=another_version, cold=True) == "direct"

    project.cli("init", project.folder)
    project.cli("stack", "create", "second")
    assert way(project, cwd=project.folder) == way(project) == "served"

    choose = "from zenml.client import Client; Client().set_active_project('other')"
    project.python("from zenml.client import Client; Client().create_project('other', '')")
    project.python(choose, cwd=project.folder)
    assert (way(project, cwd=project.folder), way(project)) == ("direct", "served")
    assert way(project, env={"ZENML_REPOSITORY_PATH": str(project.folder)}) == "direct"
    project.python(choose)
    assert way(project) == "direct"


def test_a_server_that_is_hung_or_gone_is_done_without(project, served):
    os.kill(served.process.pid, signal.SIGSTOP)
    assert way(project) == "direct"
    served.kill()
    with socket.create_server(("127.0.0.1", int(served.url.rpartition(":")[2]))) as successor:
        assert way(project) == "direct"
        assert_unvisited(successor)


def test_the_token_goes_neither_to_a_proxy_nor_to_the_public_address(project, own_store):
    with socket.create_server(("127.0.0.1", 0)) as bystander:
        url = f"http://127.0.0.1:{bystander.getsockname()[1]}"
        project.cli("login", "--port", "0", env={"KITARU_PUBLIC_URL": url})
        assert json.loads((own_store / "kitaru" / "server.json").read_text())["url"] == url
        proxies = {"http_proxy": url, "all_proxy": url, "no_proxy": None, "NO_PROXY": None}
        assert way(project, env=proxies | {"KITARU_PUBLIC_URL": url}) == "served"
        assert_unvisited(bystander)


def assert_unvisited(listener):
    listener.setblocking(False)
    with pytest.raises(BlockingIOError):
        listener.accept()
