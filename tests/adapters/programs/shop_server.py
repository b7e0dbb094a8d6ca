"""An MCP server on stdio."""

from mcp.server.mcpserver import MCPServer
from world import effect

server = MCPServer("shop")


@server.tool()
def order(item: str) -> str:
    return effect(f"ordered {item}")


server.run()
