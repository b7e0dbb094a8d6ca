"""Stands in for a model, so that the example needs no key."""

import json
import re
from typing import Any, Self

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult


class ScriptedModel(BaseChatModel):
    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Any, **options: Any) -> Self:
        return self

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **options: Any
    ) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=_respond(messages))])


def _respond(messages: list[BaseMessage]) -> AIMessage:
    order, last = int(re.findall(r"order (\d+)", messages[1].text)[0]), messages[-1]
    if not isinstance(last, ToolMessage):
        return _call("find_order", order=order)
    if last.name == "find_order" and "damaged" in last.text:
        return _call("refund", order=order, amount=json.loads(last.text)["paid"])
    if last.name == "refund" and last.status == "success":
        return AIMessage(f"We are sorry, and have {last.text}.")
    return AIMessage("We cannot refund this order. A colleague will be in touch.")


def _call(name: str, **arguments: Any) -> AIMessage:
    return AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": name}])
