"""Records the requests of every LangChain chat model."""

from __future__ import annotations

import contextvars
import queue
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.messages.ai import add_ai_message_chunks
from langchain_core.outputs import ChatGeneration, ChatResult

from kitaru_zenml.authoring.agents import Relay
from kitaru_zenml.authoring.agents.invocations import as_name
from kitaru_zenml.authoring.agents.providers import pool_by_loop
from kitaru_zenml.authoring.pricing import count_request
from kitaru_zenml.runtime.launching.programs import from_json

from . import positions, values
from .calls import Recorded
from .positions import Position

Messages = list[BaseMessage]
# Where LangChain's OpenAI and Anthropic models keep their async SDK clients.
_SDK_CLIENTS = ("root_async_client", "_async_client")


def generate(
    position: Position,
    send: Callable[..., ChatResult],
    model: BaseChatModel,
    messages: Messages,
    **options: Any,
) -> ChatResult:
    request = _Request(position, model, messages, options)

    def body() -> Any:
        # A model that wraps another makes one request, not two.
        with positions.at(None):
            return request.stored(send(model, messages, **options))

    return _as_result(request.call.run(body))


async def generate_async(
    position: Position,
    send: Callable[..., Awaitable[ChatResult]],
    model: BaseChatModel,
    messages: Messages,
    **options: Any,
) -> ChatResult:
    request = _Request(position, model, messages, options)

    async def body() -> Any:
        with positions.at(None):
            return request.stored(await send(model, messages, **options))

    return _as_result(await request.call.run_async(body))


def stream(
    position: Position,
    send: Callable[..., Any],
    model: BaseChatModel,
    input: Any,
    config: Any = None,
    **options: Any,
) -> Iterator[Any]:
    """The request runs on a thread, so that its reader is not inside the checkpoint."""
    request = _Request(position, model, model._convert_input(input).to_messages(), options)
    shown: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def body() -> Any:
        with positions.at(None):
            for chunk in send(model, input, config, **options):
                request.chunks.append(chunk)
                shown.put(chunk)
        return request.joined()

    with ThreadPoolExecutor(1) as thread:
        whole = thread.submit(contextvars.copy_context().run, request.call.run, body)
        whole.add_done_callback(lambda _: shown.put(None))
        yield from iter(shown.get, None)
    yield from request.unseen(whole.result())


async def stream_async(
    position: Position,
    send: Callable[..., Any],
    model: BaseChatModel,
    input: Any,
    config: Any = None,
    **options: Any,
) -> AsyncIterator[Any]:
    request = _Request(position, model, model._convert_input(input).to_messages(), options)

    async def body() -> Any:
        with positions.at(None):
            async for chunk in send(model, input, config, **options):
                request.chunks.append(chunk)
                relay.send(chunk)
        return request.joined()

    relay: Relay[Any, Any] = Relay(lambda _: request.call.run_async(body))
    async with relay:
        async for chunk in relay:
            yield chunk
    for chunk in request.unseen(relay.result()):
        yield chunk


class _Request:
    def __init__(
        self, position: Position, model: BaseChatModel, messages: Messages, options: dict[str, Any]
    ) -> None:
        run, settings = position.run, position.run.settings.model
        self.chunks: list[Any] = []
        for name in _SDK_CLIENTS:
            if hasattr(type(model), name) or name in vars(model):
                pool_by_loop(model, name, "_client")
        sent = {name: value for name, value in options.items() if name != "run_manager"}
        self._params = model._get_ls_params(**sent)
        start = len(messages)
        while start and not isinstance(messages[start - 1], AIMessage):
            start -= 1
        new = [values.spoken(message) for message in messages[start:]]
        rest = [run.digest.of_conversation(messages[:start]), dict(self._params), sent]
        self.call = Recorded(
            run,
            positions.active_scope(),
            f"{as_name(run.settings.name)}_model_request",
            {"messages": new, "rest": run.digest(rest)},
            settings,
            coerce=_from_override,
            # What a stream has shown cannot be taken back.
            is_retryable=lambda error: not self.chunks and settings.policy.is_retryable(error),
        )

    def stored(self, result: ChatResult) -> Any:
        first = self._counted(result.generations[0].message)
        return first if len(result.generations) == 1 else result

    def joined(self) -> BaseMessage:
        first, *others = self.chunks
        return self._counted(add_ai_message_chunks(first, *others) if others else first)

    def unseen(self, whole: BaseMessage) -> list[BaseMessage]:
        """A replayed response comes as one chunk."""
        if self.chunks:
            return []
        return [
            whole
            if isinstance(whole, AIMessageChunk)
            else AIMessageChunk(**whole.model_dump(exclude={"type"}))
        ]

    def _counted(self, message: BaseMessage) -> BaseMessage:
        usage, metadata = getattr(message, "usage_metadata", None) or {}, message.response_metadata
        cached = usage.get("input_token_details", {})
        provider = metadata.get("model_provider") or self._params.get("ls_provider")
        count_request(
            metadata.get("model_name") or self._params.get("ls_model_name"),
            provider,
            usage.get("input_tokens", 0),
            usage.get("output_tokens", 0),
            cache_read_tokens=cached.get("cache_read", 0),
            cache_write_tokens=cached.get("cache_creation", 0),
        )
        return message


def _as_result(stored: Any) -> ChatResult:
    return (
        stored if isinstance(stored, ChatResult) else ChatResult(generations=[ChatGeneration(message=stored)])
    )


def _from_override(value: Any) -> Any:
    """A replay may give a whole message, or only its text."""
    return (
        AIMessage(value)
        if isinstance(value, str)
        else from_json(value, AIMessage, "The override for a model request")
    )
