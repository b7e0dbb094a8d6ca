"""Memory: its scopes, their keys, and each key's history."""

from __future__ import annotations

from fastapi import APIRouter, Request, Response

from kitaru_zenml.errors import KitaruNotFoundError
from kitaru_zenml.runtime.memories.memory_models import ScopeType
from kitaru_zenml.surfaces.web.rendering import render
from kitaru_zenml.surfaces.web.services import Using

# Scopes and keys may hold slashes and dots, so they travel in the query.
router = APIRouter(prefix="/memory")


@router.get("")
def list_scopes(request: Request, using: Using) -> Response:
    return render(request, "scopes.html", scopes=using.client.memories.scopes())


@router.get("/keys")
def list_keys(request: Request, using: Using, scope: str, scope_type: ScopeType = "namespace") -> Response:
    entries = using.client.memories.list(scope=scope, scope_type=scope_type)
    return render(request, "keys.html", scope=scope, scope_type=scope_type, entries=entries)


@router.get("/history")
def show_history(
    request: Request, using: Using, key: str, scope: str, scope_type: ScopeType = "namespace"
) -> Response:
    found = using.client.memories.history(key, scope=scope, scope_type=scope_type)
    if not found:
        raise KitaruNotFoundError(f"Scope {scope} has never had the key {key!r}.")
    return render(request, "history.html", key=key, scope=scope, scope_type=scope_type, entries=found)


@router.get("/value")
def show_value(
    request: Request, using: Using, key: str, version: int, scope: str, scope_type: ScopeType = "namespace"
) -> Response:
    found = using.client.memories.read(key, scope=scope, scope_type=scope_type, version=version)
    if found is None:
        raise KitaruNotFoundError(f"Key {key!r} has no value in version {version}.")
    return render(request, "value.html", value=found[1].view(), whole=None)
