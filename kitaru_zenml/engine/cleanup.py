"""Tells a clean-up call from any other, so that a cancel stops the work and not the tidying."""

from __future__ import annotations

import ast
import asyncio
import functools
import linecache
import sys
from types import FrameType

from kitaru_zenml.engine.failures import MACHINERY, chain, package_of
from kitaru_zenml.engine.signals import Cancelled

_FLOW_RUNNER = "kitaru_zenml.engine.flows"


def cleaning_up() -> bool:
    """Whether the caller is handling a cancel, or is in a `finally` block or a context manager's exit.

    The second case matters when the cancel arrives during the last call of a `try` block. The next call
    is then the clean-up itself, reached with no exception in flight, and only the source shows that.
    """
    if any(isinstance(link, Cancelled | asyncio.CancelledError) for link in chain(sys.exception())):
        return True
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_globals.get("__name__") != _FLOW_RUNNER:
        # A framework does ordinary work in its own exits. An ExitStack's exit runs the user's clean-up.
        is_users = package_of(frame) == "contextlib" or package_of(frame) not in MACHINERY
        if is_users and _is_leaving(frame):
            return True
        frame = frame.f_back
    return False


def _is_leaving(frame: FrameType) -> bool:
    code = frame.f_code
    if code.co_name in ("__exit__", "__aexit__"):
        return True
    source = "".join(linecache.getlines(code.co_filename, frame.f_globals))
    return any(
        code.co_firstlineno < first <= frame.f_lineno <= last for first, last in _finally_blocks(source)
    )


@functools.lru_cache(maxsize=64)
def _finally_blocks(source: str) -> list[tuple[int, int]]:
    try:
        tree = ast.parse(source)
    except SyntaxError:  # a notebook cell with magics
        return []
    blocks = (node.finalbody for node in ast.walk(tree) if isinstance(node, ast.Try | ast.TryStar))
    return [(block[0].lineno, block[-1].end_lineno or 0) for block in blocks if block]
