"""A model request and its response as turns, from the JSON that any of the adapters records."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

_ROLES = {
    **dict.fromkeys(("user", "human", "user-prompt"), "user"),
    **dict.fromkeys(("assistant", "ai", "AIMessageChunk", "text"), "model"),
    **dict.fromkeys(("thinking", "reasoning"), "thinking"),
    **dict.fromkeys(("tool", "tool-return", "function_call_output"), "tool result"),
    **dict.fromkeys(("tool-call", "function_call"), "tool call"),
    **dict.fromkeys(("retry-prompt", "retry-feedback"), "retry"),
    **dict.fromkeys(("system", "developer"), "system"),
}
# What a response keeps its items under: PydanticAI, the OpenAI Agents SDK, LangChain, and a transcript.
_LISTS = ("parts", "output", "generations", "calls")
_CONTENTS = ("content", "args", "arguments", "output", "summary")


@dataclass(frozen=True)
class Turn:
    role: str
    content: Any
    tool: str | None = None


def turns(arguments: dict[str, Any], response: Any) -> list[Turn]:
    """Empty unless the call is a model request. The request holds only what was new to the model."""
    sent = arguments.get("messages", arguments.get("prompt"))
    if sent is None:
        return []
    # The journal keeps only the beginning of a long argument, as text.
    asked = list(_turns(sent, "input")) if isinstance(sent, list) else [Turn("input", sent)]
    return asked if response is None else [*asked, *_turns(response, "model")]


def _turns(item: Any, otherwise: str) -> Iterator[Turn]:
    if isinstance(item, list):
        for one in item:
            yield from _turns(one, otherwise)
    elif not isinstance(item, dict):
        yield Turn(otherwise, item)
    elif "call" in item:
        result = item.get("result", item.get("error"))
        is_response = "_model_request" in str(item["call"])
        yield from _turns(result, "model") if is_response else [Turn("tool result", result)]
    elif role := _role(item):
        yield from _message(item, role)
    elif inner := next((item[key] for key in _LISTS if isinstance(item.get(key), list)), item.get("message")):
        yield from _turns(inner, otherwise)
    else:
        yield Turn(otherwise, item)


def _role(item: dict[str, Any]) -> str | None:
    names = (str(item.get(key)) for key in ("role", "part_kind", "kind", "type"))
    return next((_ROLES[name] for name in names if name in _ROLES), None)


def _message(item: dict[str, Any], role: str) -> Iterator[Turn]:
    content = next((item[key] for key in _CONTENTS if item.get(key) is not None), "")
    if role == "tool call" and isinstance(content, str):
        with suppress(ValueError, RecursionError):
            content = json.loads(content)
    if role.startswith("tool"):
        yield Turn(role, content, item.get("tool_name") or item.get("name"))
        return
    for block in content if isinstance(content, list) else [content]:
        fields = block if isinstance(block, dict) else {}
        # LangChain repeats these blocks under `tool_calls`.
        if block and fields.get("type") not in ("tool_use", "tool_call", "function_call"):
            yield Turn(role, fields.get("text", block))
    calls = item.get("tool_calls")
    for call in calls if isinstance(calls, list) else ():
        named = call if isinstance(call, dict) else {}
        yield Turn("tool call", named.get("args", call), named.get("name"))
