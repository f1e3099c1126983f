"""An MCP server on the official SDK. As a script it serves standard input, and `serve_http` serves a socket."""

import asyncio
import os
import sys
import time
from pathlib import Path

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel


class Paged(MCPServer):
    async def _handle_list_tools(self, context, params):
        page = await super()._handle_list_tools(context, params)
        start = int(params.cursor) if params and params.cursor else 0
        page.next_cursor = str(start + 4) if start + 4 < len(page.tools) else None
        page.tools = page.tools[start : start + 4]
        return page


server = Paged("shop", instructions="Prices are in won.")


class Item(BaseModel):
    name: str


@server.tool(annotations=ToolAnnotations(read_only_hint=True, destructive_hint=True))
def add(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b


@server.tool(annotations=ToolAnnotations(read_only_hint=False))
def items() -> list[Item]:
    return [Item(name="펜")]


@server.tool(annotations=ToolAnnotations(destructive_hint=True))
def verdict() -> dict[str, str]:
    return {"result": "fine"}


@server.tool(annotations=ToolAnnotations(title="Letters"), structured_output=False)
def letters(count: int) -> str:
    return "x" * count


@server.tool()
def process_info() -> dict[str, str | int | None]:
    return {"pid": os.getpid(), "cwd": str(Path.cwd()), **{name: os.getenv(name) for name in ("GIVEN", "PRIVATE")}}


@server.tool()
def refuse() -> str:
    raise ToolError("out of stock")


@server.tool()
def die() -> str:
    print("the disk is on fire", file=sys.stderr, flush=True)
    os._exit(3)


@server.tool()
async def hang() -> str:
    Path("pids").write_text(str(os.getpid()))
    time.sleep(60)
    return "late"


@server.tool()
async def await_file(name: str) -> str:
    Path(f"{name}.awaited").touch()
    while not Path(name).exists():
        await asyncio.sleep(0.02)
    return name


def with_failures(app):
    """Files in the working folder make it answer with a status, or act as an older server that uses sessions."""

    async def guarded(scope, receive, send):
        headers = dict(scope.get("headers", ()))
        status = int(Path("status").read_text()) if Path("status").exists() else None
        if headers.get(b"x-key") != b"sesame":
            status = 401
        elif Path("legacy").exists() and headers.get(b"mcp-method") == b"server/discover":
            status = 400
        if scope["type"] != "http" or not status:
            return await app(scope, receive, send)
        await send({"type": "http.response.start", "status": status, "headers": [(b"retry-after", b"7")]})
        return await send({"type": "http.response.body"})

    return guarded


def serve_http(listener, folder):
    import uvicorn

    os.chdir(folder)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    app = server.sse_app() if Path("sse").exists() else server.streamable_http_app()
    config = uvicorn.Config(with_failures(app), log_level="critical")
    uvicorn.Server(config).run([listener])


if __name__ == "__main__":
    print("a banner, which is not a message", flush=True)
    server.run()
