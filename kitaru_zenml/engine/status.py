"""The statuses of an execution."""

from enum import StrEnum

# A call's status, by the kind of its last attempt's record.
CALL_STATUSES = {"done": "completed", "failed": "failed", "abandoned": "cancelled"}


class ExecutionStatus(StrEnum):
    RUNNING = "running"
    PAUSED = "paused"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"
    CRASHED = "crashed"
