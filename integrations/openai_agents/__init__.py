"""Agents of the OpenAI Agents SDK, durable call by call."""

from kitaru_zenml.authoring.agents import CheckpointConfig, needs_extra

with needs_extra("openai-agents", "The OpenAI Agents adapter"):
    from . import servers
    from .runners import KitaruRunner

servers.install()

__all__ = ["CheckpointConfig", "KitaruRunner"]
