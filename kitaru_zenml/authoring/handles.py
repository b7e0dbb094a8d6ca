"""What starting a flow gives."""

from __future__ import annotations

import concurrent.futures
import time
from contextlib import suppress
from typing import Any, Generic, TypeVar, cast

from kitaru_zenml.authoring import options, terminal
from kitaru_zenml.backend.connection import is_unreachable
from kitaru_zenml.backend.executions.runs import Run
from kitaru_zenml.engine.flows import Ending
from kitaru_zenml.engine.history import History
from kitaru_zenml.engine.status import ExecutionStatus as Status
from kitaru_zenml.errors import KitaruBackendError, KitaruPausedError, KitaruStateError, KitaruTimeoutError
from kitaru_zenml.runtime import notices
from kitaru_zenml.runtime.launching.launch import Launch
from kitaru_zenml.runtime.launching.programs import Program
from kitaru_zenml.runtime.launching.run_options import RunOptions
from kitaru_zenml.runtime.steering import answers, control, recovery, results, standing, starts
from kitaru_zenml.runtime.tracebacks import users_frames
from kitaru_zenml.runtime.workers import dispatch, threads

R = TypeVar("R", covariant=True)

_FIRST_POLL, _LONGEST_POLL = 0.05, 2.0
# How long a cluster gets to replace a job's pod that has died.
_REPLACEMENT = 120.0


class FlowHandle(Generic[R]):
    """One execution of a flow."""

    def __init__(
        self, run: Run, program: Program, worker: concurrent.futures.Future[Ending | None] | None
    ) -> None:
        self.exec_id = run.id
        self._run = run.copy()  # the worker has the other, on its own thread
        self._program = program
        self._worker = worker

    def __repr__(self) -> str:
        return f"<FlowHandle {self.exec_id} of {self._run.flow_name}>"

    @property
    def status(self) -> Status:
        return self._run.refresh().status()

    @users_frames
    def wait(self, timeout: options.Duration | None = None, through_gates: bool = False) -> R:
        """The flow's return value.

        At a gate, a terminal asks the question and the flow goes on. Elsewhere this raises
        `KitaruPausedError`, unless `through_gates` says to wait until somebody has answered.
        """
        deadline = None if timeout is None else time.monotonic() + options.seconds(timeout, "timeout")
        while True:
            status = self._settle(deadline, through_gates)
            history = control.history_of(self._run)
            if status == Status.COMPLETED:
                assert history.end
                return cast(R, results.load(self._run, history, history.end, self._program.allow_pickle))
            if status != Status.PAUSED:
                raise results.no_result(self._run, status, history, self._cause())
            gate = answers.pending(self._run, history)
            if not (gate and terminal.ask(self._run, gate)):
                raise self._paused(history)

    @users_frames
    def get(self) -> R:
        """The flow's return value, without waiting."""
        return self.wait(timeout=0)

    def _settle(self, deadline: float | None, through_gates: bool) -> Status:
        """Wait until the execution no longer runs."""
        if self._worker:
            left = None if deadline is None else max(deadline - time.monotonic(), 0)
            if concurrent.futures.wait([self._worker], left).done and self._worker.exception():
                worker, self._worker = self._worker, None
                worker.result()
        pause, alive = _FIRST_POLL, time.monotonic()
        while True:
            status = self._status_or_crashed(alive) if deadline is None else self.status
            if status != Status.CRASHED:
                alive = time.monotonic()
            elif not self._run.is_local and time.monotonic() - alive < _REPLACEMENT:
                status = Status.RUNNING
            if status == Status.PAUSED and through_gates:
                self._resume_if_nobody_else_will()
            elif status != Status.RUNNING:
                return status
            left = pause if deadline is None else deadline - time.monotonic()
            if left <= 0:
                raise KitaruTimeoutError(f"Execution {self.exec_id} is still {status}.")
            time.sleep(min(pause, left))
            pause = min(pause * 1.5, _LONGEST_POLL)

    def _status_or_crashed(self, alive: float) -> Status:
        """A job goes on while ZenML's server restarts, so its silence gets the time that a lost pod gets."""
        try:
            return self.status
        except KitaruBackendError as error:
            if self._run.is_local or not is_unreachable(error) or time.monotonic() - alive >= _REPLACEMENT:
                raise
            return Status.CRASHED

    def _resume_if_nobody_else_will(self) -> None:
        """Whoever answers a gate resumes the flow, if they can import it. Nobody comes for a deadline."""
        history = control.history_of(self._run)
        is_due = standing.has_timed_out(self._run, history) or standing.wakes_at(history)
        if (is_due or not Launch.of(history).is_importable) and not standing.hindrance(self._run, history):
            with suppress(KitaruStateError):  # another worker came first
                dispatch.run_worker(self._run, "resume", history, "shared", program=self._program)

    def _cause(self) -> BaseException | None:
        ending = self._worker.result() if self._worker and self._worker.done() else None
        return ending.error if ending else None

    def _paused(self, history: History) -> KitaruPausedError:
        notice = standing.hindrance(self._run, history) or (
            f"Execution {self.exec_id} is paused. To go on:\n"
            f"  {notices.command('executions', 'resume', self.exec_id)}"
        )
        if not Launch.of(history).is_importable:
            notice += (
                "\nOnly this process has the flow: resume it here, with KitaruClient or `through_gates=True`."
            )
        return KitaruPausedError(notice, self.exec_id)


def launch(
    program: Program,
    arguments: dict[str, Any],
    chosen: RunOptions,
    background: bool,
) -> FlowHandle[Any]:
    started = starts.start(program, arguments, chosen)
    run = started.run
    dispatch.local_programs[run.id] = program

    def work() -> Ending | None:
        assert started.writer
        with recovery.advising(lambda: recovery.command(run, "start")), started.writer:
            return dispatch.run_worker(
                run, "start", control.history_of(run), "shared", started.writer, program
            )

    if not run.is_local:
        if started.writer:
            work()
        return FlowHandle(run, program, None)
    if background:
        return FlowHandle(run, program, threads.in_background(work) if started.writer else None)
    handle: FlowHandle[Any] = FlowHandle(run, program, None)
    ending = work() if started.writer else None
    status = Status(ending.status) if ending else handle._settle(None, through_gates=False)
    if status not in (Status.COMPLETED, Status.PAUSED):
        raise results.no_result(run, status, control.history_of(run), ending.error if ending else None)
    return handle
