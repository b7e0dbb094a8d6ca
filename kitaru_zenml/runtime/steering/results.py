"""Gives a finished execution's value, or the error that says why there is none."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from kitaru_zenml.backend.executions.runs import Run
from kitaru_zenml.backend.plugin.materializer import allows_pickle
from kitaru_zenml.engine.history import History
from kitaru_zenml.engine.journal import Record
from kitaru_zenml.engine.status import ExecutionStatus as Status
from kitaru_zenml.errors import KitaruError, KitaruExecutionError
from kitaru_zenml.runtime import notices
from kitaru_zenml.runtime.workers.worker import codec_for


def load(run: Run, history: History, record: Record, allow_pickle: bool = False) -> Any:
    return codec_for(run, history, allow_pickle or allows_pickle()).decode(record.payload())


def no_result(
    run: Run, status: Status, history: History, cause: BaseException | None
) -> KitaruExecutionError:
    what = f"Execution {run.id} of {run.flow_name}"
    if status == Status.CANCELLED:
        return KitaruExecutionError(f"{what} was cancelled.", run.id, status)
    if status == Status.CRASHED:
        message = f"{what} has crashed. To go on: {notices.command('executions', 'resume', run.id)}"
        return KitaruExecutionError(message, run.id, status)
    reason = ""
    if history.end and (failure := history.end.fields.get("error")):
        reason = f": {failure['type']}: {failure['message']}"
        if cause is None:
            with suppress(KitaruError):
                cause = load(run, history, history.end)
                cause.add_note(f"It was raised in the flow's own process:\n{failure['traceback'].rstrip()}")
    error = KitaruExecutionError(
        f"{what} failed{reason}\nOnce the cause is fixed: {notices.command('executions', 'retry', run.id)}",
        run.id,
        status,
    )
    error.__cause__ = cause
    return error
