"""What stops a flow from outside. None is an `Exception`, which flows and agent frameworks would swallow."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kitaru_zenml.engine.history import Entry
    from kitaru_zenml.errors import KitaruError


class Signal(BaseException):
    """Unwinds a flow without being a failure of it."""


class Suspended(Signal):
    """The flow has reached a gate or a long timer."""

    def __init__(self, entry: Entry) -> None:
        super().__init__(f"the execution is pausing at {entry.name}")
        self.entry = entry


class Halted(Signal):
    """This worker must not go on: the flow diverged, another worker took over, or the store failed."""

    def __init__(self, error: KitaruError) -> None:
        super().__init__(str(error))
        self.error = error


class Cancelled(Signal):
    """Somebody cancelled the execution. Unlike the other signals, it lets clean-up checkpoints run."""
