"""`kitaru serve`, and the same server in the background."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from kitaru_zenml.errors import KitaruRuntimeError, KitaruUsageError
from kitaru_zenml.surfaces.cli.output import Result, renders

if TYPE_CHECKING:
    from kitaru_zenml.operations.links import Links
    from kitaru_zenml.runtime.local_server import LocalServer

DEFAULT_PORT = 8383
PORT = click.IntRange(0, 65535)
_START_PATIENCE = 180.0
_STOP_PATIENCE = 15.0


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="Any other needs KITARU_PUBLIC_URL.")
@click.option("--port", type=PORT, default=DEFAULT_PORT, show_default=True)
@click.option(
    "--max-running",
    type=click.IntRange(1),
    default=4,
    show_default=True,
    help="How many executions it wakes at once.",
)
@click.option("--leave-folder", is_flag=True, hidden=True)
@renders
def serve(host: str, port: int, max_running: int, leave_folder: bool) -> Result:
    """Run the dashboard, the HTTP API and the supervisor in the foreground."""
    if host != "127.0.0.1" and not os.environ.get("KITARU_PUBLIC_URL"):
        raise KitaruUsageError(
            "To listen on another address, set KITARU_PUBLIC_URL to the one that people use."
        )
    from kitaru_zenml.runtime.surroundings import Surroundings

    surroundings = Surroundings.now()
    from kitaru_zenml.surfaces.web import server

    def greet(links: Links) -> None:
        # Elsewhere the output is a log, which is no place for a link that signs in.
        how = (
            f"Sign in: {links.sign_in()}"
            if sys.stderr.isatty()
            else "`kitaru login` gives a link that signs in."
        )
        click.echo(f"Serving at {links.base_url}. {how}", err=True)

    if leave_folder:
        _leave_folder()
    server.serve(host, port, max_running, surroundings, greet)
    return Result(dict, lambda: None)


def _leave_folder() -> None:
    """A server in the background may outlive the folder that it was started in, which chose its project."""
    from kitaru_zenml.backend.connection import calling_zenml
    from kitaru_zenml.runtime import local_server

    with calling_zenml("find the project") as zen:
        os.environ["ZENML_ACTIVE_PROJECT_ID"] = str(zen.active_project.id)
    os.chdir(local_server.folder())


def ensure_running(port: int | None) -> tuple[LocalServer, bool]:
    """The server, and whether it had to be started."""
    from filelock import FileLock

    from kitaru_zenml.runtime import local_server

    folder = local_server.folder()
    with FileLock(folder / "start.lock"):
        if found := local_server.running():
            return found, False
        code = "from kitaru_zenml.surfaces.cli import main; main(prog_name='kitaru')"
        words = ["serve", "--leave-folder", "--port", str(DEFAULT_PORT if port is None else port)]
        with (folder / "server.log").open("wb") as log:
            child = subprocess.Popen(
                [sys.executable, "-P", "-c", code, *words],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        deadline = time.monotonic() + _START_PATIENCE
        while not (found := local_server.running()):
            if child.poll() is not None or time.monotonic() > deadline:
                child.kill()
                said = (folder / "server.log").read_text(errors="replace").strip().removeprefix("Error: ")
                raise KitaruRuntimeError(f"The server did not start. {said}")
            time.sleep(0.05)
        return found, True


def stop() -> LocalServer | None:
    """Gives the server that was stopped, if there was one."""
    from kitaru_zenml.runtime import local_server

    found = local_server.running()
    for how in (signal.SIGTERM, signal.SIGKILL):
        if found and local_server.running() == found:
            with suppress(ProcessLookupError):
                os.kill(found.pid, how)
            deadline = time.monotonic() + _STOP_PATIENCE
            while local_server.running() == found and time.monotonic() < deadline:
                time.sleep(0.05)
    return found
