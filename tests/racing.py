"""Makes processes collide: all at once from a starting line, or with one held at the worst moment."""

import fcntl
import json

from .conftest import KITARU

_LINE_UP = """
import fcntl, os, runpy, sys

_, line, *sys.argv = sys.argv
with open(line) as file:
    open(f"{line}.{os.getpid()}", "x").close()
    fcntl.flock(file, fcntl.LOCK_SH)
sys.path.insert(0, os.path.dirname(os.path.abspath(sys.argv[0])))
runpy.run_path(sys.argv[0], run_name="__main__")
"""

# The time that this takes would spread the field.
_OPEN_STORE = "from kitaru_zenml.backend.connection import client; client()"

_HOLD_BEFORE = """
import pkgutil, runpy, sys
from world import hold

_, flag, target, *sys.argv = sys.argv
owner, _, name = target.rpartition(".")
owner = pkgutil.resolve_name(owner)
original = getattr(owner, name)
setattr(owner, name, lambda *args, **kwargs: hold(flag) or original(*args, **kwargs))
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def command(*words):
    """The arguments of `kitaru executions *words`, with JSON output."""
    return [KITARU, "executions", *words, "-o", "json"]


def told(process):
    """The execution that a command printed, or else the message of its refusal."""
    document = json.loads(process.wait(None).stdout)
    assert process.status == int("error" in document), process
    return document["error"]["message"] if process.status else document["item"]


def race(project, *programs, opens_store=True):
    """Start a process for each list of arguments, and release them together once all are ready."""
    line = project.folder / f"line-{len(project.processes)}"
    with line.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        racers = [project.start("-c", _OPEN_STORE * opens_store + _LINE_UP, line, *argv) for argv in programs]
        for racer in racers:
            racer.until(line.with_suffix(f".{racer.pid}").exists)
    return racers


def held_before(project, function, flag, argv):
    """Start a process, and wait until it is about to call the function. `project.set(flag)` lets it."""
    return project.held(flag, project.start("-c", _HOLD_BEFORE, flag, function, *argv))
