"""What a comparison gives."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal

from kitaru_zenml.engine.usage import Usage
from kitaru_zenml.operations.comparing.values import Change

Verdict = Literal["same", "reused", "changed", "moved", "only_a", "only_b"]


@dataclass(frozen=True)
class Delta:
    """What B spent less what A spent."""

    # In checkpoints. Calls that ran together each count, and waits do not.
    seconds: float
    input_tokens: int
    output_tokens: int
    # None if the price of any request is unknown.
    cost_usd: float | None


@dataclass(frozen=True)
class CallSide:
    name: str
    status: str
    # "replay", "override" or "cache" if the body did not run.
    reused: str | None
    attempts: int
    seconds: float
    usage: Usage | None


@dataclass(frozen=True)
class CallDiff:
    name: str
    # "checkpoint", "step", "gate", "timer", or "value" for what the flow read, such as memory.
    kind: str
    # How many calls lie around it.
    depth: int
    verdict: Verdict
    a: CallSide | None
    b: CallSide | None
    changes: list[Change]
    # None for a wait, and where either side reused the call. It leaves out reused calls inside it.
    delta: Delta | None

    @property
    def differs(self) -> bool:
        return self.verdict not in ("same", "reused")


@dataclass(frozen=True)
class Side:
    exec_id: str
    flow_name: str
    status: str
    original_exec_id: str | None
    has_journal: bool
    # From its start to its end, waits included. None until it has ended.
    seconds: float | None
    usage: Usage | None


@dataclass(frozen=True)
class ExecutionDiff:
    """Where two executions part, and how their values, time, tokens and cost differ."""

    a: Side
    b: Side
    # Time and cost aside. None if nothing differs in what could be compared, but a journal is missing.
    same: bool | None
    # The name of the first call that differs, and its place in `calls`.
    parts_at: str | None
    parts_at_index: int | None
    # In the flow's arguments, status, failure and result.
    changes: list[Change]
    # Over the calls that neither side reused. None without both journals.
    delta: Delta | None
    # What limits the comparison.
    notes: list[str]
    calls: list[CallDiff]

    @property
    def counts(self) -> dict[str, int]:
        """The number of calls, by verdict."""
        return dict(Counter(call.verdict for call in self.calls))

    def document(self) -> dict[str, Any]:
        """As plain JSON."""
        return {"counts": self.counts, **_plain(self)}


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, Usage):
        return value.fields()
    if hasattr(value, "__dataclass_fields__"):
        return {name: _plain(item) for name, item in vars(value).items()}
    return value
