"""Records what MCP servers list, so that a rehearsal needs none of them."""

from __future__ import annotations

import functools
from typing import Any

from agents.mcp import MCPServerSse, MCPServerStdio, MCPServerStreamableHttp, MCPUtil
from mcp.types import Tool

from kitaru_zenml.engine import scopes

from . import recordings


def install() -> None:
    """On import, since a flow connects to its servers before it makes a runner."""
    list_tools = MCPUtil._list_tools_with_span

    async def recorded(server: Any, context: Any, agent: Any) -> list[Tool]:
        recording, tools = recordings.current.get(), None
        if recording is None:
            return await list_tools(server, context, agent)

        async def ask() -> Any:
            nonlocal tools
            tools = await list_tools(server, context, agent)
            return [tool.model_dump(mode="json", by_alias=True, exclude_none=True) for tool in tools]

        # Not by its name, which may hold a path or a token.
        number = next((number for number, one in enumerate(agent.mcp_servers) if one is server), 0)
        listed = await recording.invocation.listing(f"{agent.name} server {number}", ask)
        return list(map(Tool.model_validate, listed)) if tools is None else tools

    MCPUtil._list_tools_with_span = staticmethod(recorded)  # type: ignore[method-assign,assignment]
    for kind in MCPServerStdio, MCPServerSse, MCPServerStreamableHttp:
        kind.connect = _unless_rehearsing(kind.connect)  # type: ignore[method-assign]


def _unless_rehearsing(connect: Any) -> Any:
    @functools.wraps(connect)
    async def connect_for_real(server: Any) -> None:
        scope = scopes.active.get()
        if not (scope and scope.execution.is_rehearsal and scope.call is None):
            await connect(server)

    return connect_for_real
