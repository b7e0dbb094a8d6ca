"""Flows in tests: in memory, with no ZenML. See `docs/testing.md`."""

from kitaru_zenml.testing.outcomes import CallOutcome, GateOutcome, Outcome

__all__ = ["CallOutcome", "GateOutcome", "Outcome"]
