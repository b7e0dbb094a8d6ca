"""Notices when a resumed flow no longer makes the calls that its journal holds."""

from __future__ import annotations

from collections import defaultdict
from itertools import pairwise

from kitaru_zenml.engine.history import Entry, History, enclosing
from kitaru_zenml.engine.values import view

_MAX_SHOWN = 300


class Expected:
    """The recorded calls that the flow has yet to make again.

    Only the flow's own code is held to them. A checkpoint's body may do otherwise on its next attempt.
    """

    def __init__(self, history: History) -> None:
        self._firm: dict[str, dict[str, Entry]] = defaultdict(dict)
        self._reopened: dict[str, dict[str, Entry]] = defaultdict(dict)
        # For each parent scope and call, the branches under which that call was made.
        self._in_branches: dict[tuple[str, str, str], dict[str, Entry]] = defaultdict(dict)
        # By the scope that theirs branched from.
        self._spans: dict[str, list[Entry]] = defaultdict(list)
        self._recorded: set[str] = {""}
        self._entered: set[str] = set()
        for entry in history.calls.values():
            scope, label, fingerprint = (entry.details[name] for name in ("scope", "label", "fingerprint"))
            if entry.details.get("parent") or entry.details.get("soft"):
                continue
            self._recorded.update(enclosing(scope))
            if entry.firm:
                self._firm[scope][entry.key] = entry
                if "span" in entry.details:
                    self._spans[scope.rpartition("/")[0]].append(entry)
                for parent, branch in pairwise(enclosing(scope)):
                    self._in_branches[parent, label, fingerprint].setdefault(branch, entry)
            elif entry.outcome is None:
                self._reopened[scope][entry.key] = entry

    def enter(self, scope: str) -> None:
        if scope in self._recorded:
            self._entered.add(scope)

    def made(self, scope: str, key: str) -> None:
        for calls in (self._firm, self._reopened):
            if scope in calls:
                calls[scope].pop(key, None)
                # To find an emptied dict's first item takes a pass over all that it held.
                if not calls[scope]:
                    del calls[scope]

    def next_in(self, scope: str) -> Entry | None:
        return next(iter(self._firm.get(scope, {}).values()), None)

    def span_below(self, scope: str) -> Entry | None:
        """A recorded span that has not been reached again, in a scope that branched from this one."""
        spans = self._spans.get(scope, ())
        return next((span for span in spans if span.key in self._firm.get(span.details["scope"], ())), None)

    def instead_of(self, scope: str, label: str, fingerprint: str) -> Entry | None:
        """The recorded call that should have come in place of this new one, if any."""
        if twin := self._before_renaming(scope, label, fingerprint):
            return twin
        expected = self.next_in(scope)
        if expected is None:
            return None
        # The fix for a failure may give the failed call other arguments.
        for failed in self._reopened.get(scope, {}).values():
            if failed.details["label"] == label and failed.claim.seq < expected.claim.seq:
                self.made(scope, failed.key)
                return None
        return expected

    def _before_renaming(self, scope: str, label: str, fingerprint: str) -> Entry | None:
        """The same call, recorded under a task of another name that has not started: it has been renamed."""
        for parent, branch in pairwise(enclosing(scope)):
            twins = self._in_branches.get((parent, label, fingerprint))
            if not twins or branch in self._recorded:
                continue
            for other, twin in list(twins.items()):
                if other in self._entered:
                    del twins[other]
                elif other.rpartition("#")[0] != branch.rpartition("#")[0]:
                    return twin
        return None


def show_call(label: str, arguments: bytes) -> str:
    listed = ", ".join(f"{name}={value!r}" for name, value in view(arguments or b"{}").items())
    return f"{label}({listed if len(listed) <= _MAX_SHOWN else listed[:_MAX_SHOWN] + '…'})"


def explain(exec_id: str, expected: Entry, now: str) -> str:
    recorded = show_call(expected.details["label"], expected.claim.payload())
    return (
        f"Execution {exec_id} has diverged: the flow no longer does what its journal holds.\n"
        f"  recorded: {recorded}\n"
        f"  now:      {now}\n"
        "Nothing further ran. Put the old code back and resume it, or run the new code as a new execution:\n"
        f"  kitaru executions replay {exec_id} --from {expected.name}\n"
        "If the code has not changed, the flow's body is not deterministic: use kitaru.now(), "
        "kitaru.uuid4() and kitaru.random(), and read outside state in a checkpoint."
    )
