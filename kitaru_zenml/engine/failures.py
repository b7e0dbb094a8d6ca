"""What is kept of an exception beside the exception itself: its text, and the calls that caused it."""

from __future__ import annotations

import traceback
from collections.abc import Iterator
from types import TracebackType
from typing import Any

_MACHINERY = ("kitaru_zenml", "zenml", "asyncio", "concurrent", "contextlib", "importlib")
_MAX_TEXT = 20_000


def chain(error: BaseException | None) -> Iterator[BaseException]:
    """The exception, and all that it was raised from, while handling, or in a group with."""
    seen: set[int] = set()
    pending = [error]
    while pending:
        current = pending.pop()
        if current is None or id(current) in seen:
            continue
        seen.add(id(current))
        yield current
        pending += (current.__cause__, current.__context__)
        if isinstance(current, BaseExceptionGroup):
            pending += current.exceptions


def blame(error: BaseException, key: str, parent: str | None) -> None:
    """Mark the exception as raised by a call, which was made inside `parent` or by the flow."""
    vars(error).setdefault("__kitaru_calls__", []).append((parent, key))


def blamed(error: BaseException, parent: str | None) -> list[str]:
    """The keys of the calls made directly in `parent` that are behind this exception."""
    marks = (mark for link in chain(error) for mark in vars(link).get("__kitaru_calls__", ()))
    return list(dict.fromkeys(key for made_in, key in marks if made_in == parent))


def hide_machinery(error: BaseException) -> BaseException:
    """Leave only the user's frames in the tracebacks."""
    for link in chain(error):
        kept = []
        step = link.__traceback__
        while step:
            if step.tb_frame.f_globals.get("__name__", "").partition(".")[0] not in _MACHINERY:
                kept.append(step)
            step = step.tb_next
        for old in reversed(kept):
            step = TracebackType(step, old.tb_frame, old.tb_lasti, old.tb_lineno)
        link.__traceback__ = step
    return error


def describe(error: BaseException) -> dict[str, Any]:
    report = traceback.TracebackException.from_exception(hide_machinery(error))
    return {
        "type": type(error).__name__,
        "message": str(report)[:_MAX_TEXT],
        "traceback": "".join(report.format())[-_MAX_TEXT:],
    }
