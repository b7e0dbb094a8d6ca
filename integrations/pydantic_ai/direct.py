"""`kitaru.llm`: one model request with no agent."""

from __future__ import annotations

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

from pydantic_ai.direct import model_request
from pydantic_ai.messages import ModelRequest, ModelResponse
from pydantic_ai.models import Model, infer_model
from pydantic_ai.settings import ModelSettings

from kitaru_zenml.authoring import options
from kitaru_zenml.authoring.agents import needs_extra
from kitaru_zenml.authoring.checkpoints import Checkpoint
from kitaru_zenml.engine.calls import Policy
from kitaru_zenml.errors import KitaruUsageError

from . import connections
from .models import counted, is_retryable

_OLLAMA_ADDRESS = "http://localhost:11434/v1"


def resolve_model(model: str | Model) -> Model:
    """Build any model that PydanticAI can name. `gemini:` means `google:`, and Ollama needs no address."""
    if not isinstance(model, str):
        return model
    provider, _, name = model.partition(":")
    with needs_extra("llm", f"Model {model}"):
        if provider == "ollama" and not os.environ.get("OLLAMA_BASE_URL"):
            from pydantic_ai.providers.ollama import OllamaProvider

            return infer_model(model, lambda _: OllamaProvider(base_url=_OLLAMA_ADDRESS))
        return infer_model(f"google:{name}" if provider == "gemini" else model)


def llm(
    prompt: str,
    *,
    model: str | Model | None = None,
    system: str | None = None,
    temperature: float | None = None,
    max_tokens: int | None = None,
    name: str = "llm",
    retries: int = 0,
) -> str:
    """Ask a model once and give its text. In a flow this is a checkpoint, with tokens and cost.

    Args:
        model: Such as "openai:gpt-4o". By default, the one that `KITARU_DEFAULT_MODEL` names.
        system: The instructions.
        name: The checkpoint's name.
    """
    settings = ModelSettings()
    if temperature is not None:
        settings["temperature"] = temperature
    if max_tokens is not None:
        settings["max_tokens"] = max_tokens

    def ask(prompt: str, system: str | None, model_name: str | None, settings: ModelSettings) -> str:
        # Built here, so that a replay needs no key.
        chosen = model or os.environ.get("KITARU_DEFAULT_MODEL")
        if not chosen:
            raise KitaruUsageError("kitaru.llm() needs model=, or the variable KITARU_DEFAULT_MODEL.")
        built = resolve_model(chosen)
        request = ModelRequest.user_text_prompt(prompt, instructions=system)
        # On a thread, since the caller's may be running an event loop.
        with ThreadPoolExecutor(1) as thread:
            sending = _send(built, request, settings, closes=built is not chosen)
            response = thread.submit(asyncio.run, sending).result()
        return counted(response, built).text or ""

    ask.__name__ = options.name(name, "A model call")
    model_name = model.model_id if isinstance(model, Model) else model
    policy = Policy(options.count(retries, "retries"), is_retryable=is_retryable)
    recorded = Checkpoint(ask, policy=policy, cache=False, label="llm_call", job=None)
    return recorded(prompt, system, model_name, settings)


async def _send(model: Model, request: ModelRequest, settings: ModelSettings, closes: bool) -> ModelResponse:
    """A model that the caller gave stays open, since an agent may be in the middle of a run with it."""
    model._refresh_http_client()
    async with model if closes else nullcontext():
        connections.keep_apart(model)
        return await model_request(model, [request], model_settings=settings)
