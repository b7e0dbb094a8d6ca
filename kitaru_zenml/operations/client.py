"""`KitaruClient`."""

from __future__ import annotations

import builtins
import itertools
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from kitaru_zenml.authoring.options import Duration
from kitaru_zenml.backend import connection
from kitaru_zenml.backend.connection import Connection
from kitaru_zenml.backend.executions import runs
from kitaru_zenml.engine.gates import PendingWait
from kitaru_zenml.engine.history import History
from kitaru_zenml.engine.status import ExecutionStatus as Status
from kitaru_zenml.engine.values import stop_if_importing
from kitaru_zenml.errors import KitaruNotFoundError, KitaruUsageError
from kitaru_zenml.operations import checks, deletions, exports
from kitaru_zenml.operations.checks import Check
from kitaru_zenml.operations.comparing.executions import compare
from kitaru_zenml.operations.comparing.models import ExecutionDiff
from kitaru_zenml.operations.deletions import Deletion
from kitaru_zenml.operations.exports import Exported
from kitaru_zenml.operations.memories import Memories
from kitaru_zenml.operations.models import Execution
from kitaru_zenml.operations.stacks import current_stack
from kitaru_zenml.runtime.steering import answers, artifacts, control, recovery
from kitaru_zenml.runtime.steering.artifacts import ArtifactRef
from kitaru_zenml.runtime.tracebacks import users_frames
from kitaru_zenml.runtime.workers import logs
from kitaru_zenml.runtime.workers.dispatch import Process
from kitaru_zenml.runtime.workers.logs import LogEntry

_PAGE = 200
_FOLLOW_POLL = 0.3


class Executions:
    """An `exec_id` may be a unique prefix. What runs a flow returns when it has ended or paused."""

    def __init__(self, process: Process) -> None:
        self._process = process

    @users_frames
    def get(self, exec_id: str) -> Execution:
        return Execution(runs.find(exec_id))

    @users_frames
    def list(
        self, *, flow: str | None = None, status: str | None = None, limit: int | None = None, page: int = 1
    ) -> builtins.list[Execution]:
        """Newest first. `page` counts in steps of `limit`."""
        if page < 1 or (limit is not None and limit < 1):
            raise KitaruUsageError("limit and page must be 1 or more.")
        wanted = _status(status) if status else None
        start, stop = ((page - 1) * limit, page * limit) if limit else (0, None)
        found = (
            Execution(run, summary=True) for run in runs.newest_first(flow, wanted, min(stop or _PAGE, _PAGE))
        )
        return builtins.list(
            itertools.islice((one for one in found if wanted in (None, one.status)), start, stop)
        )

    @users_frames
    def latest(self, *, flow: str | None = None, status: str | None = None) -> Execution:
        for execution in self.list(flow=flow, status=status, limit=1):
            return execution.refresh()
        raise KitaruNotFoundError("There is no such execution.")

    @users_frames
    def logs(
        self, exec_id: str, *, checkpoint: str | None = None, limit: int | None = None
    ) -> builtins.list[LogEntry]:
        """What the flow printed, oldest first. `limit` keeps the last so many."""
        if limit is not None and limit < 1:
            raise KitaruUsageError("limit must be 1 or more.")
        return builtins.list(self._logs(exec_id, checkpoint, follow=False))[-(limit or 0) :]

    def follow_logs(self, exec_id: str, *, checkpoint: str | None = None) -> Iterator[LogEntry]:
        """The same, as it comes, until the execution no longer runs."""
        return self._logs(exec_id, checkpoint, follow=True)

    def _logs(self, exec_id: str, checkpoint: str | None, *, follow: bool) -> Iterator[LogEntry]:
        run, seen = runs.find(exec_id), 0
        while True:
            # The status comes first, so that nothing written before the end is missed.
            is_last = not follow or run.refresh().status() != Status.RUNNING
            began = time.monotonic()
            records = run.require_journal().read()
            history, took = History(records), time.monotonic() - began
            if checkpoint and is_last:
                history.named(checkpoint)
            yield from logs.read(records, history, checkpoint, seen)
            if is_last:
                return
            seen = len(records)
            time.sleep(max(_FOLLOW_POLL, 4 * took))

    @users_frames
    def diff(self, a: str, b: str) -> ExecutionDiff:
        """Where two executions part, and how their values, time, tokens and cost differ."""
        return compare(a, b)

    @users_frames
    def check(self, exec_id: str) -> Check:
        """Run today's flow code against the record, in a new process. No body runs, and nothing changes."""
        stop_if_importing()
        return checks.check(runs.find(exec_id))

    @users_frames
    def check_paused(self) -> builtins.list[Check]:
        """Check every paused execution, newest first."""
        stop_if_importing()
        found = runs.newest_first(None, Status.PAUSED, _PAGE)
        return checks.check_each([run for run in found if run.status() == Status.PAUSED])

    @users_frames
    def export(self, exec_id: str, path: str | Path | None = None, *, force: bool = False) -> Exported:
        """Write the file that `kitaru.testing.replay` takes. `force` replaces another file of that name."""
        return exports.write(runs.find(exec_id), None if path is None else Path(path), force)

    def pending_waits(self, exec_id: str) -> builtins.list[PendingWait]:
        gate = self.get(exec_id).pending_wait
        return [gate] if gate else []

    @users_frames
    def input(
        self, exec_id: str, *, value: Any, wait: str | None = None, resume: bool = True, detach: bool = False
    ) -> Execution:
        """Answer the open gate, and resume. `wait` is needed once the execution has more than one gate."""
        with recovery.advising(lambda: recovery.answering(exec_id, value, wait, resume)):
            process, run = self._worker(detach), runs.find(exec_id)
            if resume:
                control.answer_and_resume(run, value, wait, process)
            else:
                answers.answer(run, value, wait, left_until=None)
        return Execution(run.refresh())

    @users_frames
    def abort_wait(self, exec_id: str, *, wait: str | None = None, detach: bool = False) -> Execution:
        """Refuse to answer the open gate, which cancels the execution."""
        run = runs.find(exec_id)
        answers.target(run, control.history_of(run), wait)
        return self.cancel(run.id, detach=detach)

    @users_frames
    def resume(self, exec_id: str, *, detach: bool = False) -> Execution:
        """Go on with a paused or crashed execution."""
        process, run = self._worker(detach), runs.find(exec_id)
        control.carry_on(run, "resume", process)
        return Execution(run.refresh())

    @users_frames
    def retry(self, exec_id: str, *, detach: bool = False) -> Execution:
        """Go on with a failed or crashed execution. Only the calls behind its failure run again."""
        process, run = self._worker(detach), runs.find(exec_id)
        control.carry_on(run, "retry", process)
        return Execution(run.refresh())

    @users_frames
    def replay(
        self,
        exec_id: str,
        *,
        from_: str,
        args: dict[str, Any] | None = None,
        overrides: dict[str, Any] | None = None,
        detach: bool = False,
        **flow_inputs: Any,
    ) -> Execution:
        """Make a new execution that reuses what came before the call `from_`, and runs the rest."""
        for option, given in (("args", args), ("overrides", overrides)):
            if not isinstance(given, dict | None):
                raise KitaruUsageError(f"{option} must be a JSON object, not {given!r}.")
        process = self._worker(detach)
        run = control.replay(runs.find(exec_id), from_, (args or {}) | flow_inputs, overrides or {}, process)
        return Execution(run.refresh())

    @users_frames
    def cancel(self, exec_id: str, *, detach: bool = False) -> Execution:
        """Stop the flow at its next checkpoint. Its `finally` blocks run."""
        process, run = self._worker(detach), runs.find(exec_id)
        control.cancel(run, process)
        return Execution(run.refresh())

    @users_frames
    def delete(self, exec_id: str, *, dry_run: bool = False, force: bool = False) -> Deletion:
        """Remove an execution that has ended, with its journal and artifacts.

        `force` is for one whose journal is damaged or is not on this machine, whatever its status.
        """
        return deletions.delete(exec_id, dry_run=dry_run, force=force)

    @users_frames
    def prune(
        self,
        *,
        older_than: Duration | str,
        flow: str | None = None,
        status: str | None = None,
        dry_run: bool = False,
    ) -> builtins.list[Deletion]:
        """Delete the executions that ended longer ago than this: a timedelta, seconds, or text like "30d"."""
        # An empty filter, as from a variable that is not set, must not stand for all.
        if flow == "":
            raise KitaruUsageError("The flow's name is empty. To prune all flows, leave it out.")
        return deletions.prune(older_than, flow, None if status is None else _status(status), dry_run=dry_run)

    def _worker(self, detach: bool) -> Process:
        stop_if_importing()
        return "detached" if detach else self._process


class Artifacts:
    @users_frames
    def list(self, exec_id: str, *, name: str | None = None) -> builtins.list[ArtifactRef]:
        """Newest first."""
        found = Execution(runs.find(exec_id)).artifacts
        return [artifact for artifact in found if name in (None, artifact.name)]

    @users_frames
    def get(self, exec_id: str, name: str) -> ArtifactRef:
        """The newest artifact of this name, or the one that the call of this name made."""
        return artifacts.named(self.list(exec_id), name)


class KitaruClient:
    """Inspects and steers the executions of the active ZenML project.

    A flow that must run again runs in this process if it was launched as this one is, and otherwise in
    a child process. With `dedicated=True` this process takes the flow's folder and `.env` itself.
    """

    def __init__(self, *, dedicated: bool = False) -> None:
        self.executions = Executions("dedicated" if dedicated else "shared")
        self.artifacts = Artifacts()
        self.memories = Memories()

    def status(self) -> Connection:
        return replace(connection.describe(), stack=current_stack().name)

    def init(self, folder: Path) -> bool:
        """Make a folder a project's root. Gives False if it is one already."""
        return connection.initialize(folder.resolve())


def _status(name: str) -> Status:
    try:
        return Status(name.lower())
    except ValueError:
        raise KitaruUsageError(f"There is no status {name!r}. The statuses: {', '.join(Status)}.") from None
