"""The SDK's items and responses in the forms that are recorded."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any

from agents import Model, ModelResponse, Usage
from agents.items import TResponseStreamEvent
from agents.usage import _NORMALIZED_USAGE_ATTRIBUTE, deserialize_usage, serialize_usage
from openai._models import construct_type
from openai.types import responses
from pydantic import BaseModel

from kitaru_zenml.authoring.agents.contexts import plain
from kitaru_zenml.errors import KitaruUsageError

_DETAILS = ("response_id", "request_id", "raw_usage", "end_turn", "checkpoint_reason")
_INSTRUCTING = ("system", "developer")
_VOLATILE = ("id", "call_id", "status", "provider_data")


def start_of_new(items: Sequence[Any]) -> int:
    """The index after the last item that a model made."""
    index = len(items)
    while index and _is_for_model(items[index - 1]):
        index -= 1
    return index


def spoken(items: Sequence[Any]) -> Any:
    """What was said, without ids or instructions."""
    said = (item for item in plain(items) if item.get("role") not in _INSTRUCTING)
    return [{key: value for key, value in item.items() if key not in _VOLATILE} for item in said]


def instructions(items: Sequence[Any]) -> list[Any]:
    return [item for item in items if _field(item, "role") in _INSTRUCTING]


def arguments_of(text: str | None) -> dict[str, Any]:
    """A model may send what is no JSON object, and to a custom tool it always does."""
    try:
        parsed = json.loads(text or "{}")
    except ValueError:
        parsed = None
    return parsed if isinstance(parsed, dict) else {"input": text}


def dump(response: ModelResponse) -> dict[str, Any]:
    output = [
        item.model_dump(mode="json", by_alias=True, exclude_unset=True, warnings=False)
        if isinstance(item, BaseModel)
        else item
        for item in response._ordered_output()
    ]
    details = {name: value for name in _DETAILS if (value := getattr(response, name)) is not None}
    return {"output": output, "usage": serialize_usage(response.usage), **details}


def load(recorded: dict[str, Any]) -> ModelResponse:
    # As leniently as OpenAI's client reads them, since other providers leave fields out.
    output: Any = [
        construct_type(value=item, type_=responses.ResponseOutputItem) for item in recorded["output"]
    ]
    details: dict[str, Any] = {name: recorded.get(name) for name in _DETAILS}
    usage = deserialize_usage(recorded.get("usage", {}))
    return ModelResponse._from_provider_output(output=output, usage=usage, **details)


def from_override(value: Any) -> Any:
    """A replay may give a whole response, or only its text."""
    if isinstance(value, str):
        content = [{"type": "output_text", "text": value, "annotations": []}]
        message = {"type": "message", "role": "assistant", "status": "completed", "content": content}
        value = {"output": [{"id": "__fake_id__", **message}]}  # the id that the SDK never sends on
    try:
        return dump(load(value))
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise KitaruUsageError(
            f"The override for a model request must be text, or a response such as its artifact: {error}"
        ) from None


def events_of(response: ModelResponse) -> Iterator[TResponseStreamEvent]:
    """A recorded response as a stream, with each text in one piece."""
    for index, item in enumerate(response.output):
        place: dict[str, Any] = {"output_index": index, "sequence_number": 0}
        yield responses.ResponseOutputItemAddedEvent.model_construct(
            type="response.output_item.added", item=item, **place
        )
        for position, part in enumerate(item.content if item.type == "message" else ()):
            if part.type == "output_text":
                yield responses.ResponseTextDeltaEvent(
                    type="response.output_text.delta",
                    delta=part.text,
                    item_id=item.id or "",
                    content_index=position,
                    logprobs=[],
                    **place,
                )
        yield responses.ResponseOutputItemDoneEvent.model_construct(
            type="response.output_item.done", item=item, **place
        )
    whole = responses.Response.model_construct(id=response.response_id, object="response", status="completed")
    whole.output, whole.usage = list(response._ordered_output()), _as_streamed(response.usage)
    whole._request_id = response.request_id
    last = responses.ResponseCompletedEvent(type="response.completed", response=whole, sequence_number=0)
    yield Model.with_turn_decision(
        last, end_turn=response.end_turn, checkpoint_reason=response.checkpoint_reason
    )


def _as_streamed(usage: Usage) -> responses.ResponseUsage:
    streamed = responses.ResponseUsage.model_construct(
        **{
            name: getattr(usage, name)
            for name in responses.ResponseUsage.model_fields
            if hasattr(usage, name)
        }
    )
    object.__setattr__(streamed, _NORMALIZED_USAGE_ATTRIBUTE, usage)
    return streamed


def _is_for_model(item: Any) -> bool:
    kind = _field(item, "type") or ""
    return _field(item, "role") in ("user", *_INSTRUCTING) or kind.endswith(("_output", "_approval_response"))


def _field(item: Any, name: str) -> Any:
    return item.get(name) if isinstance(item, dict) else getattr(item, name, None)
