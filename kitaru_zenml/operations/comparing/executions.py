"""Compares two executions, call by call and in total."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from kitaru_zenml.engine.history import STEP_KINDS, Entry, History
from kitaru_zenml.engine.status import ExecutionStatus as Status
from kitaru_zenml.engine.usage import Usage
from kitaru_zenml.errors import KitaruError
from kitaru_zenml.operations.comparing import alignment
from kitaru_zenml.operations.comparing.alignment import Node, Pair
from kitaru_zenml.operations.comparing.calls import Calls, reuse_of
from kitaru_zenml.operations.comparing.models import CallDiff, CallSide, Delta, ExecutionDiff, Side, Verdict
from kitaru_zenml.operations.comparing.values import (
    Change,
    between,
    between_failures,
    between_stored,
    readable,
)
from kitaru_zenml.operations.timelines import Timeline
from kitaru_zenml.runtime.disclosure import OutboundMask
from kitaru_zenml.runtime.steering.deletion import ENDED


def compare(first: str, second: str) -> ExecutionDiff:
    a, b = Timeline(first), Timeline(second)
    notes = [note for name, one in (("A", a), ("B", b)) if (note := _limit(name, one))]
    if a.flow_name != b.flow_name:
        notes.insert(0, "These are executions of different flows. Their calls are paired by name.")
    mask, is_complete = OutboundMask(), True
    try:
        mask.cover_store()
        a.add_secrets_to(mask)
        b.add_secrets_to(mask)
    except KitaruError as error:
        is_complete = False
        notes.append(mask.text(f"Values are withheld, since the secrets in them cannot be masked. {error}"))
    ending = [Change("status", "", a.status.value, b.status.value)] if a.status != b.status else []
    ending += between_failures(_failure(a), _failure(b), mask)
    if not (a.history and b.history):
        changes = between("arguments", a.arguments, b.arguments, mask) + ending
        return ExecutionDiff(
            _side(a), _side(b), False if changes else None, None, None, changes, None, notes, []
        )
    results_mask = mask if is_complete else None
    changes = between("arguments", _arguments(a.history), _arguments(b.history), results_mask) + ending
    if a.status == b.status == Status.COMPLETED and a.history.end and b.history.end:
        changes += between_stored("result", a.history.end.payload(), b.history.end.payload(), results_mask)
    walk = _Walk(a, b, Calls(a.history, b.history, mask, is_complete=is_complete))
    delta = _total(walk.siblings(alignment.tree(a.history), alignment.tree(b.history), 0))
    index = _parting(walk.rows)
    name = None if index is None else walk.rows[index].name
    same = not changes and index is None
    return ExecutionDiff(_side(a), _side(b), same, name, index, changes, delta, notes, walk.rows)


class _Walk:
    """Adds a row for each pair, above the rows of the calls inside it."""

    def __init__(self, a: Timeline, b: Timeline, calls: Calls) -> None:
        self.rows: list[CallDiff] = []
        self._a, self._b, self._calls = a, b, calls
        self._reuses = 0

    def siblings(self, a: list[Node], b: list[Node], depth: int, is_covered: bool = False) -> list[Delta]:
        """`is_covered` says that the other side reused a call around these, and so never came to them."""
        return [self._pair(pair, depth, is_covered) for pair in alignment.align(a, b)] if a or b else []

    def _pair(self, pair: Pair, depth: int, is_covered: bool) -> Delta:
        entries = [node.entry for node in (pair.a, pair.b) if node]
        entry, place, reuses = entries[0], len(self.rows), self._reuses
        is_reused = is_covered or any(map(reuse_of, entries))
        self._reuses += is_reused
        row = self._row(pair, entry, depth, is_covered, is_reused) if _is_shown(entry) else None
        if row:
            self.rows.append(row)
        inside = (node.inner if node else [] for node in (pair.a, pair.b))
        inner = _total(self.siblings(next(inside), next(inside), depth + bool(row), is_reused))
        if is_reused or not row or entry.kind not in STEP_KINDS:
            return inner
        own = _spent(row.a, row.b)
        # A call's time includes that of the calls inside it, which only one side may have run.
        delta = replace(own, seconds=inner.seconds) if self._reuses > reuses else own
        self.rows[place] = replace(row, delta=delta)
        return replace(_total([own, inner]), seconds=delta.seconds)

    def _row(self, pair: Pair, entry: Entry, depth: int, is_covered: bool, is_reused: bool) -> CallDiff:
        a, b = _call(self._a, pair.a), _call(self._b, pair.b)
        changes: list[Change] = []
        verdict: Verdict = "reused" if is_covered else "only_a" if a else "only_b"
        if a and b and pair.a and pair.b:
            changes = self._calls.changes(pair.a.entry, pair.b.entry, (a.status, b.status))
            verdict = (
                "changed" if changes else "moved" if pair.has_moved else "reused" if is_reused else "same"
            )
        return CallDiff(entry.name, entry.kind, depth, verdict, a, b, changes, None)


def _is_shown(entry: Entry) -> bool:
    """What the flow read is shown, such as memory or the clock. An adapter's bookkeeping is not."""
    return entry.kind != "value" or entry.details["label"].startswith("kitaru.")


def _call(execution: Timeline, node: Node | None) -> CallSide | None:
    if node is None:
        return None
    row = execution.row(node.entry)
    status = "answered" if row.status == "reused" else row.status
    return CallSide(row.name, status, row.reused, len(node.entry.attempts), row.seconds, row.usage)


def _spent(a: CallSide | None, b: CallSide | None) -> Delta:
    def amount(side: CallSide | None, sign: int) -> Delta:
        usage = (side and side.usage) or Usage()
        cost = usage.cost_usd and sign * usage.cost_usd
        seconds = side.seconds if side else 0.0
        return Delta(sign * seconds, sign * usage.input_tokens, sign * usage.output_tokens, cost)

    return _total([amount(b, 1), amount(a, -1)])


def _total(deltas: list[Delta]) -> Delta:
    costs = [one.cost_usd for one in deltas if one.cost_usd is not None]
    return Delta(
        sum((one.seconds for one in deltas), 0.0),
        sum(one.input_tokens for one in deltas),
        sum(one.output_tokens for one in deltas),
        round(sum(costs, 0.0), 10) if len(costs) == len(deltas) else None,
    )


def _parting(rows: Iterable[CallDiff]) -> int | None:
    """The first call that differs. If it was given the same, that is the first inside it that does."""
    found, depth = None, -1
    for index, row in enumerate(rows):
        if row.depth <= depth:
            break
        if row.differs:
            found, depth = index, row.depth
            if row.verdict != "changed" or row.changes[0].part == "arguments":
                break
    return found


def _side(one: Timeline) -> Side:
    seconds = (one.ended_at - one.started_at).total_seconds() if one.started_at and one.ended_at else None
    return Side(
        one.exec_id,
        one.flow_name,
        one.status.value,
        one.original_exec_id,
        one.has_journal,
        seconds,
        one.usage,
    )


def _limit(name: str, one: Timeline) -> str | None:
    if not one.has_journal:
        return f"The journal of {name} is not here, so neither calls nor results are compared."
    return None if one.status in ENDED else f"{name} is {one.status}, so it may yet make more calls."


def _arguments(history: History) -> Any:
    return readable(history.start.payload()) | history.start.fields.get("json_arguments", {})


def _failure(one: Timeline) -> list[str]:
    return [f"{one.failure.exception_type}: {one.failure.message}"] if one.failure else []
