"""Keeps a virtual environment for each peer, and one with a wheel of this clone."""

import os
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kitaru-benchmarks"
OURS = "kitaru-zenml"


@cache
def python_of(name: str) -> Path:
    """The interpreter of an environment, once that is up to date and its bytecode compiled."""
    print(f"  preparing the environment {name}", file=sys.stderr)
    folder = CACHE / sys.implementation.cache_tag / name
    python = folder / "bin" / "python"
    if not python.exists():
        _uv("venv", "--python", sys.executable, folder)
    into = ("--python", python, "--compile-bytecode")
    if name != OURS:
        _uv("pip", "sync", *into, ROOT / "benchmarks" / "requirements" / f"{name}.txt")
        return python
    # From a copy, since setuptools would add what an earlier build left in the clone.
    with tempfile.TemporaryDirectory() as copy:
        for package in ("integrations", "kitaru", "kitaru_zenml"):
            shutil.copytree(ROOT / package, Path(copy, package))
        for file in ("LICENSE", "README.md", "pyproject.toml"):
            shutil.copy(ROOT / file, copy)
        _uv("pip", "install", *into, "--exact", "-c", ROOT / "constraints.txt", copy)
    return python


def _uv(*arguments: str | Path) -> None:
    uv = shutil.which("uv", path=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]))
    if uv is None:
        sys.exit("The benchmarks make their environments with uv. Run `pip install uv`.")
    if subprocess.run([uv, "--quiet", *arguments]).returncode:
        sys.exit(f"uv could not prepare an environment in {CACHE}.")
