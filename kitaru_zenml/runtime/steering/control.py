"""Resume, retry, replay and cancel."""

from __future__ import annotations

import time
from typing import Any

from kitaru_zenml.backend.executions.runs import Run
from kitaru_zenml.engine.history import History
from kitaru_zenml.engine.journal import Record
from kitaru_zenml.engine.status import ExecutionStatus as Status
from kitaru_zenml.errors import KitaruStateError
from kitaru_zenml.runtime.launching.launch import Launch
from kitaru_zenml.runtime.steering import answer_rules, answers, recovery, standing, starts
from kitaru_zenml.runtime.steering.standing import Action
from kitaru_zenml.runtime.typed_json import as_json
from kitaru_zenml.runtime.workers import dispatch, remote
from kitaru_zenml.runtime.workers.dispatch import Process

_CANCEL_PATIENCE = 5.0
# How long a supervisor leaves a resume to the command that answered, which may die before it gets to it.
_OWN_RESUME = 20.0


def history_of(run: Run) -> History:
    return History(run.require_journal().read())


def carry_on(run: Run, action: Action, process: Process) -> None:
    history = history_of(run)
    # The worker checks again once it owns the execution. This check spares it the start-up.
    found = run.refresh().published_status
    if found == Status.RUNNING:
        found = Status.CRASHED if run.has_late_job else run.status()
    standing.check(run, found, action, history)
    if action == "retry" and run.status() == Status.FAILED:
        # It came too late for the worker that failed. The new worker could not tell it from a new one.
        run.journal.withdraw_cancel()
    dispatch.run_worker(run, action, history, process)


def answer_and_resume(
    run: Run, value: Any, name: str | None, process: Process, by: str | None = None
) -> None:
    given = answers.answer(run, value, name, left_until=time.time() + _OWN_RESUME, by=by)
    with recovery.advising(lambda: recovery.command(run, "resume")):
        _resume_after(run, given, process)


def _resume_after(run: Run, given: Record | None, process: Process) -> None:
    try:
        carry_on(run, "resume", process)
    except KitaruStateError as error:
        # Otherwise another worker saw the answer first, which is as good.
        if run.refresh().status() in (Status.PAUSED, Status.CRASHED) and not answers.pending(run, None):
            raise KitaruStateError(
                f"The answer is recorded, but the execution has not resumed. {error}"
            ) from error
    if given and process != "detached":
        answer_rules.check_verdict(history_of(run).calls[given.fields["key"]], given.seq)


def replay(
    original: Run, cut: str, arguments: dict[str, Any], overrides: dict[str, Any], process: Process
) -> Run:
    launch = Launch.of(history_of(original))
    program = dispatch.local_programs.get(original.id)
    if not launch.is_importable:  # refuse before there is a new execution
        if process == "detached":
            launch.check_detachable()
        program = program or launch.program()
    started = starts.fork(original, cut, as_json(arguments, "--args"), as_json(overrides, "--overrides"))
    if program:
        dispatch.local_programs[started.run.id] = program
    assert started.writer
    with started.writer:
        dispatch.run_worker(started.run, "start", history_of(started.run), process, started.writer)
    return started.run


def cancel(run: Run, process: Process) -> None:
    """A live worker stops at its next checkpoint. Otherwise one is started, to run the flow's clean-up."""
    journal = run.require_journal()
    status = run.refresh().status()
    if status not in (Status.RUNNING, Status.PAUSED, Status.CRASHED):
        raise standing.refusal(run, status, "cancel")
    is_repeated = journal.cancel_requested()
    journal.request_cancel()
    # The flow may have paused since, too early to see the request.
    if run.refresh().is_queued and not run.is_local:
        has_begun = bool(history_of(run).calls)
        if not has_begun or (is_repeated and run.has_late_job):
            remote.cancel_without_job(run, skips_cleanup=has_begun)
        return  # otherwise the job finds the request when it starts
    if run.published_status == Status.PAUSED or not journal.is_owned():
        try:
            dispatch.run_worker(run, "cancel", history_of(run), process)
        except KitaruStateError:
            # Otherwise another worker came first, and has seen the request.
            if run.refresh().status() in (Status.PAUSED, Status.CRASHED):
                raise
    deadline = time.monotonic() + _CANCEL_PATIENCE
    while process != "detached" and journal.is_owned() and time.monotonic() < deadline:
        time.sleep(0.05)
    if (status := run.refresh().status()) in (Status.COMPLETED, Status.FAILED):
        raise standing.refusal(run, status, "cancel")
