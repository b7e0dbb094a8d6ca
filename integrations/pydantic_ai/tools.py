"""A tool call as a checkpoint whose artifact is the tool's own result."""

from __future__ import annotations

import copy
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from pydantic_ai import RunContext, RunUsage, Tool
from pydantic_ai.durable_exec import JSON_CODEC, CallToolResult, durable_unit_scope
from pydantic_ai.messages import ToolCallPart
from pydantic_ai.toolsets import AbstractToolset, FunctionToolset, ToolsetTool, WrapperToolset

from kitaru_zenml.authoring.agents import Invocation, Outcome
from kitaru_zenml.authoring.pricing import count_request

_RETURNED = ("tool_return", "tool_content_result")
_EMPTY_RETURN = {"kind": "tool_return", "result": None}

_executing: ContextVar[ToolCallPart | None] = ContextVar("kitaru_tool_call", default=None)
# Whether an agent inside the running tool has counted its own requests.
_has_counted: ContextVar[list[bool] | None] = ContextVar("kitaru_has_counted", default=None)


@dataclass
class RecordedCalls(WrapperToolset[Any]):
    """Records the calls of any toolset, even one that replaces itself from step to step."""

    record: Callable[[Any], AbstractToolset[Any]]

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        return await self.record(self.wrapped).call_tool(name, tool_args, ctx, tool)


@contextmanager
def executing(call: ToolCallPart) -> Iterator[None]:
    token = _executing.set(call)
    try:
        yield
    finally:
        _executing.reset(token)


def note_recorded_request() -> None:
    if (counted := _has_counted.get()) is not None:
        counted[:] = [True]


async def call(invocation: Invocation, params: Any, handler: Callable[[Any], Awaitable[Any]]) -> Any:
    """Takes and gives what PydanticAI's operation does."""
    ctx, tool = params.ctx, _function_tool(params)
    name, arguments = _as_sent(params)

    async def run() -> Outcome:
        # A copy of its own, so that what it adds can be told from what the tools beside it add.
        before, usage = copy.copy(ctx.usage), copy.copy(ctx.usage)
        counted: list[bool] = []
        token = _has_counted.set(counted)
        try:
            with durable_unit_scope():
                outcome = _split(await handler(replace(params, ctx=replace(ctx, usage=usage))))
        finally:
            _has_counted.reset(token)
            if counted:
                note_recorded_request()
            elif usage.requests > before.requests:
                _count_unwrapped_agent(usage - before)
        if usage == before:
            return outcome
        return Outcome(outcome.value, {**outcome.extras, "usage": JSON_CODEC.dump(RunUsage, usage - before)})

    outcome = await invocation.tool_call(
        name,
        ctx.tool_call_id,
        arguments,
        run,
        function=tool.function if tool else None,
        sees_state=tool is None or tool.takes_ctx,
        context=None if params.tool_args == arguments else params.tool_args,
    )
    if "usage" in outcome.extras:
        ctx.usage.incr(JSON_CODEC.load(RunUsage, outcome.extras["usage"]))
    return _join(outcome)


def _function_tool(params: Any) -> Tool[Any] | None:
    toolset = getattr(getattr(params, "tool", None), "toolset", None)
    return toolset.tools.get(params.name) if isinstance(toolset, FunctionToolset) else None


def _as_sent(params: Any) -> tuple[str, dict[str, Any]]:
    """The name and arguments that the model gave. Validation may add others, such as a new UUID."""
    sent = _executing.get()
    if sent and sent.tool_call_id == params.ctx.tool_call_id and sent.tool_name.endswith(params.name):
        return sent.tool_name, sent.args_as_dict()
    return params.name, params.tool_args


def _split(result: Any) -> Outcome:
    """PydanticAI's envelope also stands for `ModelRetry` and the like, which are no failed attempts."""
    if result.kind not in _RETURNED:
        return Outcome(JSON_CODEC.dump(CallToolResult, result), {"is_envelope": True})
    if not result.side_effects:
        return Outcome(result.result)
    return Outcome(result.result, {"envelope": JSON_CODEC.dump(CallToolResult, replace(result, result=None))})


def _join(outcome: Outcome) -> Any:
    if "is_envelope" in outcome.extras:
        return JSON_CODEC.load(CallToolResult, outcome.value)
    envelope = JSON_CODEC.load(CallToolResult, outcome.extras.get("envelope", _EMPTY_RETURN))
    return replace(envelope, result=outcome.value)


def _count_unwrapped_agent(added: RunUsage) -> None:
    """Only its totals are known, and not its model."""
    count_request(None, None, added.input_tokens, added.output_tokens)
    for _ in range(added.requests - 1):
        count_request(None, None, 0, 0)
