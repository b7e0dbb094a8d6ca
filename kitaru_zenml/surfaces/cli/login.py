"""`kitaru login` and `kitaru logout`."""

from __future__ import annotations

import sys

import click

from kitaru_zenml.errors import KitaruUsageError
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
@renders
def login(
    url: str | None,
    api_key: str | None,
    project: str | None,
    refresh: bool,
    ssl_ca_cert: str | None,
    no_verify_ssl: bool,
) -> Result:
    """Connect to a ZenML server."""
    if url is None:
        raise KitaruUsageError("Give the URL of a ZenML server: kitaru login URL. Local flows need no login.")
    from kitaru_zenml.backend import login
    from kitaru_zenml.surfaces.cli import text

    key = sys.stdin.read().strip() if api_key == "-" else api_key
    if key == "":  # as from a variable that is not set, where a browser would be waited for in vain
        raise KitaruUsageError("The API key is empty.")
    account = login.login(url, key, project, not no_verify_ssl and (ssl_ca_cert or True), refresh)
    return Result(
        lambda: {"url": url, "account": account}, lambda: text.line(f"Logged in to {url} as {account}.")
    )


@click.command()
@renders
def logout() -> Result:
    """Forget the server's credentials, and go back to the local database."""
    from kitaru_zenml.backend import login
    from kitaru_zenml.surfaces.cli import text

    url = login.logout()
    return Result(
        lambda: {"url": url}, lambda: text.line(f"Logged out of {url}." if url else "Not logged in.")
    )
