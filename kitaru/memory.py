"""Versioned values that outlive an execution. See `docs/memory.md`."""

from kitaru_zenml.authoring.memory import configure, delete, get, history, list, set
from kitaru_zenml.runtime.memories.memory_models import MemoryEntry

__all__ = ["MemoryEntry", "configure", "delete", "get", "history", "list", "set"]
