"""An MCP server made with the official SDK, which speaks the 2026 revision. Run as a program, it serves stdio."""

import asyncio
from contextlib import asynccontextmanager, nullcontext
from typing import Annotated

import mcp_types as types
import uvicorn
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from pydantic import BaseModel, Field


class Person(BaseModel):
    name: str


def build():
    server = MCPServer("sdk", log_level="ERROR")

    @server.tool()
    def stock(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
        return f"7 in {region}"

    @server.tool()
    async def greet(question: str, ctx: Context) -> str | types.InputRequiredResult:
        if answer := (ctx.input_responses or {}).get("who"):
            return f"{ctx.request_state}: {answer.content['name'] if answer.content else answer.action}"
        form = {"type": "object", "properties": {"name": {"type": "string"}}}
        request = types.ElicitRequest(params=types.ElicitRequestFormParams(message=question, requested_schema=form))
        return types.InputRequiredResult(input_requests={"who": request}, request_state=question)

    @server.tool()
    async def interview(ctx: Context) -> str:
        return (await ctx.elicit("Who?", Person)).data.name

    @server.tool()
    async def grow(ctx: Context) -> str:
        server.add_tool(lambda: "hello", name="new")
        await ctx.notify_tools_changed()
        return "grown"

    @server.resource("notes://index")
    def index() -> str:
        return "two folders"

    @server.resource("notes://{folder}/{name}")
    def note(folder: str, name: str) -> str:
        return f"{name} in {folder}"

    @server.prompt()
    def review(code: str) -> str:
        return f"Review {code}"

    @server.completion()
    async def complete(ref, argument, context):
        return types.Completion(values=[f"{argument.value}-{ref.type}"])

    return server


@asynccontextmanager
async def serving_sdk(sock):
    config = uvicorn.Config(build().streamable_http_app(), log_config=None, timeout_graceful_shutdown=0.1)
    server = uvicorn.Server(config)
    server.capture_signals = nullcontext
    task = asyncio.create_task(server.serve([sock]))
    try:
        yield
    finally:
        server.should_exit = True
        await task


if __name__ == "__main__":
    build().run()
