"""How two records of one call differ."""

from __future__ import annotations

from typing import Any

from kitaru_zenml.backend.steps import outputs
from kitaru_zenml.engine.history import Entry, History
from kitaru_zenml.engine.masking import Mask
from kitaru_zenml.engine.values import view
from kitaru_zenml.operations import conversations
from kitaru_zenml.operations.comparing.values import (
    Change,
    between,
    between_failures,
    between_stored,
    readable,
)

_UNKEPT = Change("arguments", note="differ in a secret, or past the beginning that the journal keeps")
_EARLIER = Change("arguments", note="differ in the earlier conversation, or in the model's tools or settings")
_SETUP = Change("setup", note="differs in the model, or its instructions, tools or settings")
_UNSEEN = Change("output", note="may differ: ZenML has no matching checksums for these artifacts")


class Calls:
    """It reads one pair of values at a time, and keeps none."""

    def __init__(self, a: History, b: History, mask: Mask, *, is_complete: bool) -> None:
        self._histories = a, b
        # Arguments, errors and code were masked when they were recorded, and results were not.
        self._mask = mask
        self._results_mask = mask if is_complete else None

    def changes(self, a: Entry, b: Entry, statuses: tuple[str, str]) -> list[Change]:
        is_request = self._is_request(a)
        found = self._request(a, b) if is_request else self._arguments(a, b)
        later = [Change("status", "", *statuses)] if statuses[0] != statuses[1] else []
        later += self._failures(a, b)
        later += self._outputs(a, b, is_request)
        if later and not found and not any(map(reuse_of, (a, b))):
            sources = (definition.get("source", "") for definition in self._definitions(a, b))
            later += between("code", next(sources), next(sources), self._mask)
        return found + later

    def _definitions(self, *entries: Entry) -> list[dict[str, Any]]:
        pairs = zip(self._histories, entries, strict=False)
        return [history.definitions.get(entry.details.get("definition", ""), {}) for history, entry in pairs]

    def _is_request(self, entry: Entry) -> bool:
        """An agent's request to its model, or the one checkpoint of a run that is not granular."""
        is_agents = self._definitions(entry)[0].get("function", "").endswith(":agent_call")
        is_named = entry.details["label"].endswith(("_model_request", "_run"))
        return is_agents and is_named and "span" not in entry.details

    def _arguments(self, a: Entry, b: Entry) -> list[Change]:
        if a.details["fingerprint"] == b.details["fingerprint"]:
            return []
        return between_stored("arguments", a.claim.payload(), b.claim.payload(), self._mask) or [_UNKEPT]

    def _request(self, a: Entry, b: Entry) -> list[Change]:
        """By what was said. Ids and times are new in every response, and so in the digest of the history."""
        found = [_SETUP] if a.details.get("context") != b.details.get("context") else []
        if a.details["fingerprint"] == b.details["fingerprint"]:
            return found
        first, second = view(a.claim.payload()), view(b.claim.payload())
        if said := between("arguments", _said(first), _said(second), self._mask):
            return found + said
        # After the first turn, the history is made of calls that have been compared themselves.
        is_opening = a.details["scope"].endswith(("key#turn 1", "key#run 1"))
        if first.get("rest") != second.get("rest") or (is_opening and first != second):
            return [*found, _EARLIER]
        is_cut = isinstance(first.get("messages"), str)
        return [*found, _UNKEPT] if is_cut and first == second else found

    def _failures(self, a: Entry, b: Entry) -> list[Change]:
        # A reused call has only the last of the attempts.
        start = -1 if reuse_of(a) or reuse_of(b) else 0
        first, second = (
            [
                "{type}: {message}".format_map(attempt.fields["error"])
                for attempt in entry.attempts[start:]
                if attempt.kind == "failed"
            ]
            for entry in (a, b)
        )
        return between_failures(first, second, self._mask)

    def _outputs(self, a: Entry, b: Entry, is_request: bool) -> list[Change]:
        if not (a.outcome and b.outcome and a.outcome.kind == b.outcome.kind == "done"):
            return []
        first, second = a.outcome.payload(), b.outcome.payload()
        if first == second:
            return []
        if is_request:
            return between(
                "output", _said({}, readable(first)), _said({}, readable(second)), self._results_mask
            )
        if "span" in a.details:
            return between("output", _spoken(readable(first)), _spoken(readable(second)), self._results_mask)
        if a.kind == "step":
            return self._artifacts(dict(view(first)), dict(view(second)))
        return between_stored("answer" if a.kind == "gate" else "output", first, second, self._results_mask)

    def _artifacts(self, a: dict[str, str], b: dict[str, str]) -> list[Change]:
        first, second = ({name: outputs.checksum(one) for name, one in ids.items()} for ids in (a, b))
        if first == second:
            return []
        first, second = ({name: outputs.view(one) for name, one in ids.items()} for ids in (a, b))
        return between("output", first, second, self._results_mask) or [_UNSEEN]


def reuse_of(entry: Entry) -> str | None:
    return entry.attempts[-1].fields.get("reused") if entry.attempts else None


def _said(arguments: dict[str, Any], response: Any = None) -> list[dict[str, Any]]:
    turns = conversations.turns({"messages": []} | arguments, response)
    return [{f"{turn.role} {turn.tool or ''}".strip(): turn.content} for turn in turns]


def _spoken(written: Any) -> Any:
    """What a graph's node wrote, without the ids that LangChain gives its messages anew in each run."""
    if isinstance(written, list):
        return [_spoken(item) for item in written]
    if not isinstance(written, dict):
        return written
    if written.keys() >= {"content", "type", "id", "response_metadata"}:
        return _said({}, written)
    return {key: _spoken(item) for key, item in written.items()}
