"""A model whose requests are checkpoints."""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from agents import Model, ModelBehaviorError, ModelProvider, ModelResponse, Usage, UserError
from agents.items import TResponseStreamEvent
from agents.models._response_terminal import (
    response_error_event_failure_error,
    response_terminal_failure_error,
)
from agents.usage import _requests_for_response_without_usage, _response_usage_to_usage
from openai import APIStatusError

from kitaru_zenml.authoring.agents import Relay
from kitaru_zenml.authoring.agents.contexts import plain
from kitaru_zenml.authoring.agents.providers import may_pass, pool_by_loop
from kitaru_zenml.authoring.pricing import count_request
from kitaru_zenml.errors import KitaruUsageError

from . import conversations, recordings

_PARAMETERS = list(inspect.signature(Model.get_response).parameters)[1:]
_FORWARDED = (
    "_cleanup_on_run_end",
    "_get_request_settings",
    "close",
    "get_default_model_settings",
    "get_live_input_mode",
    "get_retry_advice",
)
_ENDINGS = ("response.completed", "response.incomplete", "response.failed", "response.error", "error")


class RecordedProvider(ModelProvider):
    def __init__(self, wrapped: ModelProvider) -> None:
        self._wrapped = wrapped

    def get_model(self, model_name: str | None) -> Model:
        return RecordedModel.around(self._wrapped.get_model(model_name))  # type: ignore[no-any-return]


class RecordedModel(Model):
    def __init__(self, wrapped: Model) -> None:
        self._wrapped = wrapped
        self._name = name if isinstance(name := getattr(wrapped, "model", None), str) else None
        vars(self).update((method, getattr(wrapped, method)) for method in _FORWARDED)
        pool_by_loop(wrapped, "_client", "_client")

    @classmethod
    def around(cls, model: Any) -> Any:
        """A model's name is left for the provider."""
        return cls(model) if isinstance(model, Model) and not isinstance(model, cls) else model

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_wrapped"), name)

    async def get_response(self, *args: Any, **kwargs: Any) -> ModelResponse:
        return await self._record(args, kwargs, lambda: self._wrapped.get_response(*args, **kwargs))

    async def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[TResponseStreamEvent]:
        # Held back until the commit, since the agent acts on it.
        ending: list[TResponseStreamEvent] = []

        async def record(relay: Relay[TResponseStreamEvent, ModelResponse]) -> ModelResponse:
            async def send() -> ModelResponse:
                ending.clear()
                finished = []
                async for event in self._wrapped.stream_response(*args, **kwargs):
                    if event.type in _ENDINGS:
                        ending.append(event)
                        continue
                    if event.type == "response.output_item.done":
                        finished.append(event.item)
                    relay.send(event)
                return _response_of(ending[-1] if ending else None, finished)

            return await self._record(args, kwargs, send, may_retry=lambda: not relay.has_sent)

        async with Relay(record) as relay:
            async for event in relay:
                yield event
        response = relay.result()
        for event in ending or conversations.events_of(response):
            yield event

    async def _record(
        self,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        send: Callable[[], Awaitable[ModelResponse]],
        may_retry: Callable[[], bool] = lambda: True,
    ) -> ModelResponse:
        recording = recordings.current.get()
        if recording is None:
            return self._counted(await send())
        invocation = recording.invocation
        request = dict(zip(_PARAMETERS, args, strict=False), **kwargs)

        async def body() -> Any:
            if request.get("conversation_id") and invocation.is_replay:
                raise KitaruUsageError(
                    f"This replay would add items to {request['conversation_id']} a second time. "
                    "Use a session or previous_response_id in a flow that you replay."
                )
            with recordings.using(None):
                return conversations.dump(self._counted(await send()))

        given = request["input"]
        items = [{"role": "user", "content": given}] if isinstance(given, str) else given
        start = conversations.start_of_new(items)
        system_prompts = conversations.instructions(items[start if invocation.turn else 0 :])
        context = {**_setting(request), "system_prompts": system_prompts, "model": self._name}
        recorded = await invocation.model_request(
            conversations.spoken(items[start:]),
            body,
            earlier=lambda: conversations.spoken(items[:start]),
            context=plain(context),
            coerce=conversations.from_override,
            may_retry=may_retry,
        )
        return conversations.load(recorded)

    def _counted(self, response: ModelResponse) -> ModelResponse:
        usage = response.usage
        # LiteLLM's names start with the provider.
        provider, _, name = (self._name or "").rpartition("/")
        count_request(
            name or None,
            provider or ("openai" if type(self._wrapped).__name__.startswith("OpenAI") else None),
            usage.input_tokens,
            usage.output_tokens,
            cache_read_tokens=usage.input_tokens_details.cached_tokens,
        )
        return response


def is_retryable(error: Exception) -> bool:
    if isinstance(error, APIStatusError):
        return may_pass(error.status_code)
    # Such as arguments that do not fit a tool, which would be the same on every attempt.
    return not isinstance(error, UserError | ModelBehaviorError)


def _setting(request: dict[str, Any]) -> dict[str, Any]:
    """What the model is sent beside the conversation."""
    settings = {name: value for name, value in vars(request["model_settings"]).items() if value is not None}
    # The SDK makes up a cache key for each run.
    settings["extra_args"] = {**settings.get("extra_args", {}), "prompt_cache_key": None}
    schema = request["output_schema"]
    return {
        "instructions": request["system_instructions"],
        "stored_prompt": request.get("prompt"),
        "settings": {name: value for name, value in settings.items() if not name.startswith("_")},
        "tools": {
            getattr(tool, "qualified_name", tool.name): {
                "description": getattr(tool, "description", None),
                "parameters": getattr(tool, "params_json_schema", None),
            }
            for tool in request["tools"]
        },
        "handoffs": {handoff.tool_name: handoff.tool_description for handoff in request["handoffs"]},
        "output": schema.json_schema() if schema and not schema.is_plain_text() else None,
    }


def _response_of(ending: Any, finished: list[Any]) -> ModelResponse:
    """Read a stream's last event as the SDK does, so that a broken stream is a failed attempt."""
    if ending is None:
        raise ModelBehaviorError("The model's stream ended with no final response.")
    if ending.type.endswith("error"):
        raise response_error_event_failure_error(ending.type, ending)
    control, response = getattr(ending, "_agents_control", None), ending.response
    reason = control and control.checkpoint_reason
    if (control and control.rejected) or not (ending.type == "response.completed" or reason):
        raise response_terminal_failure_error(ending.type, response)
    usage = Usage(requests=_requests_for_response_without_usage(response))
    return ModelResponse._from_provider_output(
        output=response.output or finished,
        usage=_response_usage_to_usage(response.usage) if response.usage else usage,
        response_id=response.id,
        request_id=getattr(response, "_request_id", None),
        checkpoint_reason=reason,
        end_turn=control and control.end_turn,
    )
