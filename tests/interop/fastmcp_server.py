"""fastmcp_server.py [FD]: a FastMCP server with awkward tools, on stdio, or over HTTP on the listening socket FD."""

import asyncio
import os
import sys
from pathlib import Path

import uvicorn
from fastmcp import FastMCP
from fastmcp.server.dependencies import get_http_headers
from fastmcp.utilities.types import Image

server = FastMCP("awkward")


@server.tool(annotations={"readOnlyHint": True})
def add(a: int, b: int) -> int:
    """Add two numbers."""
    print("a stray print", flush=True)
    return a + b


@server.tool
def picture() -> Image:
    """Draw something."""
    return Image(data=b"not really", format="png")


@server.tool
def token() -> str:
    """Say which token the client gave."""
    return f"You gave {os.environ.get('TOKEN') or get_http_headers()['x-token']}."


@server.tool
def fail() -> str:
    """Raise an exception."""
    raise ValueError("the shelf is empty")


@server.tool
async def hang(marker: str) -> str:
    """Wait for ever, and leave a file when cancelled."""
    try:
        await asyncio.Event().wait()
    finally:
        Path(marker).touch()
    return "never"


@server.tool
async def await_file(marker: str) -> str:
    """Wait until a file exists."""
    while not Path(marker).exists():
        await asyncio.sleep(0.01)
    return "It is there."


@server.tool
def crash() -> str:
    """Die in the middle of a call."""
    print("out of memory", file=sys.stderr, flush=True)
    os._exit(9)


if sys.argv[1:]:
    uvicorn.run(server.http_app(), fd=int(sys.argv[1]), log_level="warning")
else:
    server.run(show_banner=False)
