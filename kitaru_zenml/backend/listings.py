"""One page of executions or of open gates, in a fixed number of queries however many there are."""

from __future__ import annotations

import json
from datetime import UTC, datetime
from typing import Any, NamedTuple

from kitaru_zenml.backend.connection import calling_zenml
from kitaru_zenml.backend.runs import MARK, STATUSES, Run
from kitaru_zenml.backend.step_operator import operator_for
from kitaru_zenml.engine.gates import PendingWait
from kitaru_zenml.engine.status import ExecutionStatus as Status


class OpenGate(NamedTuple):
    exec_id: str
    flow_name: str
    condition: str
    gate: PendingWait
    opened_at: datetime


def runs(flow: str | None, status: Status | None, page: int, size: int) -> tuple[list[Run], int]:
    """The runs that may have this status, newest first, and the number of pages."""
    filters = {"pipeline_name": f"equals:{flow}"} if flow else {}
    if status:
        filters["status"] = _one_of(STATUSES[Status.RUNNING if status == Status.CRASHED else status])
    return _runs(page, size, **filters)


def open_gates(page: int, size: int) -> tuple[list[OpenGate], int]:
    """Newest first, and the number of pages. ZenML cannot filter by a run's status, so one may be short."""
    with calling_zenml("list open gates") as zen:
        found = zen.list_run_wait_conditions(
            status="pending", pipeline_run=f"contains:{MARK}", page=page, size=size, hydrate=True
        )
    # A run that has failed keeps its condition.
    asked = {one.run.id: one for one in found.items if not one.run.status.is_finished}
    owners = _runs(1, size, id=_one_of(asked))[0] if asked else []
    # Any operator describes any gate, and to find each run's own would take a query.
    operator = operator_for(owners[0]) if owners else None
    gates = []
    for run in owners:
        # The run's own copy lacks the metadata, which would take a query too.
        condition = run.model.get_resources().active_wait_condition = asked[run.model.id]
        if gate := operator and operator.describe(run):
            opened_at = condition.created.replace(tzinfo=UTC)
            gates.append(OpenGate(run.id, run.flow_name, condition.name, gate, opened_at))
    return sorted(gates, key=lambda one: one.opened_at, reverse=True), found.total_pages


def _runs(page: int, size: int, **filters: Any) -> tuple[list[Run], int]:
    with calling_zenml("list executions") as zen:
        found = zen.list_pipeline_runs(
            name=f"contains:{MARK}", sort_by="desc:created", page=page, size=size, hydrate=True, **filters
        )
    return [Run(model) for model in found.items if "kitaru" in model.config.extra], found.total_pages


def _one_of(values: Any) -> str:
    return f"oneof:{json.dumps([str(value) for value in values])}"
