"""Names the one command that takes an execution on after an outage or a signal."""

from __future__ import annotations

import json
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from kitaru_zenml.backend.executions.runs import Run
from kitaru_zenml.engine.status import ExecutionStatus as Status
from kitaru_zenml.errors import KitaruBackendError, KitaruJournalError
from kitaru_zenml.runtime import notices
from kitaru_zenml.runtime.steering.standing import Action

_ADVICE = "\nOnce the cause is fixed: "


def command(run: Run, action: Action) -> str:
    """For a worker that was given this action, and did not get to its end."""
    has_failed = run.published_status == Status.FAILED
    verb = "retry" if has_failed else "cancel" if action == "cancel" else "resume"
    return notices.command("executions", verb, run.id)


def answering(exec_id: str, value: Any, gate: str | None, resume: bool) -> str:
    """For an answer that did not get as far as its gate."""
    options = [*(["--wait", gate] if gate else []), *([] if resume else ["--no-resume"])]
    return notices.command(
        "executions", "input", exec_id, *options, "--value", json.dumps(value, default=str)
    )


def say_stopped(run: Run, action: Action, cause: signal.Signals) -> None:
    name = "Ctrl-C" if cause == signal.SIGINT else cause.name
    notices.say(f"{run.flow_name} was stopped by {name}. To go on: {command(run, action)}")


@contextmanager
def advising(command: Callable[[], str]) -> Iterator[None]:
    """End a failure of ZenML or the store with a command. The innermost advice knows best, and stands."""
    try:
        yield
    except KitaruBackendError as error:
        # No command mends a damaged journal.
        if not isinstance(error, KitaruJournalError) and _ADVICE not in str(error):
            error.args = (f"{error}{_ADVICE}{command()}",)
        raise
