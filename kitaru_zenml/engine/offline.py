"""Whether the caller is part of a flow that runs in memory, from which nothing may reach a real store."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NoReturn

from kitaru_zenml.engine import scopes
from kitaru_zenml.engine.signals import Halted
from kitaru_zenml.errors import KitaruContextError

_stand_ins: ContextVar[Any] = ContextVar("kitaru_stand_ins", default=None)
_in_use: list[object] = []


@contextmanager
def using(stand_ins: object) -> Iterator[None]:
    token = _stand_ins.set(stand_ins)
    _in_use.append(stand_ins)
    try:
        yield
    finally:
        _in_use.remove(stand_ins)
        _stand_ins.reset(token)


def current(what: str) -> Any:
    """What stands in for the store, or None if the real one is meant."""
    found = _stand_ins.get()
    if found is None and _in_use:
        scopes.current(what)  # raises on a thread that may be the flow's, and has lost its context
    return found


def forbid(what: str, advice: str = "Replace it in the test, or test this flow with `.run()`.") -> None:
    if current(what) is not None:
        refuse(f"{what} needs ZenML, which a flow in memory does not have. {advice}")


def refuse(message: str) -> NoReturn:
    """A flow that could catch this would go on along a path that it never takes for real."""
    error = KitaruContextError(message)
    if scope := scopes.active.get():
        scope.execution.stop(Halted(error))
    raise error
