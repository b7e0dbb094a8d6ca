"""The JSON form of an execution for a reader with little room: the whole in brief, and a call at a time."""

from __future__ import annotations

from collections import Counter
from dataclasses import asdict, replace
from datetime import UTC, datetime
from typing import Any

from kitaru_zenml.errors import KitaruNotFoundError
from kitaru_zenml.operations import documents
from kitaru_zenml.operations.comparing.models import ExecutionDiff
from kitaru_zenml.operations.models import Execution
from kitaru_zenml.operations.timelines import Row, Timeline


def listed(one: Execution) -> dict[str, Any]:
    gate, failure = one.pending_wait, one.failure
    return _told(
        documents.summary(one)
        | {
            "pending_wait": gate and {"name": gate.name, "question": gate.question},
            "failure": failure and {"exception_type": failure.exception_type, "message": failure.message},
        }
    )


def execution(one: Timeline) -> dict[str, Any]:
    return _told(
        documents.summary(one)
        | {
            "answer_rejected": one.rejection,
            "sleeps_until": one.wakes_at and datetime.fromtimestamp(one.wakes_at, UTC),
            "has_journal": one.has_journal,
            "calls": Counter(call.status for call in one.rows),
            "failed_calls": [call.name for call in one.rows if call.status == "failed"],
            "arguments": one.arguments,
            "metadata": one.metadata,
            "gates": [asdict(gate) for gate in one.gates],
            "result": one.result_view,
        }
    )


def row(call: Row) -> dict[str, Any]:
    plain = "seq name kind type depth status reused answered_by answered_at"
    return _told(
        {name: getattr(call, name) for name in plain.split()}
        | {
            "attempts": len(call.stretches),
            "seconds": round(call.seconds, 3),
            "usage": call.usage and call.usage.fields(),
        }
    )


def call(one: Timeline, which: str | int) -> dict[str, Any]:
    """`which` is the call's name, or its place in the journal."""
    seq = next((call.seq for call in one.rows if which in (call.name, call.seq)), None)
    if seq is None:
        known = ", ".join(call.name for call in one.rows) or "none"
        raise KitaruNotFoundError(f"Execution {one.exec_id} has no call {which!r}. Its calls: {known}.")
    detail = one.call(seq)
    failures = {number: {"error": asdict(failure)} for number, failure in detail.failures.items()}
    return row(detail.row) | {
        "arguments": detail.arguments,
        "attempts": [
            {"state": attempt.state, "seconds": round(attempt.end - attempt.start, 3)}
            | failures.get(number, {})
            for number, attempt in enumerate(detail.row.stretches, 1)
        ],
        **({"output": detail.output} if detail.has_output else {}),
        "conversation": [_told(vars(turn)) for turn in detail.conversation],
        "metadata": detail.metadata,
    }


def differences(diff: ExecutionDiff) -> dict[str, Any]:
    """Of the calls, only those that differ."""
    document = replace(diff, calls=[call for call in diff.calls if call.differs]).document()
    del document["parts_at_index"]
    return document | {"counts": diff.counts}


def _told(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
