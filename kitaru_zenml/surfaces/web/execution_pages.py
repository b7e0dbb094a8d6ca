"""The list of executions, one execution, and the parts of its page that load on demand."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from kitaru_zenml.engine.status import ExecutionStatus as Status
from kitaru_zenml.operations import listings
from kitaru_zenml.operations.timelines import Timeline
from kitaru_zenml.surfaces.web.axis import Axis
from kitaru_zenml.surfaces.web.rendering import Typed, render
from kitaru_zenml.surfaces.web.services import Using

router = APIRouter()


@router.get("/")
def list_executions(
    request: Request,
    flow: str = "",
    status: Status | Literal[""] = "",
    page: Annotated[int, Query(ge=1, le=10**9)] = 1,
) -> Response:
    found = listings.executions(flow.strip() or None, status or None, page)
    return render(request, "executions.html", page=found, flow=flow, status=status, statuses=list(Status))


@router.get("/diff")
def show_diff(
    request: Request,
    using: Using,
    of: Annotated[list[str] | None, Query()] = None,
    newest_first: bool = False,
    page: Annotated[int, Query(ge=1, le=10**9)] = 1,
) -> Response:
    """Without two executions, it asks for them."""
    chosen = [one.strip() for one in of or () if one.strip()][:: -1 if newest_first else 1]
    diff = using.client.executions.diff(*chosen) if len(chosen) == 2 else None
    return render(request, "diff.html", chosen=chosen, diff=diff, page=page)


@router.get("/executions/{exec_id}")
def show_execution(request: Request, exec_id: str) -> Response:
    return render(request, "execution.html", **_overview(exec_id))


@router.get("/executions/{exec_id}/overview")
def show_overview(request: Request, exec_id: str) -> Response:
    return render(request, "overview.html", **_overview(exec_id))


@router.get("/executions/{exec_id}/calls/{seq}")
def show_call(request: Request, exec_id: str, seq: int) -> Response:
    execution = Timeline(exec_id)
    call = execution.call(seq)
    return render(request, "call.html", execution=execution, call=call, turns=call.conversation)


@router.get("/executions/{exec_id}/calls/{seq}/output")
def show_output(request: Request, exec_id: str, seq: int) -> Response:
    execution = Timeline(exec_id)
    call = execution.call(seq)
    whole = f"/api/executions/{execution.exec_id}/artifacts/{call.row.name}"
    return render(request, "value.html", value=call.output, whole=whole)


@router.get("/executions/{exec_id}/result")
def show_result(request: Request, using: Using, exec_id: str) -> Response:
    execution = using.client.executions.get(exec_id)
    whole = f"/api/executions/{execution.exec_id}"
    return render(request, "value.html", value=execution.result_view, whole=whole)


@router.get("/executions/{exec_id}/logs")
def show_logs(request: Request, exec_id: str) -> Response:
    execution = Timeline(exec_id)
    return render(request, "logs.html", execution=execution, lines=execution.logs())


@router.post("/executions/{exec_id}/replay")
def replay(using: Using, exec_id: str, typed: Typed) -> Response:
    made = using.client.executions.replay(exec_id, from_=typed.get("from", ""), detach=True)
    return RedirectResponse(f"/executions/{made.exec_id}", 303)


@router.post("/executions/{exec_id}/{action}")
def steer(using: Using, exec_id: str, action: Literal["resume", "retry", "cancel"]) -> Response:
    steered = getattr(using.client.executions, action)(exec_id, detach=True)
    return RedirectResponse(f"/executions/{steered.exec_id}", 303)


def _overview(exec_id: str) -> dict[str, Any]:
    execution = Timeline(exec_id)
    return {"execution": execution, "axis": Axis(execution.rows)}
