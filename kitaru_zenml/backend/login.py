"""Connects ZenML's saved configuration to a server, and disconnects it.

Neither opens the present store, which may be a server that is gone.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import requests
from zenml.client import Client
from zenml.config.global_config import GlobalConfiguration
from zenml.enums import StoreType
from zenml.login.credentials_store import get_credentials_store
from zenml.zen_stores.rest_zen_store import RestZenStore, RestZenStoreConfiguration

from kitaru_zenml.backend import connection
from kitaru_zenml.errors import KitaruBackendError, KitaruError, KitaruUsageError

_PATIENCE = 15


def login(url: str, api_key: str | None, project: str | None, verify_ssl: bool | str, refresh: bool) -> str:
    """Gives the name of the account. Without a key, and unless it is still logged in, it opens a browser."""
    url = connection.server_url(url)
    with _all_or_nothing(f"log in to {url}"):
        # ZenML's own client would try again for minutes.
        requests.get(f"{url}/api/v1/info", verify=verify_ssl, timeout=_PATIENCE).raise_for_status()
        config = RestZenStoreConfiguration.model_validate(
            {"url": url, "verify_ssl": verify_ssl, "api_key": api_key}
        )
        if not api_key and (refresh or not get_credentials_store().has_valid_credentials(url)):
            _through_browser(url, verify_ssl)
        server = RestZenStore.create_store(config, skip_default_registrations=True)
        account = server.get_user().name
        chosen = server.get_project(project) if project else None
        with connection.configuration_lock():
            GlobalConfiguration().set_store(config)
            if chosen:
                Client().set_active_project(chosen.id)
    return account


def logout() -> str | None:
    """Go back to the local database, and forget the server's credentials. Gives its URL, if there was one."""
    with _all_or_nothing("log out"), connection.configuration_lock():
        saved = GlobalConfiguration().store
        if saved is None or saved.type != StoreType.REST:
            return None
        GlobalConfiguration().set_default_store()
        get_credentials_store().clear_credentials(saved.url)
        return saved.url


def _through_browser(url: str, verify_ssl: bool | str) -> None:
    import zenml.cli  # noqa: F401  # first, since the two import each other
    from zenml.login.web_login import web_login

    web_login(url=url, verify_ssl=verify_ssl)


@contextmanager
def _all_or_nothing(purpose: str) -> Iterator[None]:
    """ZenML saves credentials before it has tried them."""
    for variable in (connection.SERVER_URL, "ZENML_STORE_URL"):
        if os.environ.get(variable):
            raise KitaruUsageError(f"{variable} chooses the server. To {purpose}, unset it.")
    with connection.configuration_lock() as folder:
        credentials = folder / "credentials.yaml"
        before = {file: _content(file) for file in (folder / "config.yaml", credentials)}
        credentials.touch(0o600)
    try:
        with connection.quiet():
            yield
    except BaseException as error:
        for file, content in before.items():
            if content is None:
                file.unlink(missing_ok=True)
            elif content != _content(file):
                file.write_bytes(content)
        if isinstance(error, KitaruError) or not isinstance(error, Exception):
            raise
        raise KitaruBackendError(f"Could not {purpose}, and nothing has changed. {error}") from error


def _content(file: Path) -> bytes | None:
    return file.read_bytes() if file.exists() else None
