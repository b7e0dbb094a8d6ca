"""Finds the server that `kitaru login` starts for a ZenML configuration. It does not import ZenML."""

from __future__ import annotations

import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from kitaru_zenml.engine.journal import LocalFiles
from kitaru_zenml.errors import KitaruStateError, KitaruUsageError
from kitaru_zenml.runtime.surroundings import configuration_folder

TOKEN_VARIABLE = "KITARU_DASHBOARD_TOKEN"
_SHORTEST_TOKEN = 32


@dataclass(frozen=True)
class LocalServer:
    pid: int
    url: str
    # None if it does not listen on 127.0.0.1.
    loopback_port: int | None = None
    # The digest of those in which it opened its store.
    surroundings: str | None = None


def folder() -> Path:
    """Beside ZenML's configuration, and private to the user."""
    path = configuration_folder() / "kitaru"
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def token() -> str:
    """It outlives the server, so that links to gates do too."""
    if given := os.environ.get(TOKEN_VARIABLE, "").strip():
        if len(given) < _SHORTEST_TOKEN:
            raise KitaruUsageError(f"{TOKEN_VARIABLE} must have at least {_SHORTEST_TOKEN} characters.")
        return given
    files = LocalFiles(str(folder()))
    with FileLock(folder() / "token.lock"):
        if not files.exists("token"):
            files.write("token", secrets.token_urlsafe(32).encode())
        return files.read("token").decode().strip()


def running() -> LocalServer | None:
    """The lock says whether it lives. Its note may be left over from a server that was killed."""
    try:
        with FileLock(folder() / "server.lock", timeout=0):
            (folder() / "server.json").unlink(missing_ok=True)
            return None
    except Timeout:
        pass
    try:
        return LocalServer(**json.loads((folder() / "server.json").read_text()))
    except FileNotFoundError:  # it is still starting
        return None


@contextmanager
def being_the_server() -> Iterator[None]:
    lock = FileLock(folder() / "server.lock")
    try:
        lock.acquire(timeout=1)  # `running` takes it for a moment
    except Timeout:
        raise KitaruStateError("A server is running already. `kitaru logout` stops it.") from None
    try:
        (folder() / "server.json").unlink(missing_ok=True)
        yield
    finally:
        lock.release()


@contextmanager
def announced(server: LocalServer) -> Iterator[None]:
    LocalFiles(str(folder())).write("server.json", json.dumps(asdict(server)).encode())
    try:
        yield
    finally:
        (folder() / "server.json").unlink(missing_ok=True)
