"""Routes each of PydanticAI's durable operations to its kind of record."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic_ai.durable_exec import (
    CapabilityOperationId,
    CapabilityOperationParams,
    DurableOperation,
    DurableOperationBackend,
    ToolsetCallToolId,
    ToolsetGetInstructionsId,
    ToolsetGetToolsId,
    ToolsetValidateToolArgumentsId,
    WorkspaceCallParams,
    durable_unit_scope,
)

from kitaru_zenml.authoring.agents import Invocation

from . import tools

Operation = DurableOperation[Any, Any, Any]


class Backend(DurableOperationBackend[dict[str, Any]]):
    def __init__(self, invocation: Callable[[], Invocation]) -> None:
        self._invocation = invocation

    def bind(self, operation: Operation) -> _Bound:
        return _Bound(operation, self._invocation)

    def config_for_tool(
        self, operation: Operation, *, tool: object | None, tool_name: str
    ) -> dict[str, Any] | Literal[False]:
        # An MCP tool cannot be flow code for PydanticAI, so `Invocation` lets it through instead.
        is_function = getattr(operation.operation_id, "toolset_kind", None) == "function"
        return False if is_function and self._invocation().settings.tool(tool_name) is None else {}

    def registrations(self) -> Sequence[Callable[..., object]]:
        return ()


@dataclass
class _Bound:
    operation: Operation
    invocation: Callable[[], Invocation]

    async def __call__(self, params: Any, *, config: object | None = None) -> Any:
        operation, invocation = self.operation, self.invocation()

        async def run() -> object:
            with durable_unit_scope():
                return operation.result_codec.dump(await operation.handler(params))

        match operation.operation_id:
            case ToolsetCallToolId():
                return await tools.call(invocation, params, operation.handler)
            case ToolsetGetToolsId(toolset_id=toolset):
                recorded = await invocation.operation(f"{toolset} tools", {}, run)
            case ToolsetGetInstructionsId(toolset_id=toolset):
                recorded = await invocation.operation(f"{toolset} instructions", {}, run)
            case ToolsetValidateToolArgumentsId():
                call_id = params.ctx.tool_call_id
                recorded = await invocation.operation(f"{params.name} check", {}, run, call_id=call_id)
            case other:
                name = "operation"
                if isinstance(other, CapabilityOperationId):
                    name = f"{other.capability_id} {other.operation}"
                call_id = params.run_context.tool_call_id
                recorded = await invocation.operation(
                    name, _stable(params), run, call_id=call_id, is_step=True
                )
        return operation.result_codec.load(recorded)


def _stable(params: object) -> dict[str, Any]:
    """The arguments that tell an operation from its neighbours. Larger ones hold volatile fields."""
    if isinstance(params, WorkspaceCallParams):
        return {"call": params.call}
    named = params.arguments if isinstance(params, CapabilityOperationParams) else {}
    return {name: value for name, value in named.items() if isinstance(value, str | int | float)}
