"""How a process that was started for one execution becomes its worker."""

from __future__ import annotations

import pickle
import sys
from pathlib import Path
from typing import cast

from kitaru_zenml.backend import connection, internals, runs
from kitaru_zenml.backend.runs import Run
from kitaru_zenml.engine.history import History
from kitaru_zenml.engine.masking import Masks
from kitaru_zenml.engine.status import ExecutionStatus as Status
from kitaru_zenml.engine.values import Codec, Modules
from kitaru_zenml.errors import KitaruError
from kitaru_zenml.runtime import children, control, dispatch, notices, worker
from kitaru_zenml.runtime.launch import Launch
from kitaru_zenml.runtime.programs import Program
from kitaru_zenml.runtime.standing import Action


def from_zenml() -> None:
    """The pipeline's function, for when ZenML resumes or retries the run. Snapshots hold its path."""
    connection.client()
    run = Run(internals.take_over_from_runner())
    history = control.history_of(run)
    # ZenML has marked the run as running already. The journal knows what it was.
    before = Status(history.ended_as) if history.ended_as in ("paused", "failed") else None
    action: Action = "retry" if before == Status.FAILED else "resume"
    worker.work(run, action, _move_in(run, history, action), before=before)


def main(verb: str, exec_id: str, shared: str | None = None) -> int:
    """Our own child process. A parent that waits for it shares a folder with it."""
    run, action = runs.find(exec_id), cast(Action, verb)
    try:
        history = control.history_of(run)
        masks = _move_in(run, history, action)
        worker.work(run, action, masks, _packed_program(shared, Launch.of(history)))
    except KitaruError as error:
        run.journal.expect_worker(0)
        if shared:
            error.__cause__ = None  # it may be of a class that the parent cannot import
            Path(shared, children.ERROR).write_bytes(Codec(Modules()).encode_error(error))
        else:
            notices.say(str(error))
        return 1
    return 0


def _move_in(run: Run, history: History, action: Action) -> Masks:
    needs = dispatch.needs_of(run, history, action)
    dispatch.restore(Launch.of(history), needs, action)
    return needs.masks()


def _packed_program(shared: str | None, launch: Launch) -> Program | None:
    if not (shared and (file := Path(shared, children.PROGRAM)).exists()):
        return None
    sys.path[:0] = launch.modules["paths"]
    return cast(Program, pickle.loads(file.read_bytes()))
