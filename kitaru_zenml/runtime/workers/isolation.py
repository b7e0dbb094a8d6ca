"""A checkpoint in a job of its own.

The job has a small journal inside the execution's. The worker writes the arguments there and reads the
outcome back, so values and exceptions pass through the codec like any other call's.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

from kitaru_zenml.backend.executions.runs import Run
from kitaru_zenml.backend.steps import launcher
from kitaru_zenml.backend.steps.launcher import Launcher
from kitaru_zenml.backend.stores import storage
from kitaru_zenml.engine import scopes, tasks
from kitaru_zenml.engine.calls import Call, cannot_store
from kitaru_zenml.engine.execution import Execution
from kitaru_zenml.engine.flows import run_flow
from kitaru_zenml.engine.history import History
from kitaru_zenml.engine.journal import Journal, Record
from kitaru_zenml.engine.values import Modules, Unstorable, view
from kitaru_zenml.errors import KitaruRuntimeError, KitaruUsageError
from kitaru_zenml.runtime.launching import launch, programs
from kitaru_zenml.runtime.launching.launch import Launch
from kitaru_zenml.runtime.workers import dispatch, logs, tracing, worker


def available() -> Launcher | None:
    """None where the orchestrator has no jobs for steps, or this is such a job already."""
    found = launcher.active.get()
    return found if found and found.has_jobs else None


def run_in_job(
    using: Launcher, call: Call, function: Callable[..., Any], named: dict[str, Any], settings: dict[str, Any]
) -> Any:
    """The body of an isolated call."""
    entry, execution = call.entry, call.execution
    journal = _journal(using.run, entry.key)
    # How much of the job's journal the call's earlier attempts have taken.
    seen = max((attempt.fields.get("job_records", 0) for attempt in entry.attempts), default=0)
    using.wait_for_earlier(call)
    if not _has_ended(journal.read() if journal.exists() else [], seen):
        _prepare(journal, call, function, named)
        tracing.hand_over(journal)
        parameters = {"call": entry.key, "arguments": view(entry.claim.payload())}
        settings = using.settings_for_job(settings)
        try:
            using.launch(launcher.isolated(job, entry.details["label"], settings, **parameters), call, {})
        except Exception:
            if not _has_ended(journal.read(), seen):  # the job itself failed, not the checkpoint
                raise
    records = journal.read()
    if not _has_ended(records, seen):
        raise KitaruRuntimeError(f"The job of {entry.name} ended without a result.")
    _take_over(records, seen)
    end = History(records).end
    assert end
    outcome = execution.decode(entry, end.payload())
    if end.fields["status"] == "completed":
        return outcome
    outcome.add_note(f"It was raised in the checkpoint's job:\n{end.fields['error']['traceback'].rstrip()}")
    raise outcome


def job(call: str, arguments: dict[str, Any]) -> None:
    """What the job runs. `arguments` is there for ZenML to show. Step runs hold this function's path."""
    run = launcher.run_of_this_step()
    launch.become_job()
    journal = _journal(run, call)
    with worker.own_when_free(journal) as writer:
        history = History(writer.records)
        launched, needs = Launch.of(history), dispatch.needs_of(run, history, "resume")
        dispatch.restore(launched, needs, "resume")
        codec = worker.codec_for(run, history, launched.program().allow_pickle)
        execution = Execution(
            run.id,
            writer,
            history,
            codec,
            replies=lambda asked: None,
            cache=run.cache,
            masks=needs.masks(),
        )
        with (
            tracing.working(run, journal, history, execution.masks.known) as execution.around_attempt,
            logs.recording(writer, execution.masks),
        ):
            ending = run_flow(execution, functools.partial(_call, execution, call))
    if ending.status != "completed":
        assert history.end
        raise KitaruRuntimeError(history.end.fields.get("error", {}).get("traceback", ending.status))


def _call(execution: Execution, key: str) -> Any:
    start = execution.history.start
    function = execution.codec.modules.find(start.fields["function"])
    function = getattr(function, programs.BODY, function)
    bound = inspect.BoundArguments(inspect.signature(function), execution.codec.decode(start.payload()))

    def body() -> Any:
        value = function(*bound.args, **bound.kwargs)
        return tasks.run(value) if inspect.iscoroutine(value) else value

    # Keyed, so that `idempotency_key()` differs from that of an equal call in another job.
    scope = scopes.required("A checkpoint").keyed(key)
    return Call(scope, execution.claim(scope, "value", start.fields["name"], execution.arguments({}))).run(
        body
    )


def _journal(run: Run, key: str) -> Journal:
    return storage.journal(run.store, f"{run.journal_id}/calls/{key}", run.project)


def _has_ended(records: list[Record], seen: int) -> bool:
    return any(record.kind == "end" and record.fields["status"] != "paused" for record in records[seen:])


def _prepare(journal: Journal, call: Call, function: Callable[..., Any], named: dict[str, Any]) -> None:
    execution, name = call.execution, Modules.name_of(function)
    if "<" in name:
        raise KitaruUsageError(f"A job cannot import {name}. Define it at the top level of a module.")
    with worker.own_when_free(journal, create=True) as writer:
        if writer.records:
            writer.append("retry", {})
            return
        try:
            data, _ = execution.codec.freeze(named)
        except Unstorable as refusal:
            what = f"{call.entry.name} runs in a job of its own, but an argument"
            raise cannot_store(what, "arguments", refusal) from None
        writer.append(
            "start", execution.history.start.fields | {"function": name, "name": call.entry.name}, data
        )


def _take_over(records: list[Record], seen: int) -> None:
    """Make the job's output, metadata and model requests those of the running attempt."""
    notes = scopes.required("A checkpoint").notes
    notes["job_records"] = len(records)
    for record in records[seen:]:
        fields = record.fields
        if record.kind == "log":
            print(fields["text"], file=getattr(sys, fields["stream"]))
        elif record.kind in ("done", "failed"):
            notes.setdefault("requests", []).extend(fields.get("requests", ()))
            notes.setdefault("metadata", {}).update(fields.get("metadata", {}))
