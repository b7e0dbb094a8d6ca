"""What a journal's records add up to. Workers and readers fold records with this same code."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from kitaru_zenml.engine import record_shapes
from kitaru_zenml.engine.journal import Record
from kitaru_zenml.errors import KitaruJournalError, KitaruNotFoundError

# A "step" is run by ZenML's own launcher. A "value" is something that a flow read, such as the clock,
# and is no step. A "note" is metadata, from which nothing comes back to the flow.
Kind = Literal["checkpoint", "step", "gate", "timer", "value", "note"]
STEP_KINDS = ("checkpoint", "step")


@dataclass(slots=True, eq=False)
class Entry:
    """One call and all that has happened to it."""

    claim: Record
    key: str
    kind: Kind
    name: str
    attempts: list[Record] = field(default_factory=list)
    # What a replay gives: a "done", a final "failed" or an "abandoned" record.
    outcome: Record | None = None
    failures: int = 0
    # A firm call must be made again on resume. A retry loosens those that a failure led to.
    firm: bool = True
    # Set if the flow stopped waiting for the call, at a timeout say.
    given_up: Record | None = None
    # For a gate: the asking that stands, and how many there have been.
    asked: Record | None = None
    askings: int = 0
    answered: Record | None = None

    @property
    def details(self) -> dict[str, Any]:
        return self.claim.fields


class History:
    """The state of one execution."""

    def __init__(self, records: Iterable[Record]) -> None:
        self.calls: dict[str, Entry] = {}
        self._by_name: dict[str, Entry] = {}
        self.definitions: dict[str, dict[str, Any]] = {}
        # What models were sent beside their conversations, by id.
        self.contents: dict[str, Record] = {}
        self.is_replay = False
        # Outcomes that a replay took over from its original, by key, and its overrides, by name.
        self.inherited: dict[str, Record] = {}
        self.overrides: dict[str, Record] = {}
        # The names of overridden calls, by place. Names that are given as calls come depend on timing.
        self.reserved: dict[str, str] = {}
        self.end: Record | None = None
        # Every ended attempt, in order. ZenML has the first `published` of them.
        self.attempts: list[tuple[Entry, Record]] = []
        self.published = 0
        self.has_own_outcomes = False
        self.automatic_retries = 0
        # The last answer that Kitaru passed on to a gate.
        self.answered: Record | None = None
        # Since the execution last got any further: when a supervisor woke it, and whether that is of no use.
        self.wakings: list[float] = []
        self.is_stuck = False
        remaining = iter(records)
        start = next(remaining, None)
        if start is None or start.kind != "start":
            raise KitaruJournalError("The journal has lost its first record.")
        record_shapes.check(start, self)
        self.start = start
        for record in remaining:
            record_shapes.check(record, self)
            self.apply(record)

    def apply(self, record: Record) -> None:
        fields = record.fields
        if self._is_progress(record):
            self.wakings, self.is_stuck = [], False
        match record.kind:
            case "woken":
                self.wakings.append(fields["at"])
            case "stuck":
                self.wakings, self.is_stuck = [], True
            case "answered":
                self.answered = self.calls[fields["key"]].answered = record
            case "call":
                entry = Entry(record, fields["key"], fields["kind"], fields["name"])
                self.calls[entry.key] = self._by_name[entry.name] = entry
            case "done" | "failed" | "abandoned":
                self._end_attempt(self.calls[fields["key"]], record)
            case "given_up":
                self.calls[fields["key"]].given_up = record
            case "awaited":
                self.calls[fields["key"]].given_up = None
            case "asked":
                entry = self.calls[fields["key"]]
                entry.asked = record
                entry.askings += 1
            case "rejected":
                entry = self.calls[fields["key"]]
                entry.attempts.append(record)
                entry.asked = entry.answered = None
            case "define":
                self.definitions[fields["id"]] = fields
            case "content":
                self.contents[fields["id"]] = record
            case "inherit" if "cut" in fields:
                self.is_replay = True
            case "inherit" if "place" in fields:
                self.reserved[fields["place"]] = fields["name"]
            case "inherit":
                self.inherited[fields["key"]] = record
            case "override":
                self.overrides[fields["name"]] = record
            case "end":
                self.end, self.is_stuck = record, False
            case "retry":
                self._retry()
                self.automatic_retries = self.automatic_retries + 1 if fields.get("automatic") else 0
            case "log":
                pass  # read apart, so that a long log costs a worker no memory
            case "published":
                self.published = fields["count"]
            case other:
                raise KitaruJournalError(
                    f"Record {record.seq} is of an unknown kind, {other!r}. Upgrade kitaru-zenml."
                )

    @property
    def ended_as(self) -> str | None:
        """How the last worker that got to an end left the execution."""
        return self.end.fields["status"] if self.end else None

    def named(self, name: str, kinds: Iterable[str] = STEP_KINDS) -> Entry:
        entry = self._by_name.get(name)
        if entry is None or entry.kind not in kinds:
            known = ", ".join(one.name for one in self.calls.values() if one.kind in kinds) or "none"
            raise KitaruNotFoundError(f"The execution has no call named {name!r}. Its calls: {known}.")
        return entry

    def behind(self, failure: Record) -> list[Entry]:
        """The failed calls whose exceptions led to this failure, however deep."""
        found: dict[str, Entry] = {}
        failures = [failure]
        for record in failures:
            for key in record.fields.get("causes", ()):
                if key not in found:
                    found[key] = self.calls[key]
                    failures.append(found[key].attempts[-1])
        return list(found.values())

    def _is_progress(self, record: Record) -> bool:
        fields = record.fields
        if record.kind == "end":  # the same end again is none, as its worker may die each time it publishes
            return not self.end or any(fields.get(n) != self.end.fields.get(n) for n in ("status", "waiting"))
        if record.kind == "done":
            return not self.calls[fields["key"]].details.get("soft")
        return record.kind in ("answered", "rejected")

    def _end_attempt(self, entry: Entry, record: Record) -> None:
        entry.attempts.append(record)
        self.attempts.append((entry, record))
        self.has_own_outcomes |= record.fields.get("reused") != "replay" and entry.kind != "note"
        entry.firm = True
        entry.failures += record.kind == "failed"
        if record.fields.get("final", True):
            entry.outcome = record
        else:
            for child in self.behind(record):
                _reopen(child)

    def _retry(self) -> None:
        end, self.end = self.end, None
        failed = self.behind(end) if end else []
        cleanups = end.fields.get("cleanups", ()) if end else ()
        first_failure = min((entry.attempts[-1].seq for entry in failed), default=math.inf)
        first_cleanup = min((self.calls[key].claim.seq for key in cleanups), default=math.inf)
        latest = {
            entry.details["scope"]: entry.claim.seq
            for entry in self.calls.values()
            if entry.claim.seq < first_cleanup
        }

        def went_on(entry: Entry, record: Record) -> bool:
            return any(latest.get(scope, 0) > record.seq for scope in enclosing(entry.details["scope"]))

        for entry in self.calls.values():
            outcome = entry.outcome
            # The flow may have made this call only because of the failure, and need not make it again.
            if entry.claim.seq >= min(first_failure, first_cleanup):
                entry.firm = False
                # What the retry finds may differ from what this gate's approver saw.
                if entry.kind == "gate" and outcome:
                    _reopen(entry)
                    continue
            # A timeout that the flow dealt with must happen again, like any failure that it caught.
            if entry.given_up and not went_on(entry, entry.given_up):
                entry.given_up = None
                if not outcome or outcome.kind == "abandoned":
                    _reopen(entry)
            # `gather` raises only the first of its failures, and each of the rest would take a retry.
            late = outcome and outcome.kind == "failed" and outcome.seq > first_failure
            if outcome and late and not entry.details.get("parent") and not went_on(entry, outcome):
                failed += (entry, *self.behind(outcome))
        for entry in failed:
            _reopen(entry)


def enclosing(scope: str) -> list[str]:
    """The scope, and those that it branched from."""
    return list(itertools.accumulate(scope.split("/"), "{}/{}".format))


def _reopen(entry: Entry) -> None:
    entry.outcome = entry.asked = entry.answered = None
    entry.failures = 0
    entry.firm = False
