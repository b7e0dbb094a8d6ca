"""Tokens and cost. An attempt's record holds what that attempt used, so nothing reused is counted twice."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

from kitaru_zenml.engine.journal import Record


@dataclass(frozen=True)
class Usage:
    requests: int = 0
    # Includes the tokens read from and written to the provider's cache.
    input_tokens: int = 0
    output_tokens: int = 0
    # In US dollars, of the requests whose price is known.
    known_cost_usd: float = 0.0
    unpriced_requests: int = 0

    @property
    def cost_usd(self) -> float | None:
        """None if any request's price is unknown."""
        return None if self.unpriced_requests else self.known_cost_usd

    def fields(self) -> dict[str, Any]:
        return asdict(self) | {"cost_usd": self.cost_usd}

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Usage:
        return cls(**{name: fields[name] for name in asdict(cls()) if name in fields})

    @classmethod
    def of(cls, attempts: Iterable[Record]) -> Usage | None:
        """The sum over these attempts, or None if they asked no model."""
        requests = [request for attempt in attempts for request in attempt.fields.get("requests", ())]
        costs = [request["cost_usd"] for request in requests if request["cost_usd"] is not None]
        if not requests:
            return None
        return cls(
            len(requests),
            sum(request["input_tokens"] for request in requests),
            sum(request["output_tokens"] for request in requests),
            round(sum(costs, 0.0), 10),
            len(requests) - len(costs),
        )
