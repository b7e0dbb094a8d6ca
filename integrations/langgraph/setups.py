"""What a graph is given, and what an agent sends its model. A check sees these without running a node."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from langchain_core.messages import BaseMessage
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool

from kitaru_zenml.authoring.agents import contexts

from . import values
from .positions import Graph, Run

# A flow may give a graph a larger state each time, and all of them would be stored.
_MAX_INPUT = 1 << 16

# By an agent's model node. To work out its tools' schemas takes longer than to record a request.
_given: WeakKeyDictionary[Callable[..., Any], tuple[Any, dict[str, Any]]] = WeakKeyDictionary()


def is_agent(graph: Graph) -> bool:
    return bool((graph.config or {}).get("metadata", {}).get("ls_integration") == "langchain_create_agent")


def of_input(run: Run, input: Any) -> dict[str, str]:
    """Of a conversation, only the last message: the others may be those of earlier runs."""
    if isinstance(input, dict) and isinstance(messages := input.get("messages"), list):
        last = [values.spoken(one) if isinstance(one, BaseMessage) else one for one in messages[-1:]]
        input = input | {"messages": last}
    return {"prompt": run.scope.execution.keep(input, limit=_MAX_INPUT)}


def of_node(run: Run, graph: Graph, name: str) -> dict[str, str] | None:
    """What `create_agent` was given, which its model node holds in a closure. Middleware may change it."""
    if not (name == "model" and is_agent(graph)):
        return None
    node = graph.nodes[name].bound.func  # type: ignore[attr-defined]
    if node not in run.setups:
        model, parts = _given.get(node) or _given.setdefault(node, _read(node))
        settings = {**getattr(model, "_identifying_params", {}), **getattr(model, "kwargs", {})}
        named = (parts | {"settings": settings}).items()
        run.setups[node] = {key: contexts.keep(run.scope.execution, key, part) for key, part in named if part}
    return run.setups[node]


def _read(node: Callable[..., Any]) -> tuple[Any, dict[str, Any]]:
    given = inspect.getclosurevars(node).nonlocals
    prompt, output = given.get("system_message"), given.get("initial_response_format")
    return given.get("model"), {
        "instructions": prompt and prompt.content,
        "tools": dict(map(_described, given.get("default_tools", ()))),
        "output": output and _schema(output.schema),
    }


def _described(tool: BaseTool | dict[str, Any]) -> tuple[str, Any]:
    if isinstance(tool, dict):  # one that the provider runs, whose settings may hold credentials
        return str(tool.get("name") or tool.get("type")), contexts.without_credentials(tool)
    function = convert_to_openai_tool(tool).get("function", {})
    return tool.name, {"description": tool.description, "parameters": function.get("parameters")}


def _schema(output: Any) -> Any:
    return output.model_json_schema() if hasattr(output, "model_json_schema") else output
