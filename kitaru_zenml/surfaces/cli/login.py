"""`kitaru login` and `kitaru logout`."""

from __future__ import annotations

import os
import sys
from urllib.parse import urlsplit

import click

from kitaru_zenml.errors import KitaruUsageError
from kitaru_zenml.surfaces.cli import server
from kitaru_zenml.surfaces.cli.output import Result, renders


@click.command()
@click.argument("url", required=False)
@click.option(
    "--api-key", help="A service account's key, or - to read it from a pipe. Without it: a browser."
)
@click.option("--project", help="The project to work in.")
@click.option("--refresh", is_flag=True, help="Go through the browser although the last login still holds.")
@click.option("--ssl-ca-cert", type=click.Path(exists=True, dir_okay=False), help="Whom to trust for TLS.")
@click.option("--no-verify-ssl", is_flag=True, help="Do not check the server's certificate.")
@click.option("--port", type=server.PORT, help=f"The dashboard's port.  [default: {server.DEFAULT_PORT}]")
@renders
def login(
    url: str | None,
    port: int | None,
    api_key: str | None,
    project: str | None,
    refresh: bool,
    ssl_ca_cert: str | None,
    no_verify_ssl: bool,
) -> Result:
    """Start the dashboard and the supervisor. With a URL, connect to that ZenML server instead."""
    if url is None:
        if api_key or project or refresh or ssl_ca_cert or no_verify_ssl:
            raise KitaruUsageError("Those options go with the URL of a ZenML server: kitaru login URL.")
        return _open_dashboard(port)
    from kitaru_zenml.backend import login
    from kitaru_zenml.surfaces.cli import text

    key = sys.stdin.read().strip() if api_key == "-" else api_key
    if key == "":  # as from a variable that is not set, where a browser would be waited for in vain
        raise KitaruUsageError("The API key is empty.")
    account = login.login(url, key, project, not no_verify_ssl and (ssl_ca_cert or True), refresh)
    # A server that is running has the old store open.
    if stopped := server.stop():
        server.ensure_running(port or urlsplit(stopped.url).port)
    return Result(
        lambda: {"url": url, "account": account}, lambda: text.line(f"Logged in to {url} as {account}.")
    )


@click.command()
@renders
def logout() -> Result:
    """Stop the dashboard and the supervisor. Forget the ZenML server, and go back to the local database."""
    from kitaru_zenml.backend import login
    from kitaru_zenml.surfaces.cli import text

    stopped, url = server.stop(), login.logout()
    said = [stopped and f"Stopped the server at {stopped.url}.", url and f"Logged out of {url}."]
    return Result(
        lambda: {"url": url, "stopped_server": stopped and stopped.url},
        lambda: text.line("\n".join(line for line in said if isinstance(line, str)) or "Not logged in."),
    )


def _open_dashboard(port: int | None) -> Result:
    import webbrowser

    from kitaru_zenml.operations.links import Links
    from kitaru_zenml.runtime import local_server

    token = local_server.token()
    found, is_new = server.ensure_running(port)
    link = Links(token, found.url).sign_in()

    def show() -> None:
        click.echo(
            f"The dashboard and the supervisor {'are now' if is_new else 'were already'} at {found.url}."
        )
        click.echo(f"This link signs you in, for the next 15 minutes:\n  {link}")
        # Without a display, `webbrowser` may take the terminal over with a text browser.
        has_display = sys.platform != "linux" or os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"}
        if sys.stdout.isatty() and has_display:
            webbrowser.open(link)

    item = {"url": found.url, "sign_in_url": link, "pid": found.pid, "started": is_new, "token": token}
    return Result(lambda: item, show)
