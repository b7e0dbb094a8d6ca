"""The user's own checkpointer. The graph works on a copy of the thread, which is written back at the end."""

from __future__ import annotations

from typing import Any
from weakref import WeakKeyDictionary

from langchain_core.runnables import RunnableConfig
from langgraph.channels import DeltaChannel
from langgraph.channels.transcript import TranscriptChannel
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.checkpoint.memory import InMemorySaver

from kitaru_zenml.engine.execution import Execution
from kitaru_zenml.errors import KitaruUsageError

from . import graphs, values
from .positions import Graph, Run

# A replay never writes to a thread. Its later turns go on from what is kept here.
_replayed: WeakKeyDictionary[Execution, dict[tuple[int, str], CheckpointTuple]] = WeakKeyDictionary()


class Thread:
    def __init__(
        self, run: Run, graph: Graph, saver: BaseCheckpointSaver[Any], configurable: dict[str, Any]
    ) -> None:
        _check(graph, configurable)
        self._run, self._saver = run, saver
        self._id = str(configurable["thread_id"])
        self._config: RunnableConfig = {"configurable": {"thread_id": self._id, "checkpoint_ns": ""}}
        self._kept = _replayed.setdefault(run.scope.execution, {})
        self._started_at: str | None = None
        self.copy = InMemorySaver(serde=saver.serde)
        self.copy.get_next_version = saver.get_next_version  # type: ignore[method-assign]

    def read(self) -> str:
        """Fill the copy, and give a digest of it."""
        kept = self._kept.get((id(self._saver), self._id))
        start = (
            _state(kept)
            if kept
            else self._run.constant("thread", lambda: _state(self._saver.get_tuple(self._config)))
        )
        if start is None:
            return ""
        checkpoint, metadata = values.unpack(start)
        self._started_at = checkpoint["id"]
        self.copy.put(self._config, checkpoint, metadata, checkpoint["channel_versions"])
        return self._run.digest(checkpoint["channel_values"])

    def write(self) -> None:
        """Also done on resume, since a checkpointer in memory has lost the turn by then."""
        end = self.copy.get_tuple(self._config)
        assert end
        if self._run.scope.execution.history.is_replay:
            self._kept[id(self._saver), self._id] = end
            return
        checkpoint = end.checkpoint
        checkpoint["id"] = self._run.constant("saved", lambda: checkpoint["id"])
        if self._run.scope.execution.is_rehearsal or self._saver.get_tuple(self._at(checkpoint["id"])):
            return
        head = self._saver.get_tuple(self._config)
        if head and head.checkpoint["id"] != self._started_at:
            raise KitaruUsageError(
                f"Thread {self._id} has changed since this run of {self._run.settings.name} began, so the "
                "run was not added to it. A thread takes one run at a time."
            )
        parent = self._at(self._started_at) if head else self._config
        self._saver.put(parent, checkpoint, end.metadata, checkpoint["channel_versions"])

    def _at(self, checkpoint_id: str | None) -> RunnableConfig:
        return {"configurable": {**self._config["configurable"], "checkpoint_id": checkpoint_id}}


def _state(saved: CheckpointTuple | None) -> Any:
    return saved and values.pack([saved.checkpoint, dict(saved.metadata)])


def _check(graph: Graph, configurable: dict[str, Any]) -> None:
    if "thread_id" not in configurable:
        graphs.refuse(graph, "a checkpointer but no thread_id", "Give one in the config.")
    if configurable.get("checkpoint_id"):
        graphs.refuse(graph, "a checkpoint_id in its config", "To go back, use `kitaru executions replay`.")
    # Their state lies outside the thread's last checkpoint.
    if any(isinstance(channel, DeltaChannel | TranscriptChannel) for channel in graph.channels.values()):
        graphs.refuse(graph, "a checkpointer and a delta or transcript channel", "Use a plain reducer.")
    if any(inner.checkpointer is True for inner in graphs.with_subgraphs(graph)):
        graphs.refuse(graph, "a subgraph with checkpointer=True", "Keep that state in the outer graph.")
