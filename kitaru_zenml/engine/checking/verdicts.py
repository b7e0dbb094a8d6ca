"""Rehearses a flow against its records, and says whether the two agree."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Collection, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from kitaru_zenml.engine.checking import matching, texts
from kitaru_zenml.engine.checking.differences import Difference, Resume
from kitaru_zenml.engine.checking.rehearsal import Rehearsal, is_stop, new_work, show
from kitaru_zenml.engine.flows import Ending, run_flow
from kitaru_zenml.engine.history import Entry, History
from kitaru_zenml.engine.journal import MemoryJournal, Record
from kitaru_zenml.engine.masking import Masks
from kitaru_zenml.engine.values import Codec, view
from kitaru_zenml.errors import KitaruDivergenceError, KitaruStateError, KitaruUsageError

Body = Callable[[], Any]


@dataclass(frozen=True)
class Verdict:
    # The first, and after one that a resume would go on with, the first that it might not.
    differences: list[Difference]
    ending: Ending
    rehearsal: Rehearsal


def rehearse(
    exec_id: str,
    records: Sequence[Record],
    load: Callable[[History], tuple[Codec, Body]],
    *,
    masks: Masks | None = None,
    is_cancelled: bool = False,
    is_test: bool = False,
    live: Collection[str] = (),
    is_masked: bool = False,
) -> Verdict | Difference:
    """Gives only a difference if the code does not load.

    A failed execution is taken as a retry would take it. In a test, its failures happen again.
    """
    journal = MemoryJournal(records)
    with journal.own() as writer:
        history = History(writer.records)
        end = history.end if history.ended_as != "paused" else None
        if history.ended_as == "failed":
            _loosen(history, writer.append("retry", {}), keeps_failures=is_test)
        elif is_cancelled or history.ended_as == "cancelled":
            journal.request_cancel()
        try:
            codec, body = load(history)
        except (KitaruStateError, KitaruUsageError) as error:
            return Difference("load", str(error), "refuses").masked((masks or Masks()).known)
        rehearsal = Rehearsal(exec_id, writer, history, codec, masks=masks, live=live, is_masked=is_masked)
        with closing(rehearsal):
            try:
                ending = run_flow(rehearsal, body)
            except KitaruDivergenceError as error:
                ending = Ending("failed", error)
                last: Difference | None = rehearsal.stopped_by or Difference("value", str(error), "refuses")
            else:
                if isinstance(ending.error, KeyboardInterrupt):
                    raise ending.error
                ending = _paused_if_reached(rehearsal, ending)
                last = _judge(rehearsal, ending, end, is_test)
    found = [one.masked(rehearsal.masks.known) for one in (rehearsal.noted, last) if one]
    return Verdict(found, ending, rehearsal)


def _loosen(history: History, retry: Record, *, keeps_failures: bool) -> None:
    """What the flow did because of its failure, such as a clean-up, it need not do again."""
    before = [(entry, entry.outcome, entry.given_up) for entry in history.calls.values()]
    history.apply(retry)
    if keeps_failures:
        for entry, outcome, given_up in before:
            entry.outcome, entry.given_up = outcome, given_up


def _paused_if_reached(rehearsal: Rehearsal, ending: Ending) -> Ending:
    error = ending.error
    if rehearsal.reached and (error is None or is_stop(error) or isinstance(error, asyncio.CancelledError)):
        return Ending("paused", waiting=rehearsal.reached[0])
    return ending


def _judge(rehearsal: Rehearsal, ending: Ending, end: Record | None, is_test: bool) -> Difference | None:
    """`end` is how the record ends, unless the execution is still to go on."""
    missed, status = rehearsal.missed(), end and end.fields["status"]
    if error := ending.error:
        recorded = end.fields.get("error") if end else None
        if missed or not (recorded and recorded["type"] == type(error).__name__):
            return _raised(rehearsal, missed, end)
    if missed:
        now = f"the flow reaches {show(ending.waiting)}" if ending.waiting else "the flow ends"
        summary = f"The flow does not get to the recorded call {missed.name}."
        return Difference("missing", summary, _without(rehearsal, missed), missed.name, show(missed), now)
    if end is None or status != "completed":
        return None
    if ending.waiting:
        return new_work(ending.waiting) if is_test else None
    assert rehearsal.history.end
    old, new = end.payload(), rehearsal.history.end.payload()
    if old == new or rehearsal.ran_live or _is_same(rehearsal, old, new):
        return None
    # Masked before they are cut short, which could leave a part of a secret.
    was, now = (rehearsal.masks.known.tree(view(data)) for data in (old, new))
    summary, diff = "The flow returns another result.", texts.diff(was, now, "result")
    return Difference("result", summary, "goes on", None, texts.brief(was), texts.brief(now), diff)


def _is_same(rehearsal: Rehearsal, old: bytes, new: bytes) -> bool:
    trees = matching.comparable(old), matching.comparable(new)
    return texts.fits(*trees) if rehearsal.is_masked else trees[0] == trees[1]


def _raised(rehearsal: Rehearsal, missed: Entry | None, end: Record | None) -> Difference:
    assert rehearsal.history.end
    error = rehearsal.history.end.fields["error"]
    current = f"{error['type']}: {error['message']}"
    if missed:
        summary, recorded = f"The flow raises before it makes the recorded call {missed.name}.", show(missed)
    else:
        summary = "The flow raises an exception that is not in the record."
        failure = end.fields.get("error") if end else None
        recorded = f"{failure['type']}: {failure['message']}" if failure else "no exception"
    return Difference("exception", summary, "fails", missed.name if missed else None, recorded, current)


def _without(rehearsal: Rehearsal, missed: Entry) -> Resume:
    """A resume misses a call only where the flow returns, or makes a new one in the same scope."""
    reached = rehearsal.reached
    if any(entry.key not in rehearsal.recorded for entry in reached):
        return "unknown"
    stops = {"", *(entry.details["scope"] for entry in reached)}
    return "refuses" if missed.details["scope"] in stops else "goes on"
