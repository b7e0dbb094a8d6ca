"""The life of a worker: own the execution, run its flow, bring ZenML up to date, and let go."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import Any

from kitaru_zenml.backend.connection import calling_zenml, quiet
from kitaru_zenml.backend.executions.runs import Run
from kitaru_zenml.backend.plugin.step_operator import operator_for
from kitaru_zenml.backend.steps import native_steps
from kitaru_zenml.backend.steps.publisher import Publisher
from kitaru_zenml.backend.stores.halting import HaltingObjects
from kitaru_zenml.engine import failures
from kitaru_zenml.engine.execution import Execution
from kitaru_zenml.engine.flows import Ending, run_flow
from kitaru_zenml.engine.gates import PendingWait
from kitaru_zenml.engine.history import History
from kitaru_zenml.engine.journal import Journal, Writer
from kitaru_zenml.engine.masking import Masks
from kitaru_zenml.engine.status import ExecutionStatus as Status
from kitaru_zenml.engine.usage import Usage
from kitaru_zenml.engine.values import Codec, view
from kitaru_zenml.errors import (
    KitaruBackendError,
    KitaruDivergenceError,
    KitaruError,
    KitaruOwnershipError,
    KitaruStateError,
    KitaruUsageError,
)
from kitaru_zenml.runtime import notices
from kitaru_zenml.runtime.launching.launch import Launch
from kitaru_zenml.runtime.launching.programs import Program
from kitaru_zenml.runtime.steering import standing, starts
from kitaru_zenml.runtime.steering.standing import Action
from kitaru_zenml.runtime.typed_json import abridged
from kitaru_zenml.runtime.workers import logs, tracing
from kitaru_zenml.runtime.workers.passes import Body, Passes
from kitaru_zenml.runtime.workers.shifts import Shift

# What keeps today's code from continuing a journal. None of it is the execution's fault.
_CODE_ERRORS = (KitaruDivergenceError, KitaruStateError, KitaruUsageError)
_PATIENCE = 5.0
_LEASE_PATIENCE = 90.0


def work(
    run: Run,
    action: Action,
    masks: Masks,
    program: Program | None = None,
    writer: Writer | None = None,
    before: Status | None = None,
) -> Ending:
    """Take an execution as far as it goes. The flow's failure is in the ending; ours are raised.

    `before` is the status to put back, where the caller has changed it already.
    """
    shift = Shift(run, action)
    with shift.guarded(), quiet(), writer or own(run) as shift.writer:
        ending = _Worker(run.refresh(), shift, masks, before).work(program)
    # A cancel that came while the flow was pausing found the execution owned, and left it to its owner.
    if ending.status == "paused" and run.journal.cancel_requested():
        with suppress(KitaruStateError):
            return work(run, "cancel", masks, program)
    return ending


def own(run: Run) -> Writer:
    """Waits a little for an owner that is only answering a gate, or is about to let go."""
    journal, deadline = run.require_journal(), time.monotonic() + _PATIENCE
    while True:
        try:
            return journal.own()
        except KitaruOwnershipError:
            is_running = run.refresh().published_status == Status.RUNNING
            if (is_running and not operator_for(run).open_condition(run)) or time.monotonic() > deadline:
                raise KitaruOwnershipError(
                    f"Execution {run.id} is running: another worker owns it."
                ) from None
            time.sleep(0.05)


def own_when_free(journal: Journal, *, create: bool = False) -> Writer:
    """A job may be replacing one that has left its lease to run out."""
    deadline = time.monotonic() + _LEASE_PATIENCE
    while time.monotonic() < deadline:
        with suppress(KitaruOwnershipError):
            return journal.own(create=create)
        time.sleep(0.5)
    return journal.own(create=create)


def codec_for(run: Run, history: History, allow_pickle: bool) -> Codec:
    modules = Launch.of(history).finder()
    return Codec(modules, HaltingObjects(run.store, run.journal.files, modules, allow_pickle))


class _Worker:
    def __init__(self, run: Run, shift: Shift, masks: Masks, before: Status | None) -> None:
        assert shift.writer
        self._masks = masks
        self._run = run
        self._shift = shift
        self._writer = writer = shift.writer
        self._action = shift.action
        # A new execution's writer found nothing, and has written the first records since.
        self._history = History(writer.records or run.journal.read())
        self._operator = operator_for(run)
        self._publisher = Publisher(run, self._history, writer, notices.say)
        self._before = before or run.published_status

    def work(self, program: Program | None) -> Ending:
        run, history = self._run, self._history
        standing.check_as_owner(run, self._action, history)
        if run.is_being_stopped:
            run.journal.request_cancel()
        try:
            # A worker may have died between recording the end and publishing it.
            if history.ended_as in ("completed", "cancelled"):
                ending = Ending("completed" if history.ended_as == "completed" else "cancelled")
            else:
                ending = self._run_flow(program or Launch.of(history).program())
        except KitaruOwnershipError:
            raise
        except _CODE_ERRORS as error:
            error.args = (self._masks.known.text(str(error)),)  # it may quote the user's own exception
            if not run.journal.cancel_requested():
                self._put_back(error)
                raise
            notices.say(f"cancelling without its clean-up. {error}")
            self._record("end", {"status": "cancelled", "without_cleanup": True})
            ending = Ending("cancelled")
        self._publish(ending)
        return ending

    def _run_flow(self, program: Program) -> Ending:
        run, history = self._run, self._history
        codec = codec_for(run, history, program.allow_pickle)
        passes = Passes(program, history, codec)
        if (gate := standing.open_gate(run, history)) and PendingWait.of(gate).is_overdue:
            with suppress(KitaruStateError):  # an answer came first
                self._operator.expire(self._owned())
        self._owned().move_to(Status.RUNNING)
        notices.say(f"{run.flow_name} {standing.PARTICIPLES[self._action]} ({run.id})")
        if self._action == "retry":
            self._record("retry", {})
        with (
            tracing.working(run, run.journal, history, self._masks.known, self._action) as around_attempt,
            self._publisher,
            native_steps.allowed(run, self._publisher.drain),
            logs.recording(self._writer, self._masks) as recorder,
        ):

            def run_once(body: Body) -> Ending:
                execution = self._execution(codec)
                execution.observers += [self._publisher, recorder, notices.Progress()]
                execution.around_attempt = around_attempt
                with self._shift.running(execution):
                    return run_flow(execution, body)

            def announce(ending: Ending) -> None:
                notices.say(f"{run.flow_name} failed: {type(ending.error).__name__} (will retry)")

            return passes.run(self._writer, run_once, announce)

    def _execution(self, codec: Codec) -> Execution:
        run = self._run
        return Execution(
            run.id,
            self._writer,
            self._history,
            codec,
            replies=lambda asked: self._operator.reply(
                run, asked.fields["condition"], asked.fields["deadline"]
            ),
            cache=run.cache,
            masks=self._masks,
        )

    def _publish(self, ending: Ending) -> None:
        run, end = self._run, self._history.end
        assert end
        self._publisher.drain(notices.CatchUp())
        self._writer.check()
        starts.show_arguments(run, self._history.start, self._masks.known)
        if usage := Usage.of(attempt for _, attempt in self._history.attempts):
            run.annotate({"usage": usage.fields()})
        run.refresh()
        if ending.status == "paused":
            self._pause(ending)
        elif ending.status == "failed":
            self._owned().move_to(Status.FAILED, error=end.fields["error"])
            notices.say(f"{run.flow_name} failed. Once the cause is fixed: {self._command('retry')}")
        else:
            self._finish(Status(ending.status))

    def _pause(self, ending: Ending) -> None:
        run, entry = self._run, ending.waiting
        if entry is None:
            reason = "Interrupted."
            notice = f"was interrupted. To go on: {self._command('resume')}"
        elif entry.kind == "timer":
            reason = f"Sleeping until {notices.moment(entry.details['until'])}."
            notice = f"sleeps until {notices.moment(entry.details['until'])}. {notices.who_wakes(run.id)}"
        else:
            # ZenML takes one open condition a run, so gates that are reached together are asked in turn.
            # A gate that is open already may be only half so, after a crash.
            if self._operator.open_condition(run) in (None, entry.asked and entry.asked.fields["condition"]):
                if entry.asked is None:
                    self._record("asked", self._operator.asking(entry, time.time()))
                assert entry.asked
                self._operator.open(self._owned(), entry.asked.fields["condition"], PendingWait.of(entry))
            reason = None
            notice = f"paused at gate {entry.name}. For the question: {self._command('get')}"
        self._owned().move_to(Status.PAUSED, reason)
        notices.say(f"{run.flow_name} {notice}")

    def _finish(self, status: Status) -> None:
        run, steps, end = self._run, self._publisher.steps, self._history.end
        assert end
        with calling_zenml(f"finish execution {run.id}"):
            steps.stop_unfinished()
            output = steps.artifact_with(end) if status == Status.COMPLETED else None
        if status == Status.COMPLETED and (result := view(end.payload())) is not None:
            run.annotate(abridged({"result": self._masks.known.tree(result)}))
        if status == Status.CANCELLED and self._operator.open_condition(run):
            with suppress(KitaruStateError):
                self._operator.abort(self._owned())
        reason = "Cancelled. Its clean-up could not run." if end.fields.get("without_cleanup") else None
        self._owned().move_to(
            status, reason or ("Cancelled." if status == Status.CANCELLED else None), output=output
        )
        notices.say(f"{run.flow_name} {status}")

    def _put_back(self, error: KitaruError) -> None:
        """Leave the execution as it was found. A crashed one stays so by having no owner."""
        with suppress(KitaruBackendError):
            if self._run.published_status == Status.RUNNING:
                self._publisher.drain()
            self._writer.append("stuck", {})  # waking it again would be of no use
            if self._action == "start":  # it had no earlier status, and must not pass for a crash
                self._owned().move_to(Status.FAILED, error=self._masks.known.tree(failures.describe(error)))
            else:
                self._owned().move_to(self._before, str(error).partition("\n")[0])

    def _owned(self) -> Run:
        """The run, for changing it. A worker may have been frozen, and replaced, since it last looked."""
        self._writer.check()
        return self._run

    def _record(self, kind: str, fields: dict[str, Any]) -> None:
        self._history.apply(self._writer.append(kind, fields))

    def _command(self, verb: str) -> str:
        return notices.command("executions", verb, self._run.id)
