"""The dashboard."""

from __future__ import annotations

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse

router = APIRouter()


def error(request: Request, status: int, message: str) -> Response:
    return PlainTextResponse(message, status)
