"""LangGraph graphs, durable node by node and call by call."""

from kitaru_zenml.authoring.agents import CheckpointConfig, needs_extra

with needs_extra("langgraph", "The LangGraph adapter"):
    from .runner import KitaruGraphRunner

__all__ = ["CheckpointConfig", "KitaruGraphRunner"]
