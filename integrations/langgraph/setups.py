"""What a graph is given, and what an agent sends its model. A check sees these without running a node."""

from __future__ import annotations

import inspect
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool

from kitaru_zenml.authoring.agents import contexts

from . import values
from .positions import Graph, Run

# A flow may give a graph a larger state each time, and all of them would be stored.
_MAX_INPUT = 1 << 16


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
    node = graph.nodes[name].bound
    if id(node) not in run.setups:
        given = inspect.getclosurevars(node.func).nonlocals  # type: ignore[attr-defined]
        prompt, output, model = given["system_message"], given["initial_response_format"], given["model"]
        parts = {
            "instructions": prompt and prompt.content,
            "settings": {**getattr(model, "_identifying_params", {}), **getattr(model, "kwargs", {})},
            "tools": dict(map(_described, given["default_tools"])),
            "output": output and _schema(output.schema),
        }
        execution = run.scope.execution
        ids = {key: contexts.keep(execution, key, part) for key, part in parts.items() if part}
        run.setups[id(node)] = node, ids
    return run.setups[id(node)][1]


def _described(tool: BaseTool | dict[str, Any]) -> tuple[str, Any]:
    if isinstance(tool, dict):  # one that the provider runs, whose settings may hold credentials
        return str(tool.get("name") or tool.get("type")), contexts.without_credentials(tool)
    function = convert_to_openai_tool(tool).get("function", {})
    return tool.name, {"description": tool.description, "parameters": function.get("parameters")}


def _schema(output: Any) -> Any:
    return output.model_json_schema() if hasattr(output, "model_json_schema") else output
