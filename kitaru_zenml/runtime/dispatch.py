"""Gives an execution to a worker: in this process where that is right, else in one made like its first."""

from __future__ import annotations

import subprocess
import tempfile
import threading
from pathlib import Path
from typing import Literal
from weakref import WeakValueDictionary

from kitaru_zenml.backend.internals import ensure_source_root
from kitaru_zenml.backend.runs import Run
from kitaru_zenml.engine.flows import Ending
from kitaru_zenml.engine.history import History
from kitaru_zenml.engine.journal import Writer
from kitaru_zenml.engine.values import Codec, Modules
from kitaru_zenml.errors import KitaruRuntimeError, KitaruStateError
from kitaru_zenml.runtime import threads, worker
from kitaru_zenml.runtime.launch import Launch
from kitaru_zenml.runtime.programs import Program
from kitaru_zenml.runtime.standing import Action

# "shared": the caller's process has other work, so its folder and environment stay as they are.
# "dedicated": it exists for this alone. "detached": a new process, which the caller does not wait for.
Process = Literal["shared", "dedicated", "detached"]

_START_UP = 60.0

# The flows that only this process has, such as those of a test function, by execution.
local_programs: WeakValueDictionary[str, Program] = WeakValueDictionary()


def run_worker(
    run: Run, action: Action, history: History, process: Process, writer: Writer | None = None
) -> Ending | None:
    """Gives the ending if the flow ran in this process. A Ctrl-C that paused it is raised again."""
    launch = Launch.of(history)
    if process == "detached" and not launch.is_importable:
        raise KitaruStateError(f"Another process cannot import {launch.flow}, so it cannot run detached.")
    if not launch.is_importable or (process == "shared" and launch.is_in_place):
        program = local_programs.get(run.id) if "<" in launch.flow else None
    elif process == "dedicated" and launch.has_this_python:
        program = None
        restore(launch, action)
    else:
        _spawn(run, action, launch, writer, detached=process == "detached")
        return None
    return run_here(run, action, program, writer)


def run_here(run: Run, action: Action, program: Program | None, writer: Writer | None) -> Ending:
    ending = threads.outside_event_loop(lambda: worker.work(run, action, program, writer))
    if isinstance(ending.error, KeyboardInterrupt):
        raise ending.error
    return ending


def restore(launch: Launch, action: Action) -> None:
    try:
        launch.restore()
    except KitaruStateError:
        if action != "cancel":  # a cancel needs nothing; the worker tries the clean-up as best it can
            raise
    ensure_source_root(launch.source_root, replace=True)


def _spawn(run: Run, action: Action, launch: Launch, writer: Writer | None, *, detached: bool) -> None:
    journal = run.journal
    journal.expect_worker(_START_UP)
    if writer:
        writer.close()
    command = [launch.python, "-P", "-m", "kitaru_zenml.runtime.entrypoints", action, run.id]
    if detached:
        with Path(journal.files.uri, "worker.log").open("ab") as log:
            child = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        threading.Thread(target=child.wait, daemon=True).start()  # or it would linger as a zombie
        return
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "error")
        child = subprocess.Popen([*command, str(report)])
        try:
            child.wait()
        finally:
            child.wait()  # Ctrl-C reaches the child too, which then pauses the execution
            journal.expect_worker(0)
        if report.exists():
            raise Codec(Modules()).decode(report.read_bytes())
    if child.returncode:
        raise KitaruRuntimeError(
            f"The worker of execution {run.id} ended with status {child.returncode}. "
            f"See `kitaru executions get {run.id}`."
        )
