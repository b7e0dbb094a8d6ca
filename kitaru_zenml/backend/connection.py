"""Opens ZenML: once a process, one process at a time, and quietly."""

from __future__ import annotations

import functools
import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import zenml
from filelock import FileLock
from zenml.client import Client
from zenml.config.global_config import GlobalConfiguration
from zenml.utils.io_utils import get_global_config_directory

from kitaru_zenml.backend import internals
from kitaru_zenml.errors import KitaruBackendError, KitaruError

_LOGGERS = [logging.getLogger(name) for name in ("zenml", "alembic")]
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
    try:
        with quiet():
            yield client()
    except KitaruError:
        raise
    except Exception as error:
        raise KitaruBackendError(f"ZenML could not {purpose}: {type(error).__name__}: {error}") from error


@functools.cache
def client() -> Client:
    internals.adapt()
    folder = Path(get_global_config_directory()).absolute()
    if "ZENML_CONFIG_PATH" in os.environ:
        os.environ["ZENML_CONFIG_PATH"] = str(folder)  # a resume changes the working folder
    folder.mkdir(parents=True, exist_ok=True)
    # Two processes that create or migrate the database together would damage it.
    with quiet(), FileLock(folder / "kitaru.lock"):
        configuration = folder / "config.yaml"
        if not configuration.exists():
            configuration.write_text("analytics_opt_in: false\n")
        opened = Client()
        _ = opened.zen_store
    return opened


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
    with calling_zenml(f"initialize {folder}"):
        if Client.is_repository_directory(folder):
            return False
        Client.initialize(folder)
        return True
