"""Reads a document through the local server, which has ZenML open already, or else from the store."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlencode

from kitaru_zenml.errors import KitaruError
from kitaru_zenml.runtime import local_server
from kitaru_zenml.runtime.surroundings import Surroundings
from kitaru_zenml.surfaces import envelopes
from kitaru_zenml.surfaces.cli.output import client

if TYPE_CHECKING:
    from kitaru_zenml.operations.client import KitaruClient

_PATIENCE = 3.0


def read(direct: Callable[[KitaruClient], Any], *path: str, **query: str | int | None) -> Any:
    """What the API has at `path`, under /api/executions. `direct` makes the same from the store.

    An error is never taken from the server, so that each is worded in one place.
    """
    with suppress(OSError, ValueError, TypeError, HTTPException, KitaruError):
        if (target := _target(path, query)) and (envelope := _ask(target)):
            return envelope["item"] if "item" in envelope else envelope["items"]
    return envelopes.plain(direct(client()))


def _target(path: tuple[str, ...], query: dict[str, str | int | None]) -> str | None:
    # An id with a slash, or a name with a line break, would be routed as something else.
    if path and not (re.fullmatch(r"[0-9a-fA-F-]+", path[0]) and path[-1].isprintable()):
        return None
    given = {name: value for name, value in query.items() if value is not None}
    return "/".join(["/api/executions", *(quote(part, safe="") for part in path)]) + f"?{urlencode(given)}"


def _ask(target: str) -> Any:
    server = local_server.running()
    if not (server and server.loopback_port and server.surroundings == Surroundings.now().digest()):
        return None
    # Unlike urllib and httpx, this follows neither a proxy variable nor a redirect.
    with closing(HTTPConnection("127.0.0.1", server.loopback_port, timeout=_PATIENCE)) as connection:
        connection.connect()
        if local_server.running() != server:  # its port may be another program's by now
            return None
        connection.request("GET", target, headers={"Authorization": f"Bearer {local_server.token()}"})
        response = connection.getresponse()
        return json.load(response) if response.status == 200 else None
