"""Runs a flow's body from the top against its journal, and records how it ended."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from kitaru_zenml.engine import failures, futures, scopes, tasks
from kitaru_zenml.engine.calls import cannot_store
from kitaru_zenml.engine.execution import Execution
from kitaru_zenml.engine.history import Entry
from kitaru_zenml.engine.scopes import Scope
from kitaru_zenml.engine.signals import Halted, Overrun, Suspended
from kitaru_zenml.engine.values import Unstorable


@dataclass(frozen=True)
class Ending:
    status: Literal["completed", "failed", "paused", "cancelled"]
    # What failed the flow, or the Ctrl-C that paused it.
    error: BaseException | None = None
    # The gate or timer that paused it.
    waiting: Entry | None = None


def run_flow(execution: Execution, body: Callable[[], Any]) -> Ending:
    """Raises a `KitaruError`, and records no end, if the flow diverged or this worker may not write."""
    tasks.scope_new_tasks()
    result, error = b"", None
    with scopes.running(execution) as scope:
        try:
            result = _run_body(scope, body)
        except KeyboardInterrupt as interrupt:
            if execution.interrupts > 1:  # the second came while the flow was still unwinding
                raise
            execution.signal = execution.signal or interrupt
        except BaseException as raised:
            error = raised
        futures.wait_for(scope)
    try:
        return _end(scope, result, error)
    except Halted as halted:
        raise halted.error from None


def _run_body(scope: Scope, body: Callable[[], Any]) -> bytes:
    execution = scope.execution
    value = body()
    if inspect.iscoroutine(value):
        value = tasks.run(_flow(value))
    futures.wait_for(scope)
    futures.raise_unread(scope)
    if isinstance(value, futures.Future | futures.Futures):
        value = value.result()
    try:
        return execution.codec.freeze(execution.resolve(value) if execution.resolve else value)[0]
    except Unstorable as refusal:
        raise cannot_store("The flow's result", "result", refusal) from None


async def _flow(body: Any) -> Any:
    """Gives the flow's task a name, and so a scope, that does not change when the flow is renamed."""
    return await body


def _end(scope: Scope, result: bytes, error: BaseException | None) -> Ending:
    execution = scope.execution
    # The signal decides, not what came out of the flow, which may have wrapped or swallowed it.
    signal = execution.signal
    if isinstance(signal, Halted):
        raise signal
    if isinstance(signal, Overrun):
        error = signal.error
    fields: dict[str, Any] = {}
    if isinstance(signal, KeyboardInterrupt):
        ending = Ending("paused", error=signal)
    elif execution.cancelled:
        ending = Ending("cancelled")
    elif isinstance(signal, Suspended):
        ending = Ending("paused", waiting=signal.entry)
        fields.update(waiting=signal.entry.key, also_waiting=len(execution.also_waiting))
    elif error is not None:
        ending = Ending("failed", error=error)
        cleanups = [key for key in execution.handled.behind(error, None) if key in execution.history.calls]
        fields.update(
            causes=execution.causes(error, scope), cleanups=cleanups, error=failures.describe(error)
        )
        failures.show_as(error, execution.masks.known.text(fields["error"]["traceback"]))
        result = execution.codec.encode_error(error)
    else:
        for path in ("", f"/{_flow.__name__}#1"):
            if missed := execution.expected.next_in(path):
                execution.diverge(missed, "the flow returns")
        ending = Ending("completed")
    fields.update(status=ending.status, at=execution.clock())
    execution.record("end", fields, result if ending.status in ("completed", "failed") else b"")
    return ending
