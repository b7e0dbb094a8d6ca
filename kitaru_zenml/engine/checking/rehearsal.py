"""An execution that writes only to memory, and runs no body but those that it is told to."""

from __future__ import annotations

import asyncio
import sys
from collections import defaultdict
from collections.abc import Collection, Coroutine, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NoReturn, TypeVar

from kitaru_zenml.engine import failures
from kitaru_zenml.engine.arguments import Arguments
from kitaru_zenml.engine.checking import matching, texts
from kitaru_zenml.engine.checking.differences import Difference
from kitaru_zenml.engine.checking.loops import SkippingLoop
from kitaru_zenml.engine.definitions import SAVE
from kitaru_zenml.engine.divergence import show_call
from kitaru_zenml.engine.execution import Execution
from kitaru_zenml.engine.history import Entry, History, enclosing
from kitaru_zenml.engine.journal import Record, Writer
from kitaru_zenml.engine.masking import Masks
from kitaru_zenml.engine.scopes import Scope
from kitaru_zenml.engine.signals import Halted, Signal, Suspended
from kitaru_zenml.engine.tasks import TaskTree
from kitaru_zenml.engine.values import Codec, view
from kitaru_zenml.errors import KitaruDivergenceError

T = TypeVar("T")


class Reached(Signal):
    """One branch has come to work that the record does not hold. The other branches go on."""


class _NoCache:
    def get(self, key: str) -> None:
        return None

    def put(self, key: str, data: bytes) -> None:
        return None


class Rehearsal(Execution):
    """`live` names the calls whose bodies do run. `is_masked` says that values in the record were masked."""

    is_rehearsal = True

    def __init__(
        self,
        exec_id: str,
        writer: Writer,
        history: History,
        codec: Codec,
        *,
        masks: Masks | None = None,
        live: Collection[str] = (),
        is_masked: bool = False,
    ) -> None:
        super().__init__(
            exec_id, writer, history, codec, replies=lambda asked: None, cache=_NoCache(), masks=masks
        )
        self.is_masked = is_masked
        self.around_attempt = self._guard
        self.skip = lambda seconds: None
        self.recorded: dict[str, Record | None] = {key: entry.outcome for key, entry in history.calls.items()}
        self.made: set[str] = set()
        self.ran_live: dict[str, Entry] = {}
        # Where each branch stopped.
        self.reached: list[Entry] = []
        # The first change in what a model is sent, which does not stop the flow, and what did stop it.
        self.noted: Difference | None = None
        self.stopped_by: Difference | None = None
        self._live = live
        self._due = _due(history)
        self._unmade: dict[tuple[str, str], dict[str, Entry]] = defaultdict(dict)
        for entry in history.calls.values():
            if entry.firm or entry.outcome:
                self._unmade[_place(entry)][entry.key] = entry
        self._running: set[str] = set()
        self._ended_branches: set[str | TaskTree] = set()
        self._dropped_branches: set[str] = set()
        self._loops: dict[asyncio.BaseEventLoop, SkippingLoop] = {}

    def close(self) -> None:
        while self._loops:
            self._loops.popitem()[1].restore()

    def missed(self) -> Entry | None:
        """The first recorded call that the flow had to make again, and has not."""
        due = self._due.values()
        return next((one for one in due if self._dropped_branches.isdisjoint(_scopes_of(one))), None)

    def as_branch(
        self, scope: Scope, loop: asyncio.BaseEventLoop, work: Coroutine[Any, Any, T]
    ) -> Coroutine[Any, Any, T]:
        if scope.call:
            return work
        if loop not in self._loops:
            self._loops[loop] = SkippingLoop(
                loop, lambda: bool(self._running), lambda: bool(self.signal) or not self._due
            )
        return self._held_at_new_work(scope, self._loops[loop], work)

    def claim(self, scope: Scope, *call: Any, **details: Any) -> Entry:
        # Neither `finally` nor `except` gets past it.
        if is_stop(sys.exception()) or not self._ended_branches.isdisjoint((scope.path, scope.tree)):
            raise Reached
        entry = super().claim(scope, *call, **details)
        is_pending = not (entry.outcome or entry.key in self.history.inherited)
        if entry.kind == "timer" and is_pending and not self.cancel_requested():
            self._reach(entry)
        return entry

    def stop(self, signal: BaseException) -> NoReturn:
        if isinstance(signal, Suspended):
            self._reach(signal.entry)
        super().stop(signal)

    def diverge(self, expected: Entry, now: str, diff: str | None = None) -> NoReturn:
        summary = f"The flow no longer makes the recorded call {expected.name}."
        self._differ(Difference("call", summary, "refuses", expected.name, show(expected), now, diff))

    def _diverge_at(self, expected: Entry, label: str, arguments: Arguments, sent: Any) -> NoReturn:
        diff = None
        if label == expected.details["label"]:
            changed = self._changes(expected, sent)
            summaries = view(expected.claim.payload()), view(arguments.summary)
            diff = changed.pop("prompt", None) or texts.diff(*summaries)
            diff = "\n".join([diff, *changed.values()]).strip("\n") or (
                "  (in a type, or beyond the part of a long argument that is recorded)"
            )
        self.diverge(expected, show_call(label, arguments.summary), diff)

    def _recorded(self, scope: Scope, key: str, label: str, arguments: Arguments, sent: Any) -> Entry | None:
        unmade = self._unmade.get((scope.path, label), {})
        entry = unmade.get(key) or self._stand_in(unmade, arguments) or self.history.calls.get(key)
        if entry is None or entry.key in self.made:
            return entry
        self.made.add(entry.key)
        self._due.pop(entry.key, None)
        unmade.pop(entry.key, None)
        if self._is_live(entry):
            self._reopen(entry, arguments)
        elif self.noted is None and (changed := self._changes(entry, sent)):
            summary = f"{entry.name} would be sent something else. Changed: {', '.join(changed)}."
            diff = "\n".join(changed.values())
            self.noted = Difference("context", summary, "goes on", entry.name, diff=diff)
        return entry

    def _stand_in(self, unmade: dict[str, Entry], arguments: Arguments) -> Entry | None:
        """The next recorded call of this name, if it may have other arguments than this one."""
        entry = next(iter(unmade.values()), None)
        if entry and (self._is_live(entry) or (self.is_masked and matching.is_masked_twin(entry, arguments))):
            return entry
        return None

    def _is_live(self, entry: Entry) -> bool:
        is_named = entry.name in self._live or entry.details["label"] in self._live
        return is_named and entry.kind not in ("gate", "timer")

    def _reopen(self, entry: Entry, arguments: Arguments) -> None:
        entry.claim = replace(entry.claim, _payload=arguments.summary)
        entry.outcome, entry.given_up, entry.attempts, entry.failures = None, None, [], 0
        self.history.inherited.pop(entry.key, None)
        self.history.overrides.pop(entry.name, None)

    def _changes(self, entry: Entry, sent: dict[str, str] | None) -> dict[str, str]:
        """A diff for each part of what a model is sent that is not as it was recorded."""
        recorded, contents = entry.details.get("sent"), self.history.contents
        if not (recorded and sent):
            return {}
        changes = {}
        old: Any
        new: Any
        for name in recorded | sent:
            if recorded.get(name) == sent.get(name):
                continue
            old, new = (
                view(contents[one[name]].payload()) if name in one else [] for one in (recorded, sent)
            )
            if not (texts.fits(old, new) if self.is_masked else old == new):
                changes[name] = texts.diff(old, new, name) or f"  {name}: (in how it is grouped)"
        return changes

    @contextmanager
    def _guard(self, entry: Entry) -> Iterator[None]:
        definition = self.history.definitions.get(entry.details.get("definition", ""), {})
        if self._is_live(entry):
            self.ran_live[entry.key] = entry
        elif definition.get("function") != SAVE:
            self._refuse_body(entry)
        self._running.add(entry.key)
        try:
            yield
        finally:
            self._running.discard(entry.key)

    def _refuse_body(self, entry: Entry) -> NoReturn:
        is_new = entry.key not in self.recorded
        twin = next(iter(self._unmade.get(_place(entry), {}).values()), None)
        if is_new and twin and self.ran_live:
            summaries = view(twin.claim.payload()), view(entry.claim.payload())
            self.diverge(twin, show(entry), texts.diff(*summaries))
        if entry.details.get("parent"):
            self._differ(new_work(entry))
        self._reach(entry)

    def _reach(self, entry: Entry) -> NoReturn:
        self.reached.append(entry)
        # A checkpoint may have been submitted, and then its scope goes on beside it.
        if entry.kind in ("gate", "timer"):
            self._ended_branches.add(entry.details["scope"])
        raise Reached

    def _differ(self, difference: Difference) -> NoReturn:
        self.stopped_by = self.stopped_by or difference
        self.stop(Halted(KitaruDivergenceError(difference.summary, self.id)))

    async def _held_at_new_work(self, scope: Scope, loop: SkippingLoop, work: Coroutine[Any, Any, T]) -> T:
        """To raise at once would end the tasks beside it, before they have made their recorded calls."""
        try:
            return await work
        except asyncio.CancelledError:
            # How far a task gets before the flow cancels it is a matter of timing.
            if not (self.signal or scope.tree in self._ended_branches):
                self._dropped_branches.add(scope.path)
            raise
        except BaseException as error:
            if is_stop(error):
                await loop.hold()
                self._ended_branches.add(scope.tree or scope.path)
            raise


def is_stop(error: BaseException | None) -> bool:
    """Whether the exception comes of reaching new work, however it has been wrapped since."""
    return any(isinstance(link, Reached) for link in failures.chain(error))


def show(entry: Entry) -> str:
    return show_call(entry.details["label"], entry.claim.payload())


def new_work(entry: Entry) -> Difference:
    summary = f"The record has no result for {entry.name}, and that call is not live."
    return Difference("call", summary, "goes on", entry.name, "nothing", show(entry))


def _place(entry: Entry) -> tuple[str, str]:
    return entry.details["scope"], entry.details["label"]


def _scopes_of(entry: Entry) -> list[str]:
    return enclosing(entry.details["scope"])


def _due(history: History) -> dict[str, Entry]:
    """The calls of the flow's own code. What lies in a body or a span is skipped with it."""
    spans = {entry.details["scope"]: entry for entry in history.calls.values() if "span" in entry.details}
    return {
        key: entry
        for key, entry in history.calls.items()
        if entry.firm and not entry.details.get("soft") and not _scopes_of(entry)[0]
        if all(spans.get(path, entry) is entry for path in _scopes_of(entry))
    }
