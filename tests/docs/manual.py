"""The pages, their fenced blocks, and the command line that they describe."""

import re
from pathlib import Path

import click
import pytest

from kitaru_zenml.surfaces.cli import main

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLES = sorted(ROOT.glob("examples/*/README.md"))
# The kinds of block that `test_pages.py` runs.
RUN = ("python", "console")

_BLOCK = re.compile(r"^```([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks(page):
    return _BLOCK.findall(page.read_text())


def prose(page):
    return _BLOCK.sub("", page.read_text())


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def commands(group=main, path=()):
    """Every command, by the words that name it."""
    found = {}
    for name, command in group.commands.items():
        is_group = isinstance(command, click.Group)
        found |= commands(command, (*path, name)) if is_group else {(*path, name): command}
    return found


def command_of(words):
    """The command that these words begin with, and the words after it."""
    for path, command in commands().items():
        if tuple(words[: len(path)]) == path:
            return command, words[len(path) :]
    raise AssertionError(f"there is no command `kitaru {' '.join(words)}`")
