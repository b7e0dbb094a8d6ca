"""Executions and artifacts, for people. What a server may have sent comes as its JSON document."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime
from typing import TYPE_CHECKING, Any

from kitaru_zenml.engine.status import ExecutionStatus as Status
from kitaru_zenml.engine.usage import Usage
from kitaru_zenml.runtime import notices
from kitaru_zenml.surfaces.cli import text

if TYPE_CHECKING:
    from kitaru_zenml.engine.gates import PendingWait
    from kitaru_zenml.operations.checks import Check
    from kitaru_zenml.operations.deletions import Deletion
    from kitaru_zenml.operations.exports import Exported

Document = dict[str, Any]

_NEXT = {Status.FAILED: "retry", Status.CRASHED: "resume", Status.PAUSED: "resume"}
_MAX_RESULT = 2000


def executions(found: list[Document], next_page: int | None) -> None:
    if not found:
        text.line("No executions found. A flow's `.run()` starts one.")
        return
    rows = [
        (
            one["exec_id"],
            one["flow_name"],
            one["status"],
            _time(one["started_at"]),
            _took(one),
            *_spent(one),
            _note(one),
        )
        for one in found
    ]
    text.table(("ID", "FLOW", "STATUS", "STARTED", "TOOK", "TOKENS", "COST", "NOTE"), rows)
    if next_page:
        text.line(f"For older ones, add --page {next_page}.")


def execution(one: Document) -> None:
    usage = one["usage"]
    text.fields(
        {
            "Execution": one["exec_id"],
            "Flow": one["flow_name"],
            "Status": one["status"],
            "Reason": one["status_reason"],
            "Arguments": text.brief(one["arguments"], 200) if one["arguments"] else None,
            "Replay of": one["original_exec_id"],
            "Stack": one["stack_name"],
            "Started": _time(one["started_at"]),
            "Took": _took(one),
            "Tokens": usage and f"{usage['input_tokens']:,} in, {usage['output_tokens']:,} out",
            "Cost": _spent(one)[1],
            "Metadata": text.brief(one["metadata"], 200) if one["metadata"] else None,
        }
    )
    if one["checkpoints"]:
        text.line()
        rows = [
            (call["name"], call["status"], _took(call), *_spent(call), _call_note(call))
            for call in one["checkpoints"]
        ]
        text.table(("CHECKPOINT", "STATUS", "TOOK", "TOKENS", "COST", "NOTE"), rows)
    if one["gates"]:
        text.line()
        answers = [
            (
                gate["name"],
                gate["status"],
                gate["answered_by"],
                _time(gate["answered_at"]),
                text.brief(gate["answer"]),
            )
            for gate in one["gates"]
        ]
        text.table(("GATE", "STATUS", "BY", "AT", "ANSWER"), answers)
    if one["status"] not in (Status.RUNNING, Status.CANCELLED):
        text.line()
        _ending(one)


def outcome(one: Document) -> None:
    """It needs only the summary and the result."""
    if not one["pending_wait"]:
        text.line(f"Execution {one['exec_id']} is {one['status']}. {one['status_reason'] or ''}".strip())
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


def checks(found: list[Check], with_total: bool) -> None:
    for one in found:
        text.line(one.message)
    if with_total:
        passed = sum(one.passed for one in found)
        text.line(f"Paused executions that pass: {passed:,} of {len(found):,}.")


def exported(done: Exported) -> None:
    text.line(f"Wrote {done.path} ({done.size:,} bytes).")
    if done.is_masked:
        text.line("Secrets and this machine's paths and names are masked. A replay gets *** in their place.")


def artifacts(found: list[Document]) -> None:
    if not found:
        text.line("No artifacts yet. Each finished checkpoint makes one.")
        return
    rows = [(one["name"], one["producing_call"], one["artifact_id"]) for one in found]
    text.table(("NAME", "CHECKPOINT", "ZENML ID"), rows)


def logs(entries: Iterable[Document]) -> None:
    for entry in entries:
        at = datetime.fromisoformat(entry["timestamp"]).astimezone()
        for line in entry["message"].split("\n"):
            text.line(f"{at:%H:%M:%S} {entry['checkpoint'] or '(flow)'} | {line}")


def _spent(spender: Document) -> tuple[str | None, str | None]:
    usage = spender["usage"] and Usage.from_fields(spender["usage"])
    return (notices.tokens(usage), notices.cost(usage).removeprefix("cost ")) if usage else (None, None)


def _ending(one: Document) -> None:
    if one["status"] == Status.COMPLETED:
        text.line(f"Result: {text.brief(one['result'], _MAX_RESULT)}")
    if one["failure"]:
        text.line(one["failure"]["traceback"].rstrip())
    gate = one["status"] == Status.PAUSED and one["pending_wait"] and _gate(one["pending_wait"])
    if gate and not gate.is_overdue:
        text.line(notices.how_to_answer(one["exec_id"], gate))
    elif verb := _NEXT.get(one["status"]):
        text.line(f"To go on: {notices.command('executions', verb, one['exec_id'])}")


def _gate(gate: Document) -> PendingWait:
    from kitaru_zenml.engine.gates import PendingWait  # slow, for it imports pydantic

    deadline = gate["deadline"] and datetime.fromisoformat(gate["deadline"])
    return PendingWait(gate["name"], gate["question"], gate["schema"], gate["metadata"], deadline)


def _note(one: Document) -> str:
    if one["failure"]:
        return _failure(one["failure"])
    if gate := one["pending_wait"]:
        return text.brief(f"{gate['name']}: {gate['question'] or ''}")
    return text.brief(one["status_reason"] or "")


def _call_note(call: Document) -> str:
    notes = [
        call["parent"] and f"in {call['parent']}",
        call["reused"] and f"reused ({call['reused']})",
        call["attempts"] > 1 and f"{call['attempts']} attempts",
        call["metadata"] and text.brief(call["metadata"]),
        call["failure"] and _failure(call["failure"]),
    ]
    return ", ".join(note for note in notes if isinstance(note, str))


def _failure(failure: Document) -> str:
    return text.brief(f"{failure['exception_type']}: {failure['message']}")


def _time(when: datetime | str | None) -> str | None:
    moment = datetime.fromisoformat(when) if isinstance(when, str) else when
    return notices.moment(moment) if moment else None


def _took(timed: Document) -> str | None:
    if timed["started_at"] and timed["ended_at"]:
        start, end = (datetime.fromisoformat(timed[name]) for name in ("started_at", "ended_at"))
        return notices.duration((end - start).total_seconds())
    return None
