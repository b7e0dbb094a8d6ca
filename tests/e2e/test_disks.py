"""A disk that is full, and a local artifact store that fails."""

import shutil
import subprocess
from contextlib import contextmanager

import pytest

from .outages import ONCE, SHOP, recover

# Stands in for a full disk where a test may not mount one: no file of the worker's can grow past 100 kB.
LIMITED = """
    import resource
    def fill():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
"""
FILLED = """
    def fill():
        with open(os.environ["BALLAST"], "wb", buffering=0) as ballast:
            while ballast.write(bytes(1 << 20)) == 1 << 20:
                pass
"""
RESULTS = {
    "in the journal's line": "'x' * 200_000",
    "beside the journal": "'x' * 2_000_000",
    "by a materializer": "__import__('numpy').ones(100_000)",
}


@contextmanager
def small_disk(folder):
    """Gives whether the folder could be made a file system of its own."""
    folder.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", folder]
    is_mounted = shutil.which("mount") and subprocess.run(command, capture_output=True).returncode == 0
    try:
        yield is_mounted
    finally:
        if is_mounted:
            subprocess.run(["umount", "--lazy", folder], check=True)


def run_out_of_room(project, filler, result):
    """The flow would catch the error if it could see it, and go another way."""
    body = SHOP.replace('hold("go")', 'flag("room") or fill()').replace('"receipt"', result)
    project.script(
        body.replace("finally:", "except Exception:\n            act('refund')\n        finally:") + filler
    )
    worker = project.run(status=1)
    assert project.effects == ["reserve", "charge"]
    project.set("room")
    return worker


def test_a_full_disk_under_the_journal_and_zenmls_database(project):
    folder = project.use_new_store()
    with small_disk(folder) as is_real:
        ballast = project.env["BALLAST"] = str(folder / "ballast")
        worker = run_out_of_room(project, FILLED if is_real else LIMITED, RESULTS["in the journal's line"])
        assert ("No space left on device" if is_real else "File too large") in worker.stderr
        (folder / ballast).unlink(missing_ok=True)
        recover(project, worker, ONCE | {"charge": 2})


@pytest.mark.parametrize("result", RESULTS.values(), ids=RESULTS)
def test_a_result_that_finds_no_room_is_no_failure_of_its_call(project, result):
    worker = run_out_of_room(project, LIMITED, result)
    assert project.get(worker.exec_id)["status"] == "crashed"
    recover(project, worker, ONCE | {"charge": 2})


def test_a_store_that_takes_no_artifacts_holds_up_no_call(project):
    project.script(
        SHOP
        + """
    from kitaru_zenml.backend.steps import publisher
    publisher._RETRY_DELAYS = (0.1,)
    """
    )
    root = project.elsewhere / "store"
    project.python(
        f"""
        from kitaru_zenml.backend.connection import client
        zen, name = client(), {project.folder.parent.name!r}
        zen.create_stack_component(name, "local", "artifact_store", {{"path": {str(root)!r}}})
        zen.create_stack(name, {{"orchestrator": "default", "artifact_store": name}})
        """
    )
    project.edit("@flow", f"@flow(stack={project.folder.parent.name!r})")
    obstacle = root / "kitaru" / "artifacts"
    obstacle.parent.mkdir(parents=True)
    obstacle.touch()
    project.set("go")
    worker = project.run(status=1)
    assert project.counts == ONCE and str(obstacle) in worker.stderr
    obstacle.unlink()
    recover(project, worker)
