"""What every worker does, on a stack or in memory: run the flow from the top until it needs no retry."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from kitaru_zenml.engine.flows import Ending
from kitaru_zenml.engine.history import History
from kitaru_zenml.engine.journal import Writer
from kitaru_zenml.engine.values import Codec
from kitaru_zenml.errors import KitaruLimitError
from kitaru_zenml.runtime.launching.programs import Program

Body = Callable[[], Any]


class Passes:
    """Making one raises if the program no longer takes the execution's arguments."""

    def __init__(self, program: Program, history: History, codec: Codec) -> None:
        self._program = program
        self._history = history
        self._codec = codec
        self._body = self._bind()

    def run(
        self,
        writer: Writer,
        run_once: Callable[[Body], Ending],
        before_retry: Callable[[Ending], None] = lambda ending: None,
    ) -> Ending:
        while self._calls_for_retry(ending := run_once(self._body)):
            before_retry(ending)
            self._history.apply(writer.append("retry", {"automatic": True}))
            self._body = self._bind()
        return ending

    def _bind(self) -> Body:
        """With new copies of the arguments, which the last pass may have changed."""
        start = self._history.start
        return self._program.bind(self._codec.decode(start.payload()), start.fields.get("json_arguments", {}))

    def _calls_for_retry(self, ending: Ending) -> bool:
        return (
            ending.status == "failed"
            and isinstance(ending.error, Exception)
            and not isinstance(ending.error, KitaruLimitError)  # it would only be reached again
            and self._history.automatic_retries < self._program.retries
        )
