"""Flows in tests: in memory, with no ZenML. See `docs/testing.md`."""

from kitaru_zenml.testing.answers import PAUSE, TIMEOUT
from kitaru_zenml.testing.outcomes import CallOutcome, GateOutcome, Outcome
from kitaru_zenml.testing.replays import ReplayDifference, replay
from kitaru_zenml.testing.sandbox import Sandbox, run

__all__ = [
    "PAUSE",
    "TIMEOUT",
    "CallOutcome",
    "GateOutcome",
    "Outcome",
    "ReplayDifference",
    "Sandbox",
    "replay",
    "run",
]
