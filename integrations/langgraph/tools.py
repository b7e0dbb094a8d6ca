"""Records `BaseTool.run` and `arun`, through which every LangChain tool is called."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langchain_core.tools.base import _format_output
from langgraph.errors import ParentCommand

from kitaru_zenml.authoring.agents.invocations import as_name
from kitaru_zenml.authoring.agents.settings import CallSettings
from kitaru_zenml.engine.scopes import Scope

from . import positions, values
from .calls import Recorded
from .positions import Position, Run


def run(
    position: Position, call: Callable[..., Any], tool: BaseTool, tool_input: Any, *args: Any, **options: Any
) -> Any:
    call_id = options.get("tool_call_id")
    scope, settings = _scope(call_id), position.run.settings.tool(tool.name)
    if settings is None:
        with positions.at(position, scope):
            return call(tool, tool_input, *args, **options)

    def body() -> Any:
        try:
            return _stored(call(tool, tool_input, *args, **options), tool, call_id)
        except ParentCommand as raised:
            return values.Jump.of(raised)

    with positions.at(position, scope):
        return _rebuilt(_claim(position, scope, settings, tool, tool_input).run(body), tool, call_id)


async def run_async(
    position: Position,
    call: Callable[..., Awaitable[Any]],
    tool: BaseTool,
    tool_input: Any,
    *args: Any,
    **options: Any,
) -> Any:
    call_id = options.get("tool_call_id")
    scope, settings = _scope(call_id), position.run.settings.tool(tool.name)
    if settings is None:
        with positions.at(position, scope):
            return await call(tool, tool_input, *args, **options)

    async def body() -> Any:
        try:
            return _stored(await call(tool, tool_input, *args, **options), tool, call_id)
        except ParentCommand as raised:
            return values.Jump.of(raised)

    with positions.at(position, scope):
        return _rebuilt(
            await _claim(position, scope, settings, tool, tool_input).run_async(body), tool, call_id
        )


def _scope(call_id: str | None) -> Scope:
    return positions.scope_for("tool", call_id) if call_id else positions.active_scope()


def _claim(position: Position, scope: Scope, settings: CallSettings, tool: BaseTool, given: Any) -> Recorded:
    sent = _without_injected(position.run, tool, given) if isinstance(given, dict) else {"input": given}
    sees_runtime = isinstance(given, dict) and len(sent) < len(given)
    return Recorded(
        position.run,
        scope,
        f"{as_name(tool.name)}_tool",
        sent,
        settings,
        context=position.state + (position.run.given if sees_runtime else ""),
        function=getattr(tool, "func", None) or getattr(tool, "coroutine", None),
    )


def _without_injected(run: Run, tool: BaseTool, given: dict[str, Any]) -> dict[str, Any]:
    """LangChain would work out the schema's annotations again for each call."""
    key = id(tool), *given
    if key not in run.sent_names:
        run.sent_names[key] = tool, list(tool._filter_injected_args(given))
    return {name: given[name] for name in run.sent_names[key][1]}


def _stored(result: Any, tool: BaseTool, call_id: str | None) -> Any:
    """The tool's own result, where the message around it adds nothing."""
    if type(result) is ToolMessage and result == _rebuilt(result.content, tool, call_id):
        return result.content
    return values.pack(result)


def _rebuilt(stored: Any, tool: BaseTool, call_id: str | None) -> Any:
    return _format_output(values.unpack(stored), None, call_id, tool.name, "success")
