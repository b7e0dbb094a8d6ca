"""Opens ZenML: once a process, one process at a time, and quietly."""

from __future__ import annotations

import functools
import logging
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import requests
import zenml
from filelock import FileLock
from zenml.client import Client
from zenml.config.global_config import GlobalConfiguration
from zenml.constants import API, ENV_ZENML_DISABLE_CREDENTIALS_DISK_CACHING, VERSION_1
from zenml.enums import StoreType
from zenml.exceptions import IllegalOperationError
from zenml.utils.io_utils import get_global_config_directory

from kitaru_zenml.backend import database, internals
from kitaru_zenml.backend.plugin import flavor, installation
from kitaru_zenml.engine import collector, failures, offline, scopes
from kitaru_zenml.errors import KitaruBackendError, KitaruError, KitaruNotFoundError, KitaruUsageError

SERVER_URL = "KITARU_SERVER_URL"

_NO_ANSWER = (requests.ConnectionError, requests.Timeout, requests.exceptions.RetryError)
_LOGGERS = [logging.getLogger(name) for name in ("zenml", "alembic", "sagemaker", "sagemaker.config")]
_lock = threading.Lock()
_quiet_depth = 0
_levels: list[int] = []


@contextmanager
def quiet() -> Iterator[None]:
    """Hold back ZenML's own messages, unless the user has chosen how many they want."""
    global _quiet_depth
    with _lock:
        _quiet_depth += 1
        if _quiet_depth == 1:
            _levels[:] = [logger.level for logger in _LOGGERS]
            if "ZENML_LOGGING_VERBOSITY" not in os.environ:
                for logger in _LOGGERS:
                    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        with _lock:
            _quiet_depth -= 1
            if _quiet_depth == 0:
                for logger, level in zip(_LOGGERS, _levels, strict=True):
                    logger.setLevel(level)


@contextmanager
def calling_zenml(purpose: str) -> Iterator[Client]:
    """Give ZenML's client, and say what was being done if it fails."""
    offline.forbid(f"To {purpose}")
    try:
        # In a flow an error would be recorded as a call's failure, so there it is better to wait.
        with quiet(), internals.in_a_hurry(scopes.active.get() is None):
            yield client()
    except KitaruError:
        raise
    except Exception as error:
        reason = _silence(error) or f"{type(error).__name__}: {error}"
        raise KitaruBackendError(f"ZenML could not {purpose}: {reason}") from error


def is_unreachable(error: BaseException) -> bool:
    return _silence(error) is not None


def _silence(error: BaseException) -> str | None:
    """Say so if the error comes of a request that ZenML's server did not answer."""
    for link in failures.chain(error):
        if isinstance(link, _NO_ANSWER) and link.request:
            server, is_zenmls, _ = str(link.request.url).partition(f"{API}{VERSION_1}/")
            if is_zenmls:
                *_, root = failures.chain(link)
                return f"its server at {server} cannot be reached: {root}"
    return None


@functools.cache
def client() -> Client:
    with quiet(), configuration_lock(), collector.paused():
        url = _follow_environment()
        if database.is_current():
            internals.open_without_migrating()
        with database.created_atomically():
            opened = Client()
            _ = opened.zen_store
        database.add_indexes(opened.zen_store.url)
    internals.unlimit_connections(opened.zen_store)
    if url and opened.zen_store.type != StoreType.REST:
        raise KitaruUsageError(f"This process opened ZenML before Kitaru could read {SERVER_URL}.")
    if project := os.environ.get("KITARU_PROJECT"):
        try:
            os.environ["ZENML_ACTIVE_PROJECT_ID"] = str(opened.zen_store.get_project(project).id)
        except KeyError:
            raise KitaruNotFoundError(
                f"KITARU_PROJECT is {project!r}, but there is no such project."
            ) from None
    return opened


@contextmanager
def configuration_lock() -> Iterator[Path]:
    """Two processes that create or migrate the database together would damage it. Gives ZenML's folder."""
    if message := installation.clash():
        raise KitaruUsageError(message)
    internals.adapt()
    folder = Path(get_global_config_directory()).absolute()
    if "ZENML_CONFIG_PATH" in os.environ:
        os.environ["ZENML_CONFIG_PATH"] = str(folder)  # a resume changes the working folder
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "kitaru.lock"):
        configuration = folder / "config.yaml"
        if not configuration.exists():
            configuration.write_text("analytics_opt_in: false\n")
        yield folder


def server_url(text: str) -> str:
    url = text.strip().rstrip("/")
    if not re.fullmatch(r"https?://[^/@\s]+(/\S*)?", url):
        raise KitaruUsageError("A server's URL looks like https://zenml.example.com, and holds no password.")
    return url


def _follow_environment() -> str | None:
    """Say in ZenML's variables, which child processes inherit, what ours say. Gives the server's URL."""
    url, token = (os.environ.get(name, "").strip() for name in (SERVER_URL, "KITARU_AUTH_TOKEN"))
    if not url:
        if token:
            raise KitaruUsageError(f"KITARU_AUTH_TOKEN is set, but {SERVER_URL} is not.")
        return None
    url = server_url(url)
    # Another server's credentials must not be sent to this one.
    if token or os.environ.get("ZENML_STORE_URL", "").rstrip("/") != url:
        for name in ("TYPE", "API_KEY", "API_TOKEN", "USERNAME", "PASSWORD"):
            os.environ.pop(f"ZENML_STORE_{name}", None)
    os.environ["ZENML_STORE_URL"] = url
    if token:
        os.environ["ZENML_STORE_API_KEY" if token.startswith("ZEN") else "ZENML_STORE_API_TOKEN"] = token
        os.environ[ENV_ZENML_DISABLE_CREDENTIALS_DISK_CACHING] = "true"
    internals.keep_saved_configuration()
    return url


@dataclass(frozen=True)
class Connection:
    """What Kitaru is connected to."""

    zenml_version: str
    store: str
    config_path: str
    project: str
    stack: str
    project_root: str | None


def describe() -> Connection:
    with calling_zenml("describe its configuration") as zen:
        url = zen.zen_store.url
        return Connection(
            zenml_version=zenml.__version__,
            # A database URL may hold a password.
            store=url.partition("://")[0] + "://" + url.rpartition("@")[2] if "@" in url else url,
            config_path=GlobalConfiguration().config_directory,
            project=zen.active_project.name,
            stack=zen.active_stack_model.name,
            project_root=str(zen.root) if zen.root else None,
        )


def initialize(folder: Path) -> bool:
    """Make a folder a ZenML project's root. Gives False if it is one already."""
    with calling_zenml(f"initialize {folder}") as zen:
        with suppress(IllegalOperationError):  # an account that may only read can do without
            flavor.register(zen.zen_store)
        if Client.is_repository_directory(folder):
            return False
        stack, project = zen.active_stack_model, zen.active_project
        Client.initialize(folder)
        # A project has a choice of its own, which would start as the default. And this process would go on
        # saving its choices where no later one in the project looks.
        zen.activate_root(folder)
        zen.set_active_project(project.id)
        zen.activate_stack(stack.id)
        zen.activate_root()
        return True
