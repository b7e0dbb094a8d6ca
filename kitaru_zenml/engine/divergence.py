"""Notices when a resumed flow no longer makes the calls that its journal holds."""

from __future__ import annotations

from collections import defaultdict

from kitaru_zenml.engine.history import Entry, History
from kitaru_zenml.engine.values import view

_MAX_SHOWN = 300


class Expected:
    """The recorded calls that the flow has yet to make again.

    Only the flow's own code is held to them. A checkpoint's body may do otherwise on its next attempt.
    """

    def __init__(self, history: History) -> None:
        self._firm: dict[str, dict[str, Entry]] = defaultdict(dict)
        self._reopened: dict[str, dict[str, Entry]] = defaultdict(dict)
        # The calls of branches that have not started yet, by parent scope and fingerprint.
        self._in_branches: dict[tuple[str, str], dict[str, Entry]] = defaultdict(dict)
        for entry in history.calls.values():
            scope = entry.details["scope"]
            if entry.details.get("parent"):
                continue
            if entry.firm:
                self._firm[scope][entry.key] = entry
                if scope:
                    self._in_branches[_kin(scope, entry.details["fingerprint"])][entry.key] = entry
            elif entry.outcome is None:
                self._reopened[scope][entry.key] = entry

    def enter(self, scope: str) -> None:
        for entry in self._firm.get(scope, {}).values():
            self._in_branches[_kin(scope, entry.details["fingerprint"])].pop(entry.key, None)

    def made(self, scope: str, key: str) -> None:
        for calls in (self._firm, self._reopened):
            if scope in calls:
                calls[scope].pop(key, None)

    def next_in(self, scope: str) -> Entry | None:
        return next(iter(self._firm.get(scope, {}).values()), None)

    def instead_of(self, scope: str, label: str, fingerprint: str) -> Entry | None:
        """The recorded call that should have come in place of this new one, if any."""
        # The same call in a sibling that never started: the task's function has been renamed.
        if scope and (twins := self._in_branches.get(_kin(scope, fingerprint))):
            for twin in twins.values():
                if twin.details["label"] == label:
                    return twin
        expected = self.next_in(scope)
        if expected is None:
            return None
        # The fix for a failure may give the failed call other arguments.
        for failed in self._reopened[scope].values():
            if failed.details["label"] == label and failed.claim.seq < expected.claim.seq:
                self.made(scope, failed.key)
                return None
        return expected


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


def _kin(scope: str, fingerprint: str) -> tuple[str, str]:
    return scope.rpartition("/")[0], fingerprint
