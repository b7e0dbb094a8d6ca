"""The dashboard."""

from __future__ import annotations

from fastapi import APIRouter, Request, Response

from kitaru_zenml.surfaces.web import execution_pages, gate_pages, memory_pages
from kitaru_zenml.surfaces.web.rendering import render_alone

router = APIRouter()
router.include_router(execution_pages.router)
router.include_router(gate_pages.router)
router.include_router(memory_pages.router)


def error(request: Request, status: int, message: str) -> Response:
    """Anybody may be reading this, so it holds nothing but the message."""
    is_approver = request.scope["path"].startswith("/approve/")
    return render_alone(request, "error.html", status, code=status, message=message, is_approver=is_approver)
