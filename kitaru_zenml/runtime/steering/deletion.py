"""Decides whether an execution may be deleted, and keeps for others what they need of it."""

from __future__ import annotations

import functools
import re
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime

from kitaru_zenml.backend.executions import deletion
from kitaru_zenml.backend.executions.deletion import Remains
from kitaru_zenml.backend.executions.runs import Run, in_utc
from kitaru_zenml.backend.stores import storage
from kitaru_zenml.engine.history import History
from kitaru_zenml.engine.journal import LocalJournal
from kitaru_zenml.engine.status import ExecutionStatus as Status
from kitaru_zenml.errors import KitaruBackendError, KitaruJournalError, KitaruOwnershipError, KitaruStateError
from kitaru_zenml.runtime import notices
from kitaru_zenml.runtime.memories import memory

ENDED = (Status.COMPLETED, Status.FAILED, Status.CANCELLED)
# What a replay inherits does not say which kind of call made it, so any id in it counts.
_ARTIFACT_ID = re.compile(r'"([0-9a-f-]{36})"')


def withdraw(run: Run, *, dry_run: bool, force: bool = False, before: datetime | None = None) -> Remains:
    """Delete the run, which is the end of the execution. A `Sweeper` removes the rest."""
    with _claimed(run, dry_run=dry_run, force=force):
        ended_at = in_utc(run.model.end_time)
        if before and not (ended_at and ended_at < before):
            raise _refusal(run, "it has been retried in the meantime.")
        if dry_run:
            return deletion.describe(run)
        with suppress(KitaruJournalError):
            memory.settle(run)
        return deletion.delete_run(run)


class Sweeper:
    """Make one once the runs are gone: no replay of them can be made after that, so it sees them all."""

    def __init__(self) -> None:
        self._awaited: Callable[[str], set[str] | None] = functools.cache(_awaited_by_replays)

    def clear(self, remains: Remains) -> None:
        try:
            awaited = self._awaited(remains.flow_name) if remains.outputs else set()
            remains.clear(spared=remains.outputs if awaited is None else awaited)
        except KitaruBackendError as error:
            again = notices.command("executions", "delete", remains.exec_id)
            raise KitaruBackendError(
                f"{error}\nThe execution is gone. To remove the rest: {again}"
            ) from error


def _awaited_by_replays(flow: str) -> set[str] | None:
    """The ids that replays may yet take over from ordinary steps. ZenML learns of each only when they do.

    None if a replay's journal cannot tell.
    """
    found: set[str] = set()
    try:
        for replay in deletion.replays_that_may_go_on(flow):
            for record in History(replay.journal.read()).inherited.values():
                found.update(_ARTIFACT_ID.findall(record.payload().decode()))
    except KitaruJournalError:
        return None
    return found


@contextmanager
def _claimed(run: Run, *, dry_run: bool, force: bool) -> Iterator[None]:
    """Own an execution that has ended, or raise."""
    journal = run.journal
    with ExitStack() as held:
        try:
            # Before taking ownership, which would disturb a worker that is on its way.
            if journal.is_owned() or _has_live_job(run):
                raise _busy(run)
            if dry_run or run.published_status not in ENDED:
                History(journal.read())
                _require_ended(run)
            if not dry_run:
                held.enter_context(journal.own(unless_expected=True))
            _require_ended(run)
        except KitaruOwnershipError:
            raise _busy(run) from None
        except KitaruJournalError as error:  # then no worker here can own it either
            if not force:
                _require_lost(run, error)
        yield


def _require_ended(run: Run) -> None:
    if run.refresh().published_status not in ENDED:
        raise _unfinished(run, run.status())


def _require_lost(run: Run, error: KitaruJournalError) -> None:
    """Without a journal, only an execution that has ended, and that no other machine may have, can go."""
    forced = notices.command("executions", "delete", run.id, "--force")
    host = deletion.host_of(run)
    if isinstance(run.journal, LocalJournal) and not run.journal.exists() and host != socket.gethostname():
        raise _refusal(run, f"its journal is on {host}. Run the command there. If that is gone: {forced}")
    if run.refresh().published_status not in ENDED:
        raise _refusal(run, f"it has not ended. {error} If that cannot be restored: {forced}")


def _has_live_job(run: Run) -> bool:
    """The job of an isolated call outlives the worker that launched it."""
    calls = (f"{run.journal_id}/calls/{key}" for key in run.journal.files.list("calls"))
    return any(storage.journal(run.store, call, run.project).is_owned() for call in calls)


def _busy(run: Run) -> KitaruStateError:
    if run.published_status in ENDED:
        see = notices.command("executions", "get", run.id)
        return _refusal(run, f"another process is working on it. See {see}")
    return _unfinished(run, Status.RUNNING)


def _unfinished(run: Run, status: Status) -> KitaruStateError:
    return _refusal(
        run, f"it is {status}. Cancel it first: {notices.command('executions', 'cancel', run.id)}"
    )


def _refusal(run: Run, reason: str) -> KitaruStateError:
    return KitaruStateError(f"Cannot delete execution {run.id}: {reason}")
