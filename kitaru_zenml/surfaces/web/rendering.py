"""Fills the templates. Whatever comes from a user, a model or a tool stays text."""

from __future__ import annotations

import json
from datetime import UTC, datetime
from typing import Annotated, Any
from urllib.parse import parse_qsl, quote, urlencode

import jinja2
from fastapi import Depends, Request
from fastapi.responses import HTMLResponse

from kitaru_zenml.operations.models import Execution
from kitaru_zenml.runtime import notices
from kitaru_zenml.surfaces import comparisons
from kitaru_zenml.surfaces.web.forms import Form


def render(request: Request, template: str, status: int = 200, /, **context: Any) -> HTMLResponse:
    """A page for somebody who is signed in."""
    form_token = request.app.state.services.credentials.form_token
    return render_alone(request, template, status, form_token=form_token, path=request.url.path, **context)


def render_alone(request: Request, template: str, status: int = 200, /, **context: Any) -> HTMLResponse:
    """A page with neither the form token nor any navigation."""
    known = {"nonce": request.state.nonce, "form_token": None}
    return HTMLResponse(_templates.get_template(template).render(known | context), status)


async def _typed(request: Request) -> dict[str, str]:
    pairs = parse_qsl((await request.body()).decode(errors="replace"), keep_blank_values=True)
    return {name: value.replace("\r\n", "\n") for name, value in pairs}


Typed = Annotated[dict[str, str], Depends(_typed)]


def _printable(value: Any) -> Any:
    return notices.printable(value.replace("\r\n", "\n")) if type(value) is str else value


def _as_text(value: Any, indent: int | None = 2) -> str:
    return value if isinstance(value, str) else json.dumps(value, indent=indent, ensure_ascii=False)


def _in_utc(moment: datetime | float) -> datetime:
    return moment.astimezone(UTC) if isinstance(moment, datetime) else datetime.fromtimestamp(moment, UTC)


def _duration(seconds: float) -> str:
    if seconds < 2 * 3600:
        return notices.duration(max(seconds, 0))
    return f"{seconds / 3600:.0f} h" if seconds < 2 * 86400 else f"{seconds / 86400:.0f} days"


def _elapsed(execution: Execution) -> str:
    end = execution.ended_at or (datetime.now(UTC) if execution.status in ("running", "paused") else None)
    return _duration((end - execution.started_at).total_seconds()) if end and execution.started_at else ""


def _url(path: str, **query: Any) -> str:
    given = urlencode({name: value for name, value in query.items() if value})
    return f"{quote(path)}?{given}" if given else quote(path)


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__ or ""),
    autoescape=True,
    auto_reload=False,
    finalize=_printable,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals.update(url=_url, form_for=Form, example=notices.example, words=comparisons)
_templates.filters.update(
    as_text=_as_text,
    in_utc=_in_utc,
    duration=_duration,
    elapsed=_elapsed,
    tokens=notices.tokens,
    cost=notices.cost,
)
