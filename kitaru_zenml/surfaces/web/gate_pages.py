"""The inbox, and the page on which the holder of a link answers one gate."""

from __future__ import annotations

from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from kitaru_zenml.errors import KitaruUsageError
from kitaru_zenml.operations import deliveries, listings
from kitaru_zenml.operations.deliveries import Asking
from kitaru_zenml.surfaces.web.forms import Form
from kitaru_zenml.surfaces.web.rendering import Typed, render, render_alone
from kitaru_zenml.surfaces.web.services import Services, Using

router = APIRouter()

_MAX_NAME = 200


@router.get("/inbox")
def inbox(
    request: Request, page: Annotated[int, Query(ge=1, le=10**9)] = 1, answered: UUID | None = None
) -> Response:
    return render(request, "inbox.html", page=listings.open_gates(page), answered=answered)


@router.post("/inbox/{exec_id}")
def answer(request: Request, using: Using, exec_id: str, typed: Typed) -> Response:
    asking = deliveries.asking(exec_id, condition=typed.get("condition", ""))
    if problem := _deliver(using, asking, typed, "dashboard"):
        return render(request, "answer.html", 422, asking=asking, typed=typed, problem=problem)
    if typed.get("back") == "inbox":
        return RedirectResponse(f"/inbox?answered={asking.exec_id}", 303)
    return RedirectResponse(f"/executions/{asking.exec_id}", 303)


@router.get("/approve/{link}")
def show_to_approver(request: Request, using: Using, link: str) -> Response:
    return render_alone(request, "approve.html", gate=_linked(using, link).gate, typed={}, problem=None)


@router.post("/approve/{link}")
def answer_as_approver(request: Request, using: Using, link: str, typed: Typed) -> Response:
    asking = _linked(using, link)
    if problem := _deliver(using, asking, typed, f"{typed.get('by', '')[:_MAX_NAME]} (link)".strip()):
        return render_alone(request, "approve.html", 422, gate=asking.gate, typed=typed, problem=problem)
    return render_alone(request, "approve.html", gate=None)


def _linked(using: Services, link: str) -> Asking:
    exec_id, condition = using.links.read_gate(link)
    return deliveries.asking(exec_id, condition=condition)


def _deliver(using: Services, asking: Asking, typed: dict[str, str], by: str) -> str | None:
    """Gives what is wrong with the answer, if anything."""
    try:
        # Like a link, a form is for one asking. One left open must not approve what a retry asks anew.
        value = Form(asking.gate.schema).answer(typed)
        deliveries.deliver_by_link(asking.exec_id, asking.condition, value, by=by)
    except KitaruUsageError as error:
        return str(error)
    using.nudge()
    return None
