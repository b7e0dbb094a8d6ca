"""What an answer must be, whether a person or a test gives it."""

from __future__ import annotations

import json
from typing import Any

from kitaru_zenml.engine.gates import PendingWait
from kitaru_zenml.engine.history import Entry
from kitaru_zenml.errors import KitaruUsageError, KitaruWaitValidationError
from kitaru_zenml.runtime.typed_json import as_json

# The size of the column that holds an answer in ZenML's database.
MAX_ANSWER = 65_535


def as_answer(value: Any) -> Any:
    value = as_json(value, "The answer")
    if len(json.dumps(value)) > MAX_ANSWER:
        raise KitaruUsageError(
            f"The answer is longer than {MAX_ANSWER:,} bytes of JSON. The gate stays open."
        )
    return value


def check_fit(gate: PendingWait, answer: Any) -> None:
    import jsonschema  # slow, and only an answer needs it

    try:
        jsonschema.validate(answer, gate.schema)
    except jsonschema.ValidationError as error:
        raise _misfit(gate.name, f"at {error.json_path}, {error.message[:500]}") from None


def check_verdict(gate: Entry, given_after: int) -> None:
    """Raise if the flow refused the answer. A validator of the schema's class can run only in its process."""
    verdict = next((attempt for attempt in gate.attempts if attempt.seq > given_after), None)
    if verdict and verdict.kind == "rejected":
        raise _misfit(gate.name, verdict.fields["reason"])


def _misfit(gate: str, reason: str) -> KitaruWaitValidationError:
    return KitaruWaitValidationError(f"The answer does not fit gate {gate}: {reason}. The gate stays open.")
