"""The words of a comparison, which are the same in a terminal and on a page."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from kitaru_zenml.runtime import notices

if TYPE_CHECKING:
    from kitaru_zenml.operations.comparing.models import CallDiff, CallSide, Delta, ExecutionDiff, Side
    from kitaru_zenml.operations.comparing.values import Change

_VERDICTS = {"only_a": "only in A", "only_b": "only in B"}
_REUSES = {"replay": "reused", "cache": "cached", "override": "overridden"}

# Time, tokens and cost.
Figures = tuple[str, str, str]


def headline(diff: ExecutionDiff) -> str:
    if diff.parts_at:
        return f"They part at {diff.parts_at}."
    if diff.same is None:
        return "Nothing differs in what could be compared."
    if diff.same:
        return "They made the same calls, with the same outcomes."
    parts = " and ".join(dict.fromkeys(change.part for change in diff.changes))
    return f"They {'made the same calls, but ' if diff.delta else ''}differ in their {parts}."


def tally(diff: ExecutionDiff) -> str:
    return ", ".join(f"{count:,} {verdict(name)}" for name, count in diff.counts.items())


def verdict(name: str) -> str:
    return _VERDICTS.get(name, name)


def name(call: CallDiff) -> str:
    return f"{call.a.name} → {call.b.name}" if call.a and call.b and call.a.name != call.b.name else call.name


def place(change: Change) -> str:
    return f"{change.part}{' ' * change.path.startswith('line')}{change.path}"


def spent(side: Side | CallSide | None) -> Figures:
    if side is None:
        return "", "", ""
    if reused := getattr(side, "reused", None):
        return _REUSES.get(reused, reused), "", ""
    time = "" if side.seconds is None else notices.duration(max(side.seconds, 0))
    usage = side.usage
    return (
        (time, notices.tokens(usage), notices.cost(usage).removeprefix("cost ")) if usage else (time, "", "")
    )


def change(delta: Delta | None) -> Figures:
    if delta is None:
        return "", "", ""
    cost = "unknown" if delta.cost_usd is None else _signed(delta.cost_usd, notices.dollars)
    tokens = _signed(delta.input_tokens + delta.output_tokens, "{:,}".format)
    return _signed(delta.seconds, notices.duration), tokens, cost


def has_usage(call: CallDiff) -> bool:
    return any(side and side.usage for side in (call.a, call.b))


def _signed(amount: float, show: Callable[[float], str]) -> str:
    return f"{'+' if amount > 0 else '-'}{show(abs(amount))}" if amount else "0"
