"""LangGraph's values in the forms that are recorded."""

from __future__ import annotations

import hashlib
import operator
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.messages.base import TextAccessor
from langgraph._internal._config import recast_checkpoint_ns
from langgraph.errors import ParentCommand
from langgraph.pregel._messages import ensure_message_ids
from langgraph.types import Command, Send

from kitaru_zenml.engine.execution import Execution
from kitaru_zenml.engine.values import plain


@dataclass
class StoredSend:
    node: str
    arg: Any
    timeout: Any


@dataclass
class Jump:
    """A `Command` on its way to an outer graph. It travels as an exception, but is a result."""

    command: Any

    @classmethod
    def of(cls, raised: ParentCommand) -> Jump:
        command: Any = raised.args[0]
        # Without its task ids, the address still holds on resume.
        return cls(pack(replace(command, graph=recast_checkpoint_ns(command.graph))))


def pack(value: Any) -> Any:
    if isinstance(value, Send):
        return StoredSend(value.node, pack(value.arg), value.timeout)
    # What `message.text` gives: a string that can also be called, for the sake of old code.
    return str(value) if isinstance(value, TextAccessor) else _each(pack, value)


def unpack(value: Any) -> Any:
    """Raises a recorded jump."""
    if isinstance(value, Jump):
        raise ParentCommand(unpack(value.command))
    if isinstance(value, StoredSend):
        return Send(value.node, unpack(value.arg), timeout=value.timeout)
    return _each(unpack, value)


def _each(change: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, Command):
        return replace(value, update=change(value.update), goto=change(value.goto))
    if type(value) is dict:
        return {key: change(item) for key, item in value.items()}
    return type(value)(map(change, value)) if type(value) in (list, tuple) else value


def with_message_ids(channels: Mapping[str, Any], channel: str, value: Any, seed: uuid.UUID) -> Any:
    """Give messages their ids before a reducer does, since it would give others on resume."""
    writes = [(channel, value)]
    ensure_message_ids(channels, writes, input_run_id=seed)
    value = writes[0][1]
    # LangGraph does not know that a reducer of the user's own calls `add_messages`.
    if getattr(channels.get(channel), "operator", operator.add) is not operator.add:
        for index, item in enumerate(value if isinstance(value, list) else [value]):
            if isinstance(item, BaseMessage) and item.id is None:
                item.id = str(uuid.uuid5(seed, str(index)))
    return value


def spoken(message: BaseMessage) -> dict[str, Any]:
    """What was said, without ids or a provider's metadata."""
    said = {"role": getattr(message, "role", message.type), "content": message.content}
    if calls := getattr(message, "tool_calls", None):
        return {**said, "tool_calls": [{"name": call["name"], "args": call["args"]} for call in calls]}
    return said


class Digests:
    """Fingerprints of values. Each message of a conversation is read only once."""

    def __init__(self, execution: Execution) -> None:
        self._execution = execution
        self._known: dict[int, tuple[BaseMessage, Any, str]] = {}

    def __call__(self, value: Any) -> str:
        return hashlib.sha256(self._execution.masks.named.data(self._canonical(value))).hexdigest()[:32]

    def of_conversation(self, messages: list[BaseMessage]) -> str:
        return hashlib.sha256("".join(map(self._stable, messages)).encode()).hexdigest()[:32]

    def _canonical(self, value: Any) -> bytes:
        # JSON, such as the schemas of many tools, has no message to look for.
        stable = value if plain.freeze(value) else self._stable(value)
        return self._execution.codec.argument(stable).canonical

    def _stable(self, value: Any) -> Any:
        known = self._known.get(id(value))
        if not (known and known[1] is value.content):
            if not isinstance(value, BaseMessage):
                return str(value) if isinstance(value, TextAccessor) else _each(self._stable, value)
            known = self._known[id(value)] = value, value.content, self(spoken(value))
        return known[2]
