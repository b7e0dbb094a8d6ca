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


class _WithError(Signal):
    def __init__(self, error: KitaruError) -> None:
        super().__init__(str(error))
        self.error = error


class Halted(_WithError):
    """This worker must not go on: the flow diverged, another worker took over, or the store failed."""


class Overrun(_WithError):
    """The flow has passed a limit, and fails. If it could catch that, its loop might never end."""


class Cancelled(Signal):
    """Somebody cancelled the execution. Unlike the other signals, it lets clean-up checkpoints run."""
