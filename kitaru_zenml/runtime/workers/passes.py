"""What every worker does, on a stack or in memory: run the flow from the top until it needs no retry."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from kitaru_zenml.engine.calls import cannot_store
from kitaru_zenml.engine.flows import Ending
from kitaru_zenml.engine.history import History
from kitaru_zenml.engine.journal import Writer
from kitaru_zenml.engine.values import Codec, Unstorable
from kitaru_zenml.errors import KitaruLimitError
from kitaru_zenml.runtime.launching.programs import Program

Body = Callable[[], Any]


def store_arguments(program: Program, arguments: dict[str, Any], codec: Codec) -> bytes:
    """The payload of the start record, from which every pass gets its arguments."""
    try:
        return codec.freeze(arguments)[0]
    except Unstorable as refusal:
        raise cannot_store(f"An argument of {program.name}", "arguments", refusal) from None


def bind(program: Program, history: History, codec: Codec) -> Body:
    """With new copies of the arguments, which the last pass may have changed."""
    start = history.start
    return program.bind(codec.decode(start.payload()), start.fields.get("json_arguments", {}))


class Passes:
    """Making one raises if the program no longer takes the execution's arguments."""

    def __init__(self, program: Program, history: History, codec: Codec) -> None:
        self._program = program
        self._history = history
        self._codec = codec
        self._body = bind(self._program, self._history, self._codec)

    def run(
        self,
        writer: Writer,
        run_once: Callable[[Body], Ending],
        before_retry: Callable[[Ending], None] = lambda ending: None,
    ) -> Ending:
        while self._calls_for_retry(ending := run_once(self._body)):
            before_retry(ending)
            self._history.apply(writer.append("retry", {"automatic": True}))
            self._body = bind(self._program, self._history, self._codec)
        return ending

    def _calls_for_retry(self, ending: Ending) -> bool:
        return (
            ending.status == "failed"
            and isinstance(ending.error, Exception)
            and not isinstance(ending.error, KitaruLimitError)  # it would only be reached again
            and self._history.automatic_retries < self._program.retries
        )
