"""PydanticAI's messages in the forms that are recorded."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pydantic_ai.durable_exec import JSON_CODEC
from pydantic_ai.messages import InstructionPart, ModelMessage, ModelRequest, ModelResponse, TextPart

from kitaru_zenml.runtime.launching.programs import from_json

# The kinds of part that identify a request. The rest, such as system prompts, are its context.
_SPOKEN = frozenset({"user-prompt", "text", "tool-call", "tool-return", "retry-prompt", "retry-feedback"})
_STABLE_FIELDS = ("tool_name", "args", "content")


def start_of_new(messages: Sequence[ModelMessage]) -> int:
    """The index after the last response."""
    index = len(messages)
    while index and not isinstance(messages[index - 1], ModelResponse):
        index -= 1
    return index


def spoken(messages: Sequence[ModelMessage]) -> list[dict[str, Any]]:
    """What was said, without ids, times or instructions."""
    return [_stable(part) for message in messages for part in message.parts if part.part_kind in _SPOKEN]


def unspoken(messages: Sequence[ModelMessage]) -> list[Any]:
    return [_stable(part) for message in messages for part in message.parts if part.part_kind not in _SPOKEN]


def instructions(parts: Sequence[InstructionPart], messages: Sequence[ModelMessage]) -> list[str]:
    """Each once, though a request as a rule repeats the parts."""
    carried = (message.instructions for message in messages if isinstance(message, ModelRequest))
    joined = "\n\n".join(part.content for part in parts)
    return list(dict.fromkeys(text.strip() for text in (joined, *carried) if text))


def dump(response: ModelResponse) -> Any:
    return JSON_CODEC.dump(ModelResponse, response)


def load(recorded: Any) -> ModelResponse:
    response: ModelResponse = JSON_CODEC.load(ModelResponse, recorded)
    return response


def from_override(value: Any) -> Any:
    """A replay may give a whole response, or only its text."""
    if isinstance(value, str):
        return dump(ModelResponse([TextPart(value)]))
    return dump(from_json(value, ModelResponse, "The override for a model request"))


def settle_times(messages: Sequence[ModelMessage]) -> None:
    """Give requests the recorded time of a response, in place of the clock's.

    Otherwise a flow that passes the messages to a checkpoint would diverge on resume.
    """
    responses = [message for message in messages if isinstance(message, ModelResponse)]
    if not responses:
        return
    time = responses[-1].timestamp
    for message in reversed(messages):
        if isinstance(message, ModelResponse):
            time = message.request_timestamp or message.timestamp
            continue
        for stamped in (message, *message.parts):
            if hasattr(stamped, "timestamp"):
                stamped.timestamp = time


def _stable(part: Any) -> dict[str, Any]:
    fields = {name: value for name in _STABLE_FIELDS if (value := getattr(part, name, None)) is not None}
    return {"kind": part.part_kind, **fields}
