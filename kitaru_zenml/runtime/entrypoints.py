"""How a process that was started for one execution becomes its worker."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import cast

from kitaru_zenml.backend import connection, internals, runs
from kitaru_zenml.backend.runs import Run
from kitaru_zenml.engine.history import History
from kitaru_zenml.engine.status import ExecutionStatus as Status
from kitaru_zenml.engine.values import Codec, Modules
from kitaru_zenml.errors import KitaruError
from kitaru_zenml.runtime import dispatch, notices, worker
from kitaru_zenml.runtime.launch import Launch
from kitaru_zenml.runtime.standing import Action


def from_zenml() -> None:
    """The pipeline's function, for when ZenML resumes or retries the run. Snapshots hold its path."""
    connection.client()
    run = Run(internals.take_over_from_runner())
    history = History(run.require_journal().read())
    # ZenML has marked the run as running already. The journal knows what it was.
    before = Status(history.ended_as) if history.ended_as in ("paused", "failed") else None
    action: Action = "retry" if before == Status.FAILED else "resume"
    dispatch.restore(Launch.of(history), action)
    worker.work(run, action, before=before)


def main(action: str, exec_id: str, report: str | None = None) -> int:
    """Our own child process. An error of ours goes to the parent through the file `report`."""
    run = runs.find(exec_id)
    try:
        dispatch.restore(Launch.of(History(run.require_journal().read())), cast(Action, action))
        worker.work(run, cast(Action, action))
    except KitaruError as error:
        run.journal.expect_worker(0)
        if report:
            error.__cause__ = None  # it may be of a class that the parent cannot import
            Path(report).write_bytes(Codec(Modules()).encode_error(error))
        else:
            notices.say(str(error))
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
