"""Deleting one execution, or all that ended long enough ago."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from kitaru_zenml.authoring.options import Duration, seconds
from kitaru_zenml.backend.executions import runs
from kitaru_zenml.backend.executions.deletion import Remains, cut_short, ended_before
from kitaru_zenml.engine.status import ExecutionStatus as Status
from kitaru_zenml.errors import KitaruError, KitaruNotFoundError, KitaruUsageError
from kitaru_zenml.runtime.steering.deletion import ENDED, Sweeper, withdraw

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
# No "M", which many mean for months.
_AGE = re.compile(r"([0-9]{1,12}(?:\.[0-9]+)?) ?([smhdwSHDW])")


@dataclass(frozen=True)
class Deletion:
    """An execution as it was when it was chosen for deletion."""

    exec_id: str
    flow_name: str
    status: Status
    ended_at: datetime | None
    # False in a dry run, and if there is an error.
    deleted: bool
    # Why a prune left it, or some of it.
    error: str | None = None


def delete(exec_id: str, *, dry_run: bool, force: bool) -> Deletion:
    try:
        run = runs.find(exec_id)
    except KitaruNotFoundError:
        prefix = str(exec_id).strip().lower()
        left = cut_short(prefix) if re.fullmatch(r"[0-9a-f-]+", prefix) else []
        if len(left) != 1:
            raise
        [remains] = left
    else:
        remains = withdraw(run, dry_run=dry_run, force=force)
    if not dry_run:
        Sweeper().clear(remains)
    return _report(remains, deleted=not dry_run)


def prune(
    older_than: Duration | str, flow: str | None, status: Status | None, *, dry_run: bool
) -> list[Deletion]:
    if status and status not in ENDED:
        raise KitaruUsageError(f"A {status} execution is never pruned. The statuses: {', '.join(ENDED)}.")
    before = datetime.now(UTC) - _age(older_than)
    withdrawn, reports = cut_short(), []
    for run in ended_before(before, flow, [status] if status else ENDED):
        found, ended_at = run.published_status, runs.in_utc(run.model.end_time)
        if ended_at and ended_at < before:
            try:
                withdrawn.append(withdraw(run, dry_run=dry_run, before=before))
            except KitaruError as error:
                reports.append(Deletion(run.id, run.flow_name, found, ended_at, False, str(error)))
    sweeper = Sweeper()
    for remains in withdrawn:
        try:
            if not dry_run:
                sweeper.clear(remains)
            reports.append(_report(remains, deleted=not dry_run))
        except KitaruError as error:
            reports.append(_report(remains, deleted=False, error=str(error)))
    return sorted(reports, key=lambda one: one.ended_at or before, reverse=True)


def _report(remains: Remains, *, deleted: bool, error: str | None = None) -> Deletion:
    ended_at = datetime.fromisoformat(remains.ended_at) if remains.ended_at else None
    return Deletion(remains.exec_id, remains.flow_name, Status(remains.status), ended_at, deleted, error)


def _age(given: Duration | str) -> timedelta:
    if isinstance(given, str):
        if not (match := _AGE.fullmatch(given.strip())):
            raise KitaruUsageError(
                f"An age is a number and a unit, such as 30d, not {given!r}. "
                "The units: s, m (minutes), h, d, w."
            )
        given = float(match[1]) * _UNITS[match[2].lower()]
    return timedelta(seconds=seconds(given, "The age"))
