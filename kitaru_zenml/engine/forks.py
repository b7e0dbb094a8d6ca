"""Chooses what a replay takes over from the execution that it is made from."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from kitaru_zenml.engine.history import STEP_KINDS, Entry, History, enclosing
from kitaru_zenml.engine.journal import Record
from kitaru_zenml.engine.scopes import place

# The fields that are part of an outcome. "extras" is what a call did beside returning its result.
_CARRIED = ("error", "expired", "extras")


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
    replaced = [history.named(name) for name in overridden]
    for entry in (first, *replaced):
        rerun.update(ancestor.key for ancestor in _with_ancestors(history, entry))
    # Nor would a span reach what lies in it.
    gates = [entry for entry in history.calls.values() if changed and entry.kind == "gate"]
    later = [entry for entry in history.calls.values() if entry.claim.seq >= first.claim.seq]
    opened = {path for entry in (*later, *replaced, *gates) for path in _around(history, entry)}
    spans = (entry for entry in history.calls.values() if "span" in entry.details)
    rerun.update(span.key for span in spans if span.details["scope"] in opened)
    kept = [
        (entry, entry.outcome)
        for entry in history.calls.values()
        if entry.outcome and entry.outcome.kind != "abandoned"
        if entry.claim.seq < first.claim.seq and entry.key not in rerun
        if _stands(entry)
        if not (changed and entry.kind == "gate")
    ]
    # Marks the execution as a replay, even if it takes nothing over.
    yield {"cut": cut}, Record(0, "done", {}, b"null")
    for entry, outcome in sorted(kept, key=lambda pair: pair[1].seq):
        carried = {name: outcome.fields[name] for name in _CARRIED if name in outcome.fields}
        fields = {"key": entry.key, "name": entry.name, "outcome": outcome.kind, "fields": carried}
        if changed and "context" in entry.details:
            fields["context"] = entry.details["context"]
        yield fields, outcome
    places = _places(history) if replaced else {}
    for entry in replaced:
        # A child's scope changes with its parent's arguments, so it is found by its name alone.
        if not entry.details.get("parent"):
            yield {"place": places[entry.key], "name": entry.name}, Record(0, "done", {}, b"null")


def inherited_by(entry: Entry, history: History) -> Record | None:
    """The outcome that a call of a replay takes over, if any."""
    inherited = history.inherited.get(entry.key)
    # Once anything has run anew, a gate may be guarding data that its approver did not see.
    if inherited is None or (entry.kind == "gate" and history.has_own_outcomes):
        return None
    # A call's context, such as an agent's instructions, is no part of its identity. But where the replay
    # changed the flow's data, another context means that the change has reached this call.
    context = entry.details.get("context")
    return inherited if inherited.fields.get("context", context) == context else None


def _places(history: History) -> dict[str, str]:
    """Where each call stands, by key."""
    places = {}
    earlier: Counter[tuple[str, str]] = Counter()
    for entry in history.calls.values():
        scope, label = entry.details["scope"], entry.details["label"]
        places[entry.key] = place(scope, label, earlier[scope, label] + 1)
        earlier[scope, label] += _stands(entry)
    return places


def _stands(entry: Entry) -> bool:
    """False for what a retry has left behind: a call whose arguments were fixed, or a failure's clean-up."""
    return entry.firm or not (entry.outcome is None or entry.details.get("unwinding"))


def _around(history: History, entry: Entry) -> Iterator[str]:
    """Every scope that the call lies in, out to the flow's."""
    paths = enclosing(entry.details["scope"])
    yield from paths
    # A body's scope is named after its call.
    if outer := history.calls.get(paths[0]):
        yield from _around(history, outer)


def _with_ancestors(history: History, entry: Entry) -> Iterator[Entry]:
    yield entry
    if parent := entry.details.get("parent"):
        yield from _with_ancestors(history, history.calls[parent])
