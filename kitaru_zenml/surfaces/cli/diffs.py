"""A comparison of two executions, for people."""

from __future__ import annotations

from typing import TYPE_CHECKING

from kitaru_zenml.runtime.notices import one_line
from kitaru_zenml.surfaces import comparisons
from kitaru_zenml.surfaces.cli import text

if TYPE_CHECKING:
    from kitaru_zenml.operations.comparing.models import CallDiff, ExecutionDiff
    from kitaru_zenml.operations.comparing.values import Change

# Without `--all`.
_MAX_ROWS = 50
_MAX_DETAILED = 10


def show(diff: ExecutionDiff, *, in_full: bool) -> None:
    sides = (("A", diff.a), ("B", diff.b))
    text.table(
        (" ", "EXECUTION", "FLOW", "STATUS", "TOOK", "TOKENS", "COST"),
        [(name, one.exec_id, one.flow_name, one.status, *comparisons.spent(one)) for name, one in sides],
    )
    text.line()
    for sentence in (comparisons.headline(diff), *diff.notes):
        text.line(one_line(sentence))
    differing = [call for call in diff.calls if call.differs]
    listed = diff.calls if in_full or len(diff.calls) <= _MAX_ROWS else differing[:_MAX_ROWS]
    if listed:
        text.line()
        text.table(("CALL", "VERDICT", "TIME", "TOKENS", "COST"), map(_row, listed))
    if diff.calls:
        text.line()
        text.line(f"Calls: {comparisons.tally(diff)}.")
        _total(diff)
    changed = [call for call in differing if call.changes]
    detailed = changed if in_full else changed[:_MAX_DETAILED]
    for call in detailed:
        _changes(comparisons.name(call), call.changes)
    if diff.changes:
        _changes("The flow", diff.changes)
    if len(listed) < len(diff.calls) or len(detailed) < len(changed):
        text.line()
        text.line("For every call, add --all.")


def _row(call: CallDiff) -> list[str]:
    figures = zip(comparisons.spent(call.a), comparisons.spent(call.b), strict=True)
    cells = [f"{a or '-'} → {b or '-'}" if a or b else "" for a, b in figures]
    return ["  " * call.depth + comparisons.name(call), comparisons.verdict(call.verdict), *cells]


def _total(diff: ExecutionDiff) -> None:
    time, tokens, cost = comparisons.change(diff.delta)
    used = f", tokens {tokens}, cost {cost}" if diff.a.usage or diff.b.usage else ""
    text.line(f"B less A, in the calls that neither reused: time {time}{used}.")


def _changes(title: str, changes: list[Change]) -> None:
    text.line()
    text.line(one_line(title))
    for change in changes:
        text.line(one_line(f"  {comparisons.place(change)}{f': {change.note}' if change.note else ''}"))
        for side, shown in (("A", change.a), ("B", change.b)):
            if not change.note:
                text.line(one_line(f"    {side}: {'(nothing)' if shown is None else shown}"))
