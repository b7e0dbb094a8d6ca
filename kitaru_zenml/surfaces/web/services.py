"""What routes work with."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, cast

from fastapi import Depends, Request

from kitaru_zenml.operations.client import KitaruClient
from kitaru_zenml.operations.links import Links
from kitaru_zenml.surfaces.web.guard import Credentials


@dataclass(frozen=True)
class Services:
    credentials: Credentials
    links: Links
    # Has the supervisor look now, as after an answer.
    nudge: Callable[[], None]
    # Whatever runs a flow must be given `detach=True`: the server imports none of the user's code.
    client: KitaruClient = field(default_factory=KitaruClient)


def _services(request: Request) -> Services:
    return cast(Services, request.app.state.services)


Using = Annotated[Services, Depends(_services)]
