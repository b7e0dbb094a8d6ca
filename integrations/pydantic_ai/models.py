"""A model whose requests are checkpoints."""

from __future__ import annotations

import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

from pydantic_ai import FallbackExceptionGroup, ModelHTTPError, RequestUsage, RunContext
from pydantic_ai.durable_exec import JSON_CODEC, durable_unit_scope, is_non_retryable
from pydantic_ai.messages import ModelMessage, ModelResponse, ModelResponseStreamEvent
from pydantic_ai.models import (
    CompletedStreamedResponse,
    Model,
    ModelRequestContext,
    ModelRequestParameters,
    StreamedResponse,
)
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings

from kitaru_zenml.authoring.agents import Invocation, Relay
from kitaru_zenml.authoring.agents.contexts import plain
from kitaru_zenml.authoring.agents.providers import may_pass
from kitaru_zenml.authoring.pricing import count_request

from . import connections, conversations, tools
from .streams import LiveStream


class RecordedModel(WrapperModel):
    """PydanticAI's own durable model holds a stream back until it has ended, so this takes its place."""

    def __init__(self, wrapped: Model, invocation: Invocation, ctx: RunContext[Any]) -> None:
        super().__init__(wrapped)
        connections.keep_apart(wrapped)
        self._invocation = invocation
        self._ctx = ctx

    @classmethod
    def around(cls, model: Model, invocation: Invocation, ctx: RunContext[Any]) -> Model:
        inner = model
        while isinstance(inner, WrapperModel):
            if isinstance(inner, cls) and inner._invocation is invocation:
                inner._ctx = ctx
                return model
            inner = inner.wrapped
        return cls(model, invocation, ctx)

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        request = (messages, model_settings, model_request_parameters)
        return await self._record(*request, lambda: self.wrapped.request(*request))

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncGenerator[StreamedResponse]:
        request = (messages, model_settings, model_request_parameters)
        opened: list[StreamedResponse] = []

        async def record(relay: Relay[ModelResponseStreamEvent, ModelResponse]) -> ModelResponse:
            async def send() -> ModelResponse:
                async with self.wrapped.request_stream(*request, run_context) as stream:
                    opened.append(stream)
                    async for event in stream:
                        relay.send(event)
                        if stream.cancelled:
                            break
                return stream.get()

            return await self._record(*request, send, may_retry=lambda: not relay.has_sent)

        async with Relay(record) as relay:
            if relay.has_sent:
                yield LiveStream(opened[-1], relay)
            else:
                response = relay.result()
                _, parameters = self.wrapped.prepare_request(model_settings, model_request_parameters)
                yield CompletedStreamedResponse(
                    response, model_request_parameters=parameters, replay_events=True
                )

    async def compact_messages(
        self, request_context: ModelRequestContext, *, instructions: str | None = None
    ) -> ModelResponse:
        async def compact() -> Any:
            response = await self.wrapped.compact_messages(request_context, instructions=instructions)
            return conversations.dump(counted(response, self.wrapped))

        return conversations.load(await self._invocation.operation("compaction", {}, compact, is_step=True))

    async def count_tokens(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> RequestUsage:
        async def count() -> Any:
            usage = await self.wrapped.count_tokens(messages, model_settings, model_request_parameters)
            return JSON_CODEC.dump(RequestUsage, usage)

        usage: RequestUsage = JSON_CODEC.load(
            RequestUsage, await self._invocation.operation("tokens", {}, count)
        )
        return usage

    async def _record(
        self,
        messages: list[ModelMessage],
        settings: ModelSettings | None,
        parameters: ModelRequestParameters,
        send: Callable[[], Awaitable[ModelResponse]],
        may_retry: Callable[[], bool] = lambda: True,
    ) -> ModelResponse:
        async def body() -> Any:
            asked, began = datetime.now(UTC), time.perf_counter()
            with durable_unit_scope():
                response = await send()
            # PydanticAI would time the request itself, and a replayed one would come out otherwise.
            response.request_timestamp = response.request_timestamp or asked
            response.duration = response.duration or timedelta(seconds=time.perf_counter() - began)
            return conversations.dump(counted(response, self.wrapped))

        # The run's own messages: in those that are sent, instructions may have become user prompts.
        said = self._ctx.messages
        start = conversations.start_of_new(said)
        sent = messages[conversations.start_of_new(messages) if self._invocation.turn else 0 :]
        schemas = (*parameters.function_tools, *parameters.output_tools)
        context = {
            "instructions": conversations.instructions(parameters.instruction_parts or (), sent),
            "system_prompts": conversations.unspoken(sent),
            "model": self.wrapped.model_id,
            "settings": settings,
            "tools": {
                tool.name: {"description": tool.description, "parameters": tool.parameters_json_schema}
                for tool in schemas
            },
            "native_tools": parameters.native_tools,
            "output": parameters.output_object,
        }
        tools.note_recorded_request()
        recorded = await self._invocation.model_request(
            conversations.spoken(said[start:]),
            body,
            earlier=lambda: conversations.spoken(said[:start]),
            context=plain(context),
            coerce=conversations.from_override,
            may_retry=may_retry,
        )
        return conversations.load(recorded)


def is_retryable(error: Exception) -> bool:
    if isinstance(error, FallbackExceptionGroup):
        return any(map(is_retryable, error.exceptions))
    if isinstance(error, ModelHTTPError) and 400 <= error.status_code < 500:
        return may_pass(error.status_code)
    return not is_non_retryable(error)


def counted(response: ModelResponse, model: Model) -> ModelResponse:
    """Count the response against the running checkpoint."""
    usage = response.usage
    count_request(
        response.model_name or model.model_name,
        response.pricing_provider or response.provider_name or model.system,
        usage.input_tokens,
        usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
    )
    return response
