"""Lets flows on different event loops share one model."""

from __future__ import annotations

from pydantic_ai.models import Model
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.wrapper import WrapperModel

from kitaru_zenml.authoring.agents.providers import pool_by_loop

# From a model to its HTTP client: for OpenAI's and Anthropic's SDKs and their like, and for Google's.
_CLIENT_PATHS = (("client", "_client"), ("client", "_api_client", "_async_httpx_client"))


def keep_apart(model: Model) -> None:
    """Give the model's HTTP client a pool for each loop. A client of another make is left as it is."""
    if isinstance(model, WrapperModel):
        keep_apart(model.wrapped)
    elif isinstance(model, FallbackModel):
        for member in model.models:
            keep_apart(member)
    else:
        for path in _CLIENT_PATHS:
            pool_by_loop(model, *path)
