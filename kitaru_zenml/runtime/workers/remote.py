"""Gives an execution to a job on its stack."""

from __future__ import annotations

from contextlib import suppress

from kitaru_zenml.backend.executions import jobs
from kitaru_zenml.backend.executions.runs import Run
from kitaru_zenml.engine.history import History
from kitaru_zenml.engine.journal import Writer
from kitaru_zenml.engine.masking import Masks
from kitaru_zenml.engine.status import ExecutionStatus as Status
from kitaru_zenml.errors import KitaruBackendError, KitaruError, KitaruStateError
from kitaru_zenml.runtime import notices
from kitaru_zenml.runtime.steering import recovery, standing
from kitaru_zenml.runtime.steering.standing import Action
from kitaru_zenml.runtime.workers import worker


def submit(run: Run, action: Action, writer: Writer | None) -> None:
    """Returns once the job has been submitted."""
    # ZenML's move to "resuming" takes no lock. Under ownership, of several callers only one makes it.
    with writer or worker.own(run) as held:
        before = run.refresh().published_status
        if action != "start":
            jobs.runnable(run.stack)
            is_deserted = run.has_late_job or not run.awaits_its_job
            found = Status.CRASHED if before == Status.RUNNING and is_deserted else before
            standing.check(run, found, action, History(held.records))
            if action == "retry":
                held.append("retry", {})
            run.await_job()
    with recovery.advising(lambda: recovery.command(run, action)):
        try:
            jobs.submit(run, first=action == "start")
        except BaseException as error:
            _put_back(run, action, error)
            raise
    notices.say(f"{run.flow_name} {standing.PARTICIPLES[action]} ({run.id}) on stack {run.stack.name}")


def cancel_without_job(run: Run, *, skips_cleanup: bool) -> None:
    """End an execution whose job may never start. If it does, it finds nothing to do."""
    with suppress(KitaruStateError):  # the job has just started, and has seen the request
        with worker.own(run) as writer:
            if not run.refresh().is_queued:
                return
            writer.append("end", {"status": "cancelled", "without_cleanup": skips_cleanup})
        worker.work(run, "cancel", Masks())


def _put_back(run: Run, action: Action, error: BaseException) -> None:
    """Leave the execution so that the same command can be given again."""
    with suppress(KitaruError), worker.own(run):
        # The job may have started although its submission seemed to fail.
        if not run.refresh().is_queued:
            return
        reason = f"Its job could not be submitted. {error}"
        if action == "start":
            failure = {"type": KitaruBackendError.__name__, "message": reason, "traceback": reason}
            run.move_to(Status.FAILED, error=failure)
        else:
            run.move_to(Status.FAILED if action == "retry" else Status.PAUSED, reason)
