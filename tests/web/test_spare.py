"""The worker that the server starts ahead of time."""

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

import psutil

import kitaru_zenml

FLOW = """
import json
from zenml.config.global_config import GlobalConfiguration

@flow
def job():
    for name in ("first", "second"):
        kitaru.wait("Go on?", name=name)
        os.write(1, f"past {name}\\n".encode())
        report(name)

@checkpoint
def report(name):
    effect(json.dumps({
        "pid": os.getpid(),
        "leads_session": os.getsid(0) == os.getpid(),
        "folder": os.getcwd(),
        "input": sys.stdin.read(),
        "stack": str(GlobalConfiguration().active_stack_id),
        "variables": dict(os.environ),
        "path": sys.path,
    }))
    os.environ["LEFT_BEHIND"] = name
"""


def spare_of(server):
    def find():
        for child in psutil.Process(server.process.pid).children():
            with suppress(psutil.Error):
                if "stand_by" in " ".join(child.cmdline()) and not is_at_work(child):
                    return child
        return None

    return server.project.until(find)


def is_at_work(process):
    return any(file.path.endswith("worker.log") for file in process.open_files())


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def pass_gate(server, exec_id, gate):
    before = len(server.project.effects)
    server.api(f"executions/{exec_id}/gates/{gate}/answer", {"value": True})
    return json.loads(server.project.until(lambda: server.project.effects[before:])[0])


def test_a_spare_is_as_a_fresh_worker_and_one_that_died_is_replaced_by_one(project, served, own_store):
    project.cli("secrets", "set", "keys", "--API_KEY=hidden-value")
    project.script(FLOW.replace("@flow", "@flow(image={'secret_environment_from': ['keys']})"), "job.run()")
    exec_id = project.run().exec_id
    spare = spare_of(served)
    assert "API_KEY" not in spare.environ()
    chosen_since = project.json("stack", "create", "second")["id"]
    by_spare = pass_gate(served, exec_id, "first")
    assert by_spare.pop("pid") == spare.pid
    assert by_spare["stack"] == chosen_since and by_spare["variables"]["API_KEY"] == "hidden-value"

    project.until(lambda: is_gone(spare))
    second = spare_of(served)
    second.kill()
    project.until(lambda: is_gone(second))
    by_fresh = pass_gate(served, exec_id, "second")
    assert by_fresh.pop("pid") not in (spare.pid, second.pid)
    assert by_spare == by_fresh
    assert next(own_store.rglob("worker.log")).read_text().count("past first") == 2


def test_a_spare_runs_no_outdated_code_and_does_not_outlive_its_server(project, unserved):
    copy = project.elsewhere / "installed" / "kitaru_zenml"
    shutil.copytree(Path(kitaru_zenml.__file__).parent, copy)
    imported = project.elsewhere / "imported"
    module = copy / "runtime" / "workers" / "entrypoints.py"
    module.write_text(f"{module.read_text()}\nPath({str(imported)!r}).touch()\n")
    project.script(FLOW, "job.run()")
    exec_id = project.run().exec_id
    served = unserved.start(env={"PYTHONPATH": str(copy.parent)})
    spare = spare_of(served)
    project.until(imported.exists)
    module.write_text(f"{module.read_text()}\nimport os\nos.environ['UPGRADED'] = 'yes'\n")
    assert pass_gate(served, exec_id, "first")["variables"]["UPGRADED"] == "yes"

    project.until(lambda: is_gone(spare))
    unused = spare_of(served)
    os.kill(served.process.pid, 9)
    project.until(lambda: is_gone(unused))
