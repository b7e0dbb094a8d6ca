"""Gives an execution to a worker: in this process where that is right, else in one made like its first."""

from __future__ import annotations

from typing import Literal
from weakref import WeakValueDictionary

from kitaru_zenml.backend.executions.runs import Run
from kitaru_zenml.backend.internals import ensure_source_root
from kitaru_zenml.engine.flows import Ending
from kitaru_zenml.engine.history import History
from kitaru_zenml.engine.journal import Writer
from kitaru_zenml.errors import KitaruError, KitaruStateError
from kitaru_zenml.runtime.launching import environment
from kitaru_zenml.runtime.launching.environment import Environment
from kitaru_zenml.runtime.launching.launch import Launch
from kitaru_zenml.runtime.launching.programs import Program
from kitaru_zenml.runtime.steering import standing
from kitaru_zenml.runtime.steering.standing import Action
from kitaru_zenml.runtime.workers import children, remote, threads, tracing, worker

# "shared": the caller's process has other work, so its folder and environment stay as they are.
# "dedicated": it exists for this alone. "detached": a new process, which the caller does not wait for.
Process = Literal["shared", "dedicated", "detached"]

# The flows that only this process has, such as those of a test function, by execution.
local_programs: WeakValueDictionary[str, Program] = WeakValueDictionary()


def run_worker(
    run: Run,
    action: Action,
    history: History,
    process: Process,
    writer: Writer | None = None,
    program: Program | None = None,
) -> Ending | None:
    """Gives the ending if the flow ran in this process. A Ctrl-C that paused it is raised again.

    `program` is given by a caller that has the flow itself at hand.
    """
    launch, needs = Launch.of(history), needs_of(run, history, action)
    if not run.is_local:
        tracing.hand_over(run.journal)
        remote.submit(run, action, writer)
        return None
    if process == "detached":
        launch.check_detachable()
        # Nobody hears of it if the worker is refused, so what can be checked is checked here, as the owner.
        with writer or worker.own(run) as held:
            if not writer:
                standing.check_as_owner(run.refresh(), action, History(held.records))
            children.detach(run, action, launch, held)
        return None
    if "<" in launch.flow:
        program = program or local_programs.get(run.id)
    if process == "dedicated" and not environment.is_taken() and launch.has_this_python:
        restore(launch, needs, action)
    elif needs.needs_own_process or not (program or not launch.is_importable or launch.is_in_place):
        packed = None if launch.is_importable else children.pack(program or launch.program())
        children.run_and_wait(run, action, launch, writer, packed)
        return None
    ending = threads.outside_event_loop(lambda: worker.work(run, action, needs.masks(), program, writer))
    if isinstance(ending.error, KeyboardInterrupt):
        raise ending.error
    return ending


def needs_of(run: Run, history: History, action: Action) -> Environment:
    try:
        return Environment.of(run, history)
    except KitaruError:
        if action != "cancel":  # a cancel needs nothing; the worker tries the clean-up as best it can
            raise
        return Environment({}, {})


def restore(launch: Launch, needs: Environment, action: Action) -> None:
    """Make this process the execution's own."""
    try:
        launch.restore()
    except KitaruStateError:
        if action != "cancel":
            raise
    needs.apply()
    ensure_source_root(launch.source_root, replace=True)
