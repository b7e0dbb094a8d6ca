"""Copies of guardrails that are checkpoints, since they often ask a model of their own."""

from __future__ import annotations

import copy
import inspect
from typing import Any

from agents import GuardrailFunctionOutput, ToolGuardrailFunctionOutput

from kitaru_zenml.authoring.agents.contexts import plain

from . import recordings


def recorded(guardrails: list[Any] | None) -> Any:
    return guardrails and [_recorded(guardrail, order) for order, guardrail in enumerate(guardrails)]


def _recorded(guardrail: Any, order: int) -> Any:
    """`order` tells apart two that share a name and run side by side."""
    name, function = guardrail.get_name(), guardrail.guardrail_function

    async def call(*args: Any) -> Any:
        verdict = function(*args)
        return await verdict if inspect.isawaitable(verdict) else verdict

    async def check(*args: Any) -> Any:
        recording = recordings.current.get()
        if recording is None:
            return await call(*args)
        first, *rest = copy.copy(args[0]), *args[1:]
        if rest:
            ctx, place, checked = first, name, {"agent": rest[0].name, "checked": rest[1]}
        else:  # a tool's guardrail, which is given one object
            ctx = first.context = copy.copy(first.context)
            place = f"{name} {ctx.tool_call_id}"
            checked = {"arguments": ctx.tool_arguments, "output": getattr(first, "output", None)}

        async def run() -> Any:
            return dict(vars(await call(first, *rest)))

        arguments = plain(checked)
        verdict = await recordings.record_call(
            recording.aside, name, f"{place} {order}", arguments, ctx, run, suffix="guardrail"
        )
        return (GuardrailFunctionOutput if rest else ToolGuardrailFunctionOutput)(**verdict)

    clone = copy.copy(guardrail)
    clone.name, clone.guardrail_function = name, check
    return clone
