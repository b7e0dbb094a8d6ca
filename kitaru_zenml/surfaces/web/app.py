"""Puts the routes behind the guard, and turns errors into responses."""

from __future__ import annotations

from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from starlette.exceptions import HTTPException

from kitaru_zenml.errors import KitaruError, KitaruNotFoundError, KitaruStateError, KitaruUsageError
from kitaru_zenml.operations.links import KitaruLinkError
from kitaru_zenml.surfaces import envelopes
from kitaru_zenml.surfaces.web import api, pages
from kitaru_zenml.surfaces.web.guard import Guard
from kitaru_zenml.surfaces.web.services import Services, Using

_STATUSES = {KitaruLinkError: 403, KitaruNotFoundError: 404, KitaruUsageError: 422, KitaruStateError: 409}
_SESSION_LIFE = 30 * 86400


def create(services: Services) -> FastAPI:
    # FastAPI's own pages for the description load their scripts from the internet.
    app = FastAPI(
        title="Kitaru",
        version=version("kitaru-zenml"),
        openapi_url="/api/openapi.json",
        docs_url=None,
        redoc_url=None,
    )
    app.state.services = services
    app.add_api_route("/sign-in/{link}", _sign_in, include_in_schema=False)
    app.include_router(api.router)
    app.include_router(api.by_link)
    app.include_router(pages.router, include_in_schema=False)
    for kind in (KitaruError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _on_error)
    app.add_middleware(Guard, services.credentials, services.links.base_url, _refuse)
    return app


def _sign_in(using: Using, link: str) -> Response:
    using.links.check_sign_in(link)
    response = RedirectResponse("/", 303)
    response.set_cookie(
        using.credentials.cookie_name,
        using.credentials.cookie,
        max_age=_SESSION_LIFE,
        httponly=True,
        secure=using.links.base_url.startswith("https:"),
        samesite="lax",
    )
    return response


def _on_error(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _refuse(request, error.status_code, error.detail)
    if isinstance(error, RequestValidationError):
        problems = (f"{'.'.join(map(str, one['loc']))}: {one['msg']}" for one in error.errors())
        return _refuse(request, 422, "; ".join(problems))
    status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 502)
    return _refuse(request, status, str(error), type(error).__name__)


def _refuse(request: Request, status: int, message: str, kind: str = "HTTPError") -> Response:
    path = request.scope["path"]
    if path.startswith("/approve/") and status not in (400, 403, 409, 413, 422):
        message = "This gate is not available."  # the holder of a link is told nothing of the rest
    if not (path.startswith("/api/") or (path.startswith("/approve/") and path.endswith("/answer"))):
        return pages.error(request, status, message)
    if status == 401:
        message = "Send the server's token as `Authorization: Bearer TOKEN`."
    return api.document(envelopes.error(kind, message), status)
