"""The lists that the dashboard pages through."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

from kitaru_zenml.backend.executions import listings, runs
from kitaru_zenml.backend.executions.listings import OpenGate
from kitaru_zenml.engine.status import ExecutionStatus as Status
from kitaru_zenml.errors import KitaruBackendError
from kitaru_zenml.operations.models import Execution

T = TypeVar("T")

_EXECUTIONS = 20
_GATES = 10


@dataclass(frozen=True)
class Page(Generic[T]):
    items: list[T]
    number: int
    pages: int


def executions(flow: str | None, status: Status | None, number: int) -> Page[Execution]:
    filters: dict[str, Any] = runs.filters_for(flow, status)
    page = _page(partial(runs.page, **filters), number, _EXECUTIONS)
    found = (Execution(run, summary=True) for run in page.items)
    return Page([one for one in found if status in (None, one.status)], page.number, page.pages)


def open_gates(number: int) -> Page[OpenGate]:
    return Page(*listings.open_gates(number, _GATES))


def _page(read: Callable[[int, int], tuple[list[T], int]], number: int, size: int) -> Page[T]:
    """The last page stands in for one beyond it, which ZenML refuses. A filtered list may shrink."""
    try:
        items, pages = read(number, size)
    except KitaruBackendError:
        if number == 1 or number <= (last := read(1, size)[1]):
            raise
        return _page(read, last, size)
    return Page(items, number, pages)
