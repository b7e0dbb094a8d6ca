"""The client, for a program that acts for the user: it sees no secret, and passes no gate unless it may."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from kitaru_zenml.backend.executions import runs
from kitaru_zenml.engine.history import STEP_KINDS, Entry, History
from kitaru_zenml.errors import KitaruError, KitaruNotFoundError, KitaruUsageError
from kitaru_zenml.operations import memories
from kitaru_zenml.operations.checks import Check
from kitaru_zenml.operations.client import KitaruClient
from kitaru_zenml.operations.models import Execution
from kitaru_zenml.operations.timelines import Timeline
from kitaru_zenml.runtime.disclosure import OutboundMask
from kitaru_zenml.runtime.memories.memory_models import MemoryEntry, ScopeType
from kitaru_zenml.runtime.steering import answers, control

_NEEDS_LEAVE = "That needs the user's leave to answer gates (`--allow answer`)."


class Delegate:
    """For one request. Its mask gains the secrets of each execution that it opens."""

    def __init__(self, channel: str, *, may_answer: bool) -> None:
        self.client = KitaruClient()
        self.mask = OutboundMask()
        self._channel = channel
        self._may_answer = may_answer

    def open(self, exec_id: str, *, needs_journal: bool = False) -> Timeline:
        execution = Timeline(exec_id)
        execution.add_secrets_to(self.mask)
        if needs_journal and not execution.has_journal:
            runs.find(exec_id).require_journal()
        return execution

    def remembered(
        self, key: str, version: int | None, scope: str, scope_type: ScopeType
    ) -> tuple[MemoryEntry, Any]:
        """A version of a key in memory, and its value as JSON."""
        found = self.client.memories.read(key, scope=scope, scope_type=scope_type, version=version)
        if found is None:
            raise memories.missing(key, version, scope, scope_type)
        entry, value = found
        if entry.execution_id:
            with suppress(KitaruNotFoundError):  # memory outlives the execution that wrote it
                self.open(entry.execution_id)
        return entry, value.view()

    def check(self, exec_id: str | None) -> list[Check]:
        """Of one execution, or else of all that are paused, with those that do not pass first."""
        if exec_id is not None:
            return [self.client.executions.check(self.open(exec_id).exec_id)]
        found = (self._covered(one) for one in self.client.executions.check_paused())
        return sorted(found, key=lambda one: one.passed)

    def _covered(self, check: Check) -> Check:
        try:
            self.open(check.exec_id)
        except KitaruError as error:  # its findings cannot be masked, but the others' can
            return Check(check.exec_id, check.flow_name, False, str(error), error=str(error))
        return check

    def answer(self, exec_id: str, gate: str, value: Any) -> Execution:
        run = runs.find(exec_id)
        by = f"{answers.local_user()}, through {self._channel}"
        control.answer_and_resume(run, value, gate, "detached", by)
        return Execution(run.refresh())

    def replay(self, exec_id: str, cut: str, args: dict[str, Any], overrides: dict[str, Any]) -> Execution:
        if not self._may_answer:
            if args or overrides:
                raise KitaruUsageError(
                    f"Other arguments or results could steer the flow round a gate. {_NEEDS_LEAVE}"
                )
            if approval := _approval_before(control.history_of(runs.find(exec_id)), cut):
                raise KitaruUsageError(
                    f"A replay from {cut} could reuse an answer that was given at {approval.name}, and "
                    f"repeat what that approved. {_NEEDS_LEAVE} A replay from {approval.name} asks again."
                )
        return self.client.executions.replay(exec_id, from_=cut, args=args, overrides=overrides, detach=True)


def _approval_before(history: History, cut: str) -> Entry | None:
    """The first gate before the cut, or span that a replay took over whole, with any gate that was in it."""
    first = history.named(cut, (*STEP_KINDS, "gate", "timer"))
    for entry in history.calls.values():
        if entry is first:
            break
        if entry.kind == "gate" or (
            "span" in entry.details and entry.outcome and "reused" in entry.outcome.fields
        ):
            return entry
    return None
