"""What ends a worker from outside: an outage, Ctrl-C or SIGTERM."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from kitaru_zenml.backend.connection import is_unreachable
from kitaru_zenml.backend.executions.runs import Run
from kitaru_zenml.engine.execution import Execution
from kitaru_zenml.engine.journal import ObjectJournal, Writer
from kitaru_zenml.engine.signals import Halted, Signal
from kitaru_zenml.errors import KitaruBackendError, KitaruRuntimeError
from kitaru_zenml.runtime.steering import recovery
from kitaru_zenml.runtime.steering.standing import Action
from kitaru_zenml.runtime.workers import shutdown, tracing

_LEASE = "If its store is down, the execution shows as running for up to half a minute more."


class Shift:
    """One worker's time with an execution. If it is cut short, the user learns which command goes on."""

    def __init__(self, run: Run, action: Action) -> None:
        self.action = action
        self.writer: Writer | None = None
        self._run = run
        self._execution: Execution | None = None
        self._is_complete = False

    @contextmanager
    def guarded(self) -> Iterator[None]:
        with (
            shutdown.attending(shutdown.Duty(self._stop, self._let_go)),
            recovery.advising(lambda: recovery.command(self._run, self.action)),
        ):
            try:
                yield
            except KeyboardInterrupt:
                recovery.say_stopped(self._run, self.action, signal.SIGINT)
                raise
            except KitaruBackendError as error:
                if self.writer and not is_unreachable(error) and isinstance(self._run.journal, ObjectJournal):
                    error.args = (f"{error}\n{_LEASE}",)
                raise
            self._is_complete = True

    @contextmanager
    def running(self, execution: Execution) -> Iterator[None]:
        """Make Ctrl-C a signal at once, so that no `finally` releases what the flow will need on resume."""

        def interrupt(*_: object) -> None:
            execution.interrupts += 1
            execution.stop(KeyboardInterrupt())

        self._execution = execution
        if cause := shutdown.received():
            self._stop(cause)
        is_ours = threading.current_thread() is threading.main_thread()
        is_ours = is_ours and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if is_ours:
            signal.signal(signal.SIGINT, interrupt)
        try:
            yield
        finally:
            if is_ours:
                signal.signal(signal.SIGINT, signal.default_int_handler)

    def _stop(self, cause: signal.Signals) -> None:
        """SIGTERM records no pause, which would keep a supervisor from moving the execution elsewhere."""
        halt = Halted(KitaruRuntimeError(f"The worker of execution {self._run.id} was told to end."))
        if self._execution:
            with suppress(Signal, KeyboardInterrupt):
                self._execution.stop(halt if cause == signal.SIGTERM else KeyboardInterrupt())

    def _let_go(self, cause: signal.Signals) -> None:
        if not self._is_complete:
            recovery.say_stopped(self._run, self.action, cause)
        if self.writer:
            self.writer.close()  # or the next worker would have to wait for the lease to run out
        tracing.let_go(self._run.id)
