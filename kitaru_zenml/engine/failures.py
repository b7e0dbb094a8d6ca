"""What is kept of an exception beside the exception itself: its text, and the calls that caused it."""

from __future__ import annotations

import traceback
import uuid
from collections.abc import Iterator
from types import FrameType, TracebackType
from typing import Any

MACHINERY = frozenset(
    {"kitaru", "kitaru_zenml", "zenml"}
    | {"anyio", "asyncio", "concurrent", "contextlib", "importlib", "selectors"}
    # One model request passes through some fifty frames of these.
    | {"pydantic_ai", "pydantic_graph", "anthropic", "openai", "httpx2", "httpcore2"}
    | {"langchain", "langchain_core", "langgraph"}
)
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


def package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", "")).partition(".")[0]


class Marks:
    """Ties exceptions to calls, for one run of a flow.

    An exception may outlive its run and come back as the context of another, so a mark names its run.
    """

    def __init__(self) -> None:
        self._run = uuid.uuid4().hex

    def add(self, error: BaseException, key: str, parent: str | None) -> None:
        """Tie the exception to a call, which was made inside `parent` or by the flow."""
        vars(error).setdefault("__kitaru_calls__", []).append((self._run, parent, key))

    def behind(self, error: BaseException, parent: str | None) -> list[str]:
        """The keys of the calls made directly in `parent` that are tied to this exception or its causes."""
        marks = (mark for link in chain(error) for mark in vars(link).get("__kitaru_calls__", ()))
        return list(dict.fromkeys(mark[-1] for mark in marks if mark[:2] == (self._run, parent)))


def hide_machinery(error: BaseException) -> BaseException:
    """Leave only the user's frames in the tracebacks."""
    for link in chain(error):
        kept = []
        step = link.__traceback__
        while step:
            if package_of(step.tb_frame) not in MACHINERY:
                kept.append(step)
            step = step.tb_next
        for old in reversed(kept):
            step = TracebackType(step, old.tb_frame, old.tb_lasti, old.tb_lineno)
        link.__traceback__ = step
    return error


def show_as(error: BaseException, text: str) -> None:
    """Set what is printed for the exception if it ends the program. Whoever catches it gets it unchanged."""
    vars(error)["__kitaru_shown__"] = text


def printed(error: BaseException) -> str:
    """The traceback, in which a cause that was given a text of its own appears as that."""
    cause = getattr(error.__cause__, "__kitaru_shown__", None)
    own = "".join(traceback.format_exception(error, chain=cause is None))
    if cause is None:
        return own
    return f"{cause}\nThe above exception was the direct cause of the following exception:\n\n{own}"


def describe(error: BaseException) -> dict[str, Any]:
    report = traceback.TracebackException.from_exception(hide_machinery(error))
    return {
        "type": type(error).__name__,
        "message": str(report)[:_MAX_TEXT],
        "traceback": "".join(report.format())[-_MAX_TEXT:],
    }
