"""PydanticAI agents, durable call by call."""

from kitaru_zenml.authoring.agents import CheckpointConfig, needs_extra

with needs_extra("pydantic-ai", "The PydanticAI adapter"):
    from .agents import KitaruAgent
    from .direct import llm, resolve_model

__all__ = ["CheckpointConfig", "KitaruAgent", "llm", "resolve_model"]
