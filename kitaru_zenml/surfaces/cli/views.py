"""Executions and artifacts, for people."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime

from kitaru_zenml.engine.status import ExecutionStatus as Status
from kitaru_zenml.engine.usage import Usage
from kitaru_zenml.operations.deletions import Deletion
from kitaru_zenml.operations.models import CheckpointCall, Execution
from kitaru_zenml.runtime import notices
from kitaru_zenml.runtime.artifacts import ArtifactRef
from kitaru_zenml.runtime.logs import LogEntry
from kitaru_zenml.surfaces.cli import text

_NEXT = {Status.FAILED: "retry", Status.CRASHED: "resume", Status.PAUSED: "resume"}
_MAX_RESULT = 2000


def executions(found: list[Execution], next_page: int | None) -> None:
    if not found:
        text.line("No executions found. A flow's `.run()` starts one.")
        return
    rows = [
        (
            one.exec_id,
            one.flow_name,
            one.status,
            _time(one.started_at),
            _took(one),
            *_spent(one.usage),
            _note(one),
        )
        for one in found
    ]
    text.table(("ID", "FLOW", "STATUS", "STARTED", "TOOK", "TOKENS", "COST", "NOTE"), rows)
    if next_page:
        text.line(f"For older ones, add --page {next_page}.")


def execution(one: Execution) -> None:
    text.fields(
        {
            "Execution": one.exec_id,
            "Flow": one.flow_name,
            "Status": one.status,
            "Reason": one.status_reason,
            "Arguments": text.brief(one.arguments, 200) if one.arguments else None,
            "Replay of": one.original_exec_id,
            "Stack": one.stack_name,
            "Started": _time(one.started_at),
            "Took": _took(one),
            "Tokens": one.usage and f"{one.usage.input_tokens:,} in, {one.usage.output_tokens:,} out",
            "Cost": _spent(one.usage)[1],
            "Metadata": text.brief(one.metadata, 200) if one.metadata else None,
        }
    )
    if one.checkpoints:
        text.line()
        rows = [
            (call.name, call.status, _took(call), *_spent(call.usage), _call_note(call))
            for call in one.checkpoints
        ]
        text.table(("CHECKPOINT", "STATUS", "TOOK", "TOKENS", "COST", "NOTE"), rows)
    if one.gates:
        text.line()
        answers = [
            (gate.name, gate.status, gate.answered_by, _time(gate.answered_at), text.brief(gate.answer))
            for gate in one.gates
        ]
        text.table(("GATE", "STATUS", "BY", "AT", "ANSWER"), answers)
    if one.status not in (Status.RUNNING, Status.CANCELLED):
        text.line()
        _ending(one)


def outcome(one: Execution) -> None:
    if not one.pending_wait:
        text.line(f"Execution {one.exec_id} is {one.status}. {one.status_reason or ''}".strip())
    _ending(one)


def deletion(one: Deletion) -> None:
    text.line(f"Execution {one.exec_id} of {one.flow_name} {'is' if one.deleted else 'would be'} deleted.")


def pruned(found: list[Deletion], dry_run: bool) -> None:
    if rows := [
        (one.exec_id, one.flow_name, one.status, _time(one.ended_at)) for one in found if not one.error
    ]:
        text.table(("ID", "FLOW", "STATUS", "ENDED"), rows)
    count = f"{len(rows):,} execution{'' if len(rows) == 1 else 's'}"
    text.line(f"Would delete {count}." if dry_run else f"Deleted {count}.")
    for one in found:
        if one.error:
            text.line(one.error)


def artifacts(found: list[ArtifactRef]) -> None:
    if not found:
        text.line("No artifacts yet. Each finished checkpoint makes one.")
        return
    text.table(
        ("NAME", "CHECKPOINT", "ZENML ID"), [(one.name, one.producing_call, one.artifact_id) for one in found]
    )


def logs(entries: Iterable[LogEntry]) -> None:
    for entry in entries:
        for line in entry.message.split("\n"):
            text.line(f"{entry.timestamp.astimezone():%H:%M:%S} {entry.checkpoint or '(flow)'} | {line}")


def _spent(usage: Usage | None) -> tuple[str | None, str | None]:
    return (notices.tokens(usage), notices.cost(usage).removeprefix("cost ")) if usage else (None, None)


def _ending(one: Execution) -> None:
    if one.status == Status.COMPLETED:
        text.line(f"Result: {text.brief(one.result_view, _MAX_RESULT)}")
    if one.failure:
        text.line(one.failure.traceback.rstrip())
    if one.status == Status.PAUSED and one.pending_wait and not one.pending_wait.is_overdue:
        text.line(notices.how_to_answer(one.exec_id, one.pending_wait))
    elif verb := _NEXT.get(one.status):
        text.line(f"To go on: {notices.command('executions', verb, one.exec_id)}")


def _note(one: Execution) -> str:
    if one.failure:
        return text.brief(f"{one.failure.exception_type}: {one.failure.message}")
    if gate := one.pending_wait:
        return text.brief(f"{gate.name}: {gate.question or ''}")
    return text.brief(one.status_reason or "")


def _call_note(call: CheckpointCall) -> str:
    notes = [
        call.parent and f"in {call.parent}",
        call.reused and f"reused ({call.reused})",
        call.attempts > 1 and f"{call.attempts} attempts",
        call.metadata and text.brief(call.metadata),
        call.failure and text.brief(f"{call.failure.exception_type}: {call.failure.message}"),
    ]
    return ", ".join(note for note in notes if isinstance(note, str))


def _time(when: datetime | None) -> str | None:
    return notices.moment(when) if when else None


def _took(timed: Execution | CheckpointCall) -> str | None:
    if timed.started_at and timed.ended_at:
        return notices.duration((timed.ended_at - timed.started_at).total_seconds())
    return None
