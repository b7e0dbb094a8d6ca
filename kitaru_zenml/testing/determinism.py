"""Finds out whether a flow's body would do the same again, wherever its worker had died."""

from __future__ import annotations

import math
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

from kitaru_zenml.engine.definitions import SAVE
from kitaru_zenml.engine.divergence import show_call
from kitaru_zenml.engine.execution import Execution
from kitaru_zenml.engine.flows import Ending
from kitaru_zenml.engine.history import Entry, History
from kitaru_zenml.engine.journal import MemoryJournal, Record
from kitaru_zenml.engine.signals import Halted
from kitaru_zenml.engine.values import view
from kitaru_zenml.errors import KitaruDivergenceError, KitaruError, KitaruLimitError
from kitaru_zenml.runtime.launching.programs import Program
from kitaru_zenml.testing import set_order
from kitaru_zenml.testing.clock import FakeClock
from kitaru_zenml.testing.runner import Runner

# Each replay costs as much as the calls before it, so more calls than this get evenly spread ones.
MAX_REPLAYS = 200

_OWN_SCOPES = ("", "/_flow#1")
_ADVICE = (
    "A resume would do the same. In a flow's body, use kitaru.now(), kitaru.uuid4() and kitaru.random(), "
    "sort a set before going through it, and read or change outside state only in a checkpoint."
)


class _Frontier(KitaruError):
    """A replay has come to work that its journal does not hold."""

    def __init__(self, entry: Entry) -> None:
        self.entry = entry


def check(live: Runner, program: Program, ending: Ending) -> None:
    """Replay the journal as it stood after each call, and at its end. No checkpoint's body runs."""
    if isinstance(ending.error, KitaruLimitError):
        return
    records = live.journal.read()
    history = History(records)
    assert history.end
    ends = [
        (attempt.seq + 1, f"after {entry.name}")
        for entry, attempt in history.attempts
        if attempt.fields.get("final", True)
        and not (entry.details.get("parent") or entry.details.get("soft"))
    ]
    with set_order.changed(program.function):
        for cut, when in [*ends[:: math.ceil(len(ends) / MAX_REPLAYS) or 1], (history.end.seq, "at its end")]:
            if difference := _difference(live, program, records, history, cut):
                message = f"The body of {program.name} is not deterministic. Replayed {when}:\n{difference}"
                raise KitaruDivergenceError(f"{message}\n{_ADVICE}", live.exec_id)


def _difference(
    live: Runner, program: Program, records: list[Record], history: History, cut: int
) -> str | None:
    end = history.end
    assert end
    clock = FakeClock(live.clock())
    replay = Runner(
        live.exec_id,
        MemoryJournal(records[:cut]),
        live.codec,
        clock,
        prepare=lambda one: _run_nothing(one, clock),
    )
    try:
        ending = replay.work(replace(program, retries=0))
    except KitaruDivergenceError as error:
        return "\n".join(line for line in str(error).splitlines() if line.startswith("  ")).partition(
            "\n  kitaru executions"
        )[0] or str(error)
    except _Frontier as frontier:
        entry = frontier.entry
        # A branch may get further than it did before the flow ended, as may any part of one that paused.
        is_firm = entry.details["scope"] in _OWN_SCOPES and not entry.details.get("soft")
        if cut == end.seq and is_firm and entry.key not in history.calls and history.ended_as != "paused":
            return _contrast(_show_end(end), show_call(entry.details["label"], entry.claim.payload()))
        return None
    now = replay.history.end
    assert now
    if ending.waiting:
        is_new = ending.waiting.key not in history.calls and ending.waiting.details["scope"] in _OWN_SCOPES
        if not (cut == end.seq and is_new and history.ended_as != "paused"):
            return None
    elif any(_gist(live, one) == _gist(live, now) for one in records[cut:] if one.kind == "end"):
        return None
    return _contrast(_show_end(end), _show_end(now))


def _run_nothing(execution: Execution, clock: FakeClock) -> None:
    def stop(entry: Entry) -> AbstractContextManager[object]:
        definition = execution.history.definitions.get(entry.details.get("definition", ""), {})
        # To save another value is no divergence, and has no effect outside the journal.
        if definition.get("function") != SAVE:
            execution.stop(Halted(_Frontier(entry)))
        return nullcontext()

    execution.around_attempt = stop
    execution.skip = clock.skip


def _gist(live: Runner, end: Record) -> Any:
    """What must be the same in two endings. An exception's text may well hold a time or an address."""
    if end.fields["status"] == "completed":
        return live.codec.argument(live.codec.decode(end.payload())).canonical
    return end.fields["status"], end.fields.get("error", {}).get("type")


def _show_end(end: Record) -> str:
    if end.fields["status"] == "completed":
        return f"the flow returns {view(end.payload())!r:.300}"
    error = end.fields.get("error")
    return f"the flow raises {error['type']}: {error['message']:.300}" if error else "the flow pauses"


def _contrast(recorded: str, now: str) -> str:
    return f"  recorded: {recorded}\n  now:      {now}"
