"""An MCP server built with the official SDK. It lists its tools two to a page."""

import os
import sys

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import ListToolsResult
from pydantic import Field


class Paged(MCPServer):
    async def _handle_list_tools(self, context, params):
        tools, start = await self.list_tools(), int((params and params.cursor) or 0)
        more = str(start + 2) if tools[start + 2 :] else None
        return ListToolsResult(tools=tools[start : start + 2], next_cursor=more)


server = Paged("test", log_level="CRITICAL")


@server.tool()
def add(a: int, b: int = Field(1, gt=0)) -> int:
    """Add two integers."""
    return a + b


@server.tool()
def refuse() -> str:
    raise ToolError("no such order")


@server.tool()
def crash() -> str:
    os._exit(1)


@server.tool(name="files.delete")
def delete(path: str) -> str:
    return f"deleted {path}"


if __name__ == "__main__":
    if sys.argv[1:]:
        server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
    else:
        server.run()
