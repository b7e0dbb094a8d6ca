"""Chooses what a replay takes over from the execution that it is made from."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from kitaru_zenml.engine.history import STEP_KINDS, Entry, History
from kitaru_zenml.engine.journal import Record


def inheritance(
    history: History, cut: str, overridden: Iterable[str], *, changed: bool
) -> Iterator[tuple[dict[str, Any], Record]]:
    """The fields and the outcome of each call that came before the one named `cut`.

    The new execution takes an outcome only when it makes the very same call, with the same arguments.
    `changed` says that the flow's arguments or some results differ, so no approval stands.
    """
    first = history.named(cut, (*STEP_KINDS, "gate", "timer"))
    rerun = {entry.key for entry in history.behind(history.end)} if history.end else set()
    # A parent that was reused would never reach its child.
    for entry in (first, *map(history.named, overridden)):
        rerun.update(ancestor.key for ancestor in _with_ancestors(history, entry))
    kept = [
        (entry, entry.outcome)
        for entry in history.calls.values()
        if entry.outcome and entry.outcome.kind != "abandoned"
        if entry.claim.seq < first.claim.seq and entry.key not in rerun
        # The clean-up after a failure that a retry has since put right.
        if entry.firm or not entry.details.get("unwinding")
        if not (changed and entry.kind == "gate")
    ]
    for entry, outcome in sorted(kept, key=lambda pair: pair[1].seq):
        carried = {name: outcome.fields[name] for name in ("error", "expired") if name in outcome.fields}
        yield {"key": entry.key, "name": entry.name, "outcome": outcome.kind, "fields": carried}, outcome


def _with_ancestors(history: History, entry: Entry) -> Iterator[Entry]:
    yield entry
    if parent := entry.details.get("parent"):
        yield from _with_ancestors(history, history.calls[parent])
