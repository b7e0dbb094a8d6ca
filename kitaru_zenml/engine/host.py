"""What the engine needs from whatever runs it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

from kitaru_zenml.engine.history import Entry
from kitaru_zenml.engine.journal import Record

# Is entered for each attempt that really runs, on the thread or task of its body, and left after its commit.
AroundAttempt = Callable[[Entry], AbstractContextManager[object]]


@dataclass(frozen=True)
class Reply:
    """How a gate was closed: with an answer, or by its deadline."""

    value: Any = None
    expired: bool = False
    # The account that ZenML has for it, and when.
    by: str | None = None
    at: float | None = None


class Observer(Protocol):
    """Hears of calls as they go. It is called on the flow's threads, so it must return at once."""

    def started(self, entry: Entry) -> None: ...

    def ended(self, entry: Entry, attempt: Record) -> None: ...


class Replies(Protocol):
    def __call__(self, asked: Record, /) -> Reply | None:
        """The reply to one asking of a gate, if there is one yet."""


class Cache(Protocol):
    """Encoded results that executions share."""

    def get(self, key: str) -> bytes | None: ...

    def put(self, key: str, data: bytes) -> None: ...
