"""Which of a project's files may leave this machine, in an upload or a build context."""

from __future__ import annotations

import functools
import os
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

from zenml.utils.io_utils import get_global_config_directory

from kitaru_zenml.errors import KitaruUsageError

_NEVER = {".env", ".git", ".zen", "__pycache__"}
_OF_ENVIRONMENT = {"bin", "include", "lib", "lib64", "share", "Include", "Lib", "Scripts", "pyvenv.cfg"}
_ONLY_OF_CONFIGURATION = {"credentials.yaml", "database_backup", "kitaru.lock", "local_stores"}


def for_upload(root: str) -> dict[str, str]:
    """The files that git does not ignore, by their names in the archive."""
    folder, allowed = Path(root), _allowed(Path(root))
    try:
        names = _git(folder, "--cached", "--recurse-submodules") + _git(folder, "--others")
    except (OSError, subprocess.CalledProcessError):
        names = [""]
    files = {name: str(folder / name) for top in names for name in _walk(folder, top, allowed)}
    if not files:
        raise KitaruUsageError(f"A job gets an upload of {root}, but git ignores every file there.")
    return dict(sorted(files.items()))


def for_context(root: str, files: dict[str, str]) -> dict[str, str]:
    allowed = _allowed(Path(root))
    return {name: path for name, path in files.items() if allowed(Path(name))}


def _git(folder: Path, *which: str) -> list[str]:
    command = ["git", "ls-files", "-z", "--exclude-standard", *which]
    listed = subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout
    return os.fsdecode(listed).split("\0")[:-1]


def _walk(root: Path, name: str, allowed: Callable[[Path], bool]) -> Iterator[str]:
    path = root / name
    if not allowed(Path(name)):
        return
    if path.is_file() or (name and path.is_symlink()):
        yield name
    elif path.is_dir():
        for child in path.iterdir():
            yield from _walk(root, child.relative_to(root).as_posix(), allowed)


def _allowed(root: Path) -> Callable[[Path], bool]:
    # The project's own folder can be an environment or a configuration folder too.
    at_top = _OF_ENVIRONMENT if _is_environment(root) else set()
    if _is_configuration(root):
        at_top = at_top | _ONLY_OF_CONFIGURATION | {"config.yaml"}

    @functools.cache
    def allowed(name: Path) -> bool:
        if not name.parts:
            return True
        if not allowed(name.parent) or str(name) in at_top:
            return False
        if name.name in _NEVER or name.name.startswith(".env."):
            return False
        path = root / name
        return not (path.is_dir() and (_is_environment(path) or _is_configuration(path)))

    return allowed


def _is_environment(folder: Path) -> bool:
    return (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()


def _is_configuration(folder: Path) -> bool:
    if not (folder / "config.yaml").exists():
        return False
    in_use = folder.resolve() == Path(get_global_config_directory()).resolve()
    return in_use or any((folder / name).exists() for name in ("kitaru.lock", "local_stores"))
