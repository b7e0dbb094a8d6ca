"""Copies of tools whose calls are checkpoints."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Awaitable, Callable
from types import CellType, FunctionType
from typing import TYPE_CHECKING, Any

import agents
from agents import CustomTool, FunctionTool, ShellTool, Tool
from agents.mcp.util import _MCPPolicyInvoker
from agents.tool import (
    _FailureHandlingFunctionToolInvoker,
    _get_function_tool_invoke_context,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext

from kitaru_zenml.errors import KitaruContextError, KitaruSerializationError, KitaruUsageError

from . import conversations, guardrails, recordings, sessions

if TYPE_CHECKING:
    from .clones import Clones

Invoke = Callable[[ToolContext[Any], str], Awaitable[Any]]

# These run at the provider, inside the model's request.
_HOSTED = (
    agents.CodeInterpreterTool,
    agents.FileSearchTool,
    agents.HostedMCPTool,
    agents.ImageGenerationTool,
    agents.ProgrammaticToolCallingTool,
    agents.ToolSearchTool,
    agents.WebSearchTool,
)
_ORIGINAL = "_kitaru_original"


def recorded(tool: Tool, clones: Clones) -> Tool:
    if isinstance(tool, _HOSTED) or (isinstance(tool, ShellTool) and tool.executor is None):
        return tool
    if not isinstance(tool, FunctionTool | CustomTool):
        raise KitaruUsageError(
            f"A {type(tool).__name__} cannot be made durable: a resume would repeat what it did. "
            "Do its work in a function tool."
        )
    if hasattr(tool, _ORIGINAL):
        return tool
    clone = copy.copy(tool)
    setattr(clone, _ORIGINAL, tool)
    if isinstance(clone, CustomTool):
        clone.on_invoke_tool = _checkpointed(clone, clone.on_invoke_tool)
        return clone
    clone.tool_input_guardrails = guardrails.recorded(clone.tool_input_guardrails)
    clone.tool_output_guardrails = guardrails.recorded(clone.tool_output_guardrails)
    invoker: Any = clone.on_invoke_tool
    while isinstance(invoker, _MCPPolicyInvoker):
        invoker = invoker._invoke
    if isinstance(invoker, _FailureHandlingFunctionToolInvoker):
        # The copy has an invoker of its own, and we go beneath it. There an exception has not yet become a
        # message, and the SDK still checks whether validation changes what `needs_approval` was shown.
        inner = invoker._invoke_tool_impl
        outer = _delegating(clone, inner, clones) if clone._is_agent_tool else _checkpointed(clone, inner)
        vars(outer).update(vars(inner))
        invoker._invoke_tool_impl = outer
    elif clone._is_agent_tool:
        raise KitaruUsageError(f"Tool {clone.name} hides its agent behind another on_invoke_tool.")
    else:
        plain = copy.copy(clone)

        def invoke(ctx: ToolContext[Any], text: str) -> Any:
            given: Any = _get_function_tool_invoke_context(plain, ctx)
            return plain.on_invoke_tool(given, text)

        clone.on_invoke_tool = _checkpointed(clone, invoke)
    return clone


def _checkpointed(tool: FunctionTool | CustomTool, inner: Callable[..., Any]) -> Invoke:
    function = getattr(tool, "__wrapped__", None)
    schema = _cells(inner).get("schema") if function else None
    sees_state = schema.cell_contents.takes_context if schema else True

    async def invoke(ctx: ToolContext[Any], text: str) -> Any:
        async def run() -> Any:
            result = inner(ctx, text)
            return await result if inspect.isawaitable(result) else result

        recording = recordings.current.get()
        if recording is None:
            return await run()
        try:
            return await recordings.record_call(
                recording.invocation,
                getattr(tool, "qualified_name", tool.name),
                ctx.tool_call_id,
                conversations.arguments_of(text),
                ctx,
                run,
                function=function,
                sees_state=sees_state,
            )
        except (KitaruSerializationError, KitaruContextError):
            # These end the run. A model that was told of a failure would call a tool that worked again.
            if isinstance(tool, FunctionTool):
                set_function_tool_failure_error_function(tool, None)
            raise

    return invoke


def _delegating(tool: FunctionTool, inner: Any, clones: Clones) -> Invoke:
    """An agent as a tool is flow code, so that it can pause. `as_tool` keeps its agent in a closure."""
    agent = tool._agent_instance = clones.agent(tool._agent_instance)
    cells = _cells(inner)
    if (own := cells["run_config"].cell_contents) is not None:
        config = clones.config(own)
        tool._resolve_agent_tool_run_config = lambda parent: config
    cells.update(
        self=CellType(agent),
        session=CellType(sessions.recorded(cells["session"].cell_contents)),
        resolve_run_config=CellType(tool._resolve_agent_tool_run_config),
    )
    run = FunctionType(inner.__code__, inner.__globals__, closure=tuple(cells.values()))

    async def invoke(ctx: ToolContext[Any], text: str) -> Any:
        recording = recordings.current.get()
        if recording is None:
            return await run(ctx, text)
        nested = recording.nested(agent.name, ctx.tool_call_id)
        async with nested.invocation.running():
            with recordings.using(nested):
                return await run(ctx, text)

    return invoke


def _cells(function: Any) -> dict[str, CellType]:
    return dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
