"""Starts a worker in a process of its own."""

from __future__ import annotations

import os
import signal
import subprocess
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import cloudpickle  # type: ignore[import-untyped]

from kitaru_zenml.backend.executions.runs import Run
from kitaru_zenml.engine.journal import Writer
from kitaru_zenml.engine.values import Codec, Modules
from kitaru_zenml.errors import KitaruBackendError, KitaruRuntimeError, KitaruStateError
from kitaru_zenml.runtime.launching import environment
from kitaru_zenml.runtime.launching.launch import Launch
from kitaru_zenml.runtime.launching.programs import Program
from kitaru_zenml.runtime.steering import recovery
from kitaru_zenml.runtime.steering.standing import Action
from kitaru_zenml.runtime.workers import shutdown, spare, tracing

START_UP = 60.0
# Not `-m`, since the classes of a notebook's flow would then take that module for their own.
_CHILD = f"import sys; from {__package__}.entrypoints import main; sys.exit(main(*sys.argv[1:]))"

# In the private folder that a parent shares with its child while that runs.
ERROR = "error"
PROGRAM = "program"


def detach(run: Run, action: Action, launch: Launch, writer: Writer | None) -> None:
    """What the worker prints outside the flow goes to a file beside the journal, if that is on disk."""
    folder = Path(run.journal.files.uri)
    log = str(folder / "worker.log") if folder.is_dir() else os.devnull
    with Path(log).open("ab") as output:
        command, variables = _hand_over(run, action, launch, writer), environment.pristine()
        child = (launch.has_this_python and spare.employ(command, variables, log)) or subprocess.Popen(
            command,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    threading.Thread(target=child.wait, daemon=True).start()  # or it would linger as a zombie


def run_and_wait(
    run: Run, action: Action, launch: Launch, writer: Writer | None, program: bytes | None
) -> None:
    with tempfile.TemporaryDirectory() as folder:
        if program:
            Path(folder, PROGRAM).write_bytes(program)
        child = subprocess.Popen(
            [*_hand_over(run, action, launch, writer), folder], env=environment.pristine()
        )
        _wait_for(child, run, action)
        if (error := Path(folder, ERROR)).exists():
            raise Codec(Modules()).decode(error.read_bytes())
    if child.returncode:
        raise KitaruRuntimeError(
            f"The worker of execution {run.id} ended with status {child.returncode}. "
            f"To go on: {recovery.command(run, action)}"
        )


def _wait_for(child: subprocess.Popen[bytes], run: Run, action: Action) -> None:
    def stop(cause: signal.Signals) -> None:
        if cause == signal.SIGTERM:  # Ctrl-C reaches the child by itself
            child.terminate()

    def let_go(cause: signal.Signals) -> None:
        if child.wait() < 0:  # it was still starting, and has said nothing
            recovery.say_stopped(run, action, cause)
        run.journal.expect_worker(0)

    with shutdown.attending(shutdown.Duty(stop, let_go)):
        try:
            child.wait()
        except KeyboardInterrupt:
            let_go(signal.SIGINT)
            raise
        with suppress(KitaruBackendError):  # the child's own error says more
            run.journal.expect_worker(0)


def pack(program: Program) -> bytes:
    """A copy of a flow that the child cannot import. It passes between the two and is never stored."""
    try:
        packed: bytes = cloudpickle.dumps(program)
    except Exception as error:
        raise KitaruStateError(
            f"{program.name} has secrets or an environment, so it needs a process of its own, but another "
            f"process can neither import it nor take a copy of it ({error}). Define it in a module."
        ) from None
    return packed


def _hand_over(run: Run, action: Action, launch: Launch, writer: Writer | None) -> list[str]:
    run.journal.expect_worker(START_UP)
    tracing.hand_over(run.journal)
    if writer:
        writer.close()
    return [launch.python, "-P", "-c", _CHILD, action, run.id]
