"""Records what an MCP server with no id lists, so that a rehearsal does not have to start it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

from pydantic_ai import RunContext
from pydantic_ai.durable_exec import JSON_CODEC
from pydantic_ai.messages import InstructionPart
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.toolsets import ToolsetTool

from kitaru_zenml.authoring.agents import Invocation
from kitaru_zenml.engine.values.classes import derives

from .tools import RecordedCalls

_TOOLS: Any = dict[str, ToolDefinition]
_INSTRUCTIONS: Any = InstructionPart | None


def is_server(toolset: object) -> bool:
    return derives(type(toolset), "pydantic_ai.mcp", "MCPToolset")


@dataclass
class RecordedServer(RecordedCalls):
    invocation: Invocation
    number: int

    async def __aenter__(self) -> Self:
        return self if self.invocation.is_rehearsal else await super().__aenter__()

    async def __aexit__(self, *args: Any) -> bool | None:
        return None if self.invocation.is_rehearsal else await super().__aexit__(*args)

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        server: Any = self.wrapped
        tools: dict[str, ToolsetTool[Any]] = {}

        async def ask() -> Any:
            tools.update(await server.get_tools(ctx))
            return JSON_CODEC.dump(_TOOLS, {name: tool.tool_def for name, tool in tools.items()})

        listed = await self.invocation.listing(f"server {self.number} tools", ask)
        return tools or {
            name: server.tool_for_tool_def(definition, ctx=ctx)
            for name, definition in JSON_CODEC.load(_TOOLS, listed).items()
        }

    async def get_instructions(self, ctx: RunContext[Any]) -> Any:
        async def ask() -> Any:
            return JSON_CODEC.dump(_INSTRUCTIONS, await self.wrapped.get_instructions(ctx))

        return JSON_CODEC.load(
            _INSTRUCTIONS, await self.invocation.listing(f"server {self.number} says", ask)
        )
