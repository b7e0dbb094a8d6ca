"""One page of open gates, at a cost that does not grow with how many there are."""

from __future__ import annotations

import itertools
import math
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from zenml.models import RunWaitConditionResponse

from kitaru_zenml.backend.connection import calling_zenml
from kitaru_zenml.backend.executions import runs
from kitaru_zenml.backend.executions.runs import MARK, Run
from kitaru_zenml.backend.plugin.step_operator import operator_for
from kitaru_zenml.engine.gates import PendingWait
from kitaru_zenml.engine.history import Entry, History
from kitaru_zenml.errors import KitaruError

_BATCH = 200


class OpenGate(NamedTuple):
    exec_id: str
    flow_name: str
    condition: str
    gate: PendingWait
    opened_at: datetime
    # Why the flow's own validation refused the last answer.
    rejection: str | None


def open_gates(page: int, size: int) -> tuple[list[OpenGate], int, int]:
    """Newest first, with the number of the page, which is the last if there are fewer, and of pages."""
    found, total = _conditions(page * size + 1)
    pages = max(1, math.ceil(total / size))
    page = min(page, pages)
    asked = {one.run.id: one for one in found[(page - 1) * size : page * size]}
    owners = runs.page(1, size, id=runs.one_of(asked))[0] if asked else []
    gates = [gate for run in owners if (gate := _open_gate(run, asked[run.model.id]))]
    return sorted(gates, key=lambda one: one.opened_at, reverse=True), page, pages


def _conditions(wanted: int) -> tuple[list[RunWaitConditionResponse], int]:
    """At least this many of the newest that can be answered, if they exist, and how many there may be."""
    found: list[RunWaitConditionResponse] = []
    size = min(wanted, _BATCH)
    for page in itertools.count(1):
        with calling_zenml("list open gates") as zen:
            batch = zen.list_run_wait_conditions(
                status="pending", pipeline_run=f"contains:{MARK}", page=page, size=size
            )
        # A run that has failed keeps its condition, and ZenML cannot filter by a run's status.
        found += [one for one in batch.items if not one.run.status.is_finished]
        if len(found) >= wanted or page >= batch.total_pages:
            break
    return found, len(found) + max(0, batch.total - page * size)


def _open_gate(run: Run, condition: RunWaitConditionResponse) -> OpenGate | None:
    run.model.get_resources().active_wait_condition = condition
    # ZenML's copy of a gate lacks what its metadata cannot hold, and an approver must see all of it.
    entry = _entry(run, condition.name)
    gate = PendingWait.of(entry) if entry else operator_for(run).describe(run)
    rejection = entry.attempts[-1].fields.get("reason") if entry and entry.attempts else None
    opened_at = condition.created.replace(tzinfo=UTC)
    return OpenGate(run.id, run.flow_name, condition.name, gate, opened_at, rejection) if gate else None


def _entry(run: Run, condition: str) -> Entry | None:
    # One journal that cannot be read must not hide every other gate.
    with suppress(KitaruError):
        for entry in History(run.journal.read()).calls.values() if run.journal.exists() else ():
            if entry.asked and entry.asked.fields["condition"] == condition:
                return entry
    return None
