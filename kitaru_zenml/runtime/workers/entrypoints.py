"""How a process that was started for one execution becomes its worker."""

from __future__ import annotations

import pickle
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import cast

from kitaru_zenml.backend import connection, internals
from kitaru_zenml.backend.executions import runs
from kitaru_zenml.backend.executions.runs import Run
from kitaru_zenml.engine import collector
from kitaru_zenml.engine.history import History
from kitaru_zenml.engine.masking import Masks
from kitaru_zenml.engine.status import ExecutionStatus as Status
from kitaru_zenml.engine.values import Codec, Modules
from kitaru_zenml.errors import (
    KitaruDivergenceError,
    KitaruError,
    KitaruOwnershipError,
    KitaruStateError,
    KitaruUsageError,
)
from kitaru_zenml.runtime import notices
from kitaru_zenml.runtime.launching import launch
from kitaru_zenml.runtime.launching.launch import Launch
from kitaru_zenml.runtime.launching.programs import Program
from kitaru_zenml.runtime.steering import control, results
from kitaru_zenml.runtime.steering.standing import Action
from kitaru_zenml.runtime.workers import children, dispatch, worker


def from_zenml() -> None:
    """The pipeline's function: a remote job, or a resume by ZenML itself. Snapshots hold its path."""
    connection.client()
    run = Run(internals.take_over_from_runner())
    if not run.is_local:
        launch.become_job()
    try:
        writer = worker.own_when_free(run.require_journal())
    except KitaruOwnershipError:
        notices.say(f"another worker has execution {run.id}")
        return
    with writer:
        history = History(writer.records)
        # ZenML has marked the run as running already. The journal knows what it was.
        before = Status(history.ended_as) if history.ended_as in ("paused", "failed") else None
        action: Action = "retry" if before == Status.FAILED else "resume" if history.calls else "start"
        if action == "retry":
            run.journal.withdraw_cancel()  # it came too late for the worker that failed
        action = "cancel" if writer.cancel_requested() and action != "retry" else action
        try:
            ending = worker.work(run, action, _move_in(run, history, action), None, writer, before)
        except (KitaruStateError, KitaruDivergenceError, KitaruUsageError) as error:
            # Another pod would fare no better, so the job ends well. The status says what happened.
            notices.say(str(error))
            if run.is_local:
                raise
            return
    if ending.status == "failed":
        raise results.no_result(run, Status.FAILED, control.history_of(run), None) from None


def main(verb: str, exec_id: str, shared: str | None = None) -> int:
    """Our own child process. A parent that waits for it shares a folder with it."""
    collector.claim_process()
    run, action = runs.find(exec_id), cast(Action, verb)
    try:
        history = control.history_of(run)
        masks = _move_in(run, history, action)
        worker.work(run, action, masks, _packed_program(shared, Launch.of(history)))
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except KitaruError as error:
        with suppress(KitaruError):  # the store may be what has failed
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


def _packed_program(shared: str | None, launched: Launch) -> Program | None:
    if not (shared and (file := Path(shared, children.PROGRAM)).exists()):
        return None
    sys.path[:0] = launched.modules["paths"]
    return cast(Program, pickle.loads(file.read_bytes()))
