"""The folder in which a journal lies."""

from __future__ import annotations

import os
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Protocol

_UNFINISHED = ".unfinished-"
_RETRY_DELAYS = (0.05, 0.25, 1.0)


class Files(Protocol):
    """A folder. Paths are relative and use "/"."""

    @property
    def uri(self) -> str:
        """Where the folder is."""

    def read(self, path: str) -> bytes:
        """Return a file's content, or raise `FileNotFoundError`."""

    def write(self, path: str, data: bytes) -> None:
        """Create or replace a file, atomically and durably, making its parents."""

    def exists(self, path: str) -> bool:
        """Tell whether a file or a folder is there."""

    def list(self, folder: str) -> list[str]:
        """Return the names in a folder: none if it is absent."""

    def remove(self, path: str) -> None:
        """Remove a file or a tree, if it is there."""

    def under(self, path: str) -> Files:
        """Return a folder inside this one, without creating it."""


class LocalFiles:
    """A folder on disk. What it creates is private to the user."""

    def __init__(self, path: str) -> None:
        # Absolute, since a flow may change the working folder.
        self._root = Path(path).absolute()
        self.uri = str(self._root)

    def read(self, path: str) -> bytes:
        return (self._root / path).read_bytes()

    def write(self, path: str, data: bytes) -> None:
        target = self._root / path
        make_folder(target.parent)
        descriptor, temporary = tempfile.mkstemp(prefix=_UNFINISHED, dir=target.parent)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(descriptor)
            Path(temporary).replace(target)
        except BaseException:
            Path(temporary).unlink(missing_ok=True)
            raise
        sync_folder(target.parent)

    def exists(self, path: str) -> bool:
        return (self._root / path).exists()

    def list(self, folder: str) -> list[str]:
        try:
            names = [entry.name for entry in (self._root / folder).iterdir()]
        except (FileNotFoundError, NotADirectoryError):
            return []
        return sorted(name for name in names if not name.startswith(_UNFINISHED))

    def remove(self, path: str) -> None:
        target = self._root / path
        with suppress(FileNotFoundError):
            if target.is_dir() and not target.is_symlink():
                shutil.rmtree(target)
            else:
                target.unlink()
            sync_folder(target.parent)

    def under(self, path: str) -> Files:
        return LocalFiles(str(self._root / path))


class MemoryFiles:
    """A folder that lasts as long as the process, for tests and in-memory runs."""

    def __init__(self) -> None:
        self.uri = "memory://journal"
        self._content: dict[str, bytes] = {}

    def read(self, path: str) -> bytes:
        try:
            return self._content[self._key(path)]
        except KeyError:
            raise FileNotFoundError(self._key(path)) from None

    def write(self, path: str, data: bytes) -> None:
        self._content[self._key(path)] = bytes(data)

    def exists(self, path: str) -> bool:
        return self._key(path) in self._content or bool(self.list(path))

    def list(self, folder: str) -> list[str]:
        prefix = f"{self._key(folder)}/"
        inside = (key.removeprefix(prefix) for key in self._content.copy() if key.startswith(prefix))
        return sorted({path.partition("/")[0] for path in inside})

    def remove(self, path: str) -> None:
        prefix = f"{self._key(path)}/"
        for key in self._content.copy():
            if f"{key}/".startswith(prefix):
                self._content.pop(key, None)

    def under(self, path: str) -> Files:
        folder = MemoryFiles()
        folder.uri, folder._content = self._key(path), self._content
        return folder

    def _key(self, path: str) -> str:
        return f"{self.uri}/{path}".rstrip("/")


def write_with_retries(files: Files, path: str, data: bytes) -> None:
    """Write to a store whose failures are often brief."""
    for delay in _RETRY_DELAYS:
        try:
            return files.write(path, data)
        except Exception:
            time.sleep(delay)
    return files.write(path, data)


def make_folder(folder: Path) -> None:
    """Create a folder and its parents so that they survive a power loss."""
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        sync_folder(folder.parent)


def sync_folder(folder: Path) -> None:
    """Make the names in a folder durable. Windows cannot open a folder to do so."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
