"""Runs the dashboard, the API and the supervisor in this process."""

from __future__ import annotations

import os
import socket
from collections.abc import Callable

import uvicorn

from kitaru_zenml.backend import connection
from kitaru_zenml.errors import KitaruUsageError
from kitaru_zenml.operations.links import Links
from kitaru_zenml.operations.notifications import Notifier, take_audience_from_environment
from kitaru_zenml.operations.supervisor import Supervisor
from kitaru_zenml.runtime import local_server
from kitaru_zenml.runtime.surroundings import Surroundings
from kitaru_zenml.surfaces.web import app
from kitaru_zenml.surfaces.web.guard import Credentials
from kitaru_zenml.surfaces.web.services import Services


def serve(
    host: str, port: int, workers: int, surroundings: Surroundings, on_ready: Callable[[Links], None]
) -> None:
    """Returns when the server is told to stop. The workers that it has started go on."""
    token = local_server.token()
    os.environ.pop(local_server.TOKEN_VARIABLE, None)  # or every flow that is woken would inherit it
    audience = take_audience_from_environment()
    with local_server.being_the_server(), _listen(host, port) as listener:
        address, port = listener.getsockname()
        public = os.environ.get("KITARU_PUBLIC_URL", "").strip()
        links = Links(token, connection.server_url(public) if public else f"http://127.0.0.1:{port}")
        connection.describe()  # a store that cannot be opened stops the server here
        loopback_port = port if address in ("127.0.0.1", "0.0.0.0") else None
        this = local_server.LocalServer(os.getpid(), links.base_url, loopback_port, surroundings.digest())
        notifier = Notifier(links, audience)
        supervisor = Supervisor(workers, notifier.on_paused)
        site = app.create(Services(Credentials(token, port), links, supervisor.nudge))
        # With no access log, which would hold signed links.
        options = uvicorn.Config(
            site,
            lifespan="off",
            log_level="warning",
            access_log=False,
            ws="none",
            timeout_graceful_shutdown=3,
            loop="asyncio",
        )
        with local_server.announced(this), notifier.in_background(), supervisor.in_background():
            on_ready(links)
            # It closes what it is given, and the port must stay ours for as long as it is announced.
            uvicorn.Server(options).run([listener.dup()])


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port))
    except OSError as error:
        raise KitaruUsageError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Try another --port."
        ) from None
    # asyncio sets this only on sockets of its own. Without it a reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
