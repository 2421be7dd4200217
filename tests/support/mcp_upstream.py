"""An MCP server of the 2025 revisions, written by hand so that it starts at once and can misbehave.

Run as a program it speaks stdio, and takes Upstream's options as JSON. `over_http` and `over_sse` are handlers for
`serving.upstream`.
"""

import asyncio
import itertools
import json
import os
import sys
from decimal import Decimal
from pathlib import Path

import msgspec

encode = msgspec.json.Encoder(decimal_format="number").encode
decode = msgspec.json.Decoder(float_hook=Decimal).decode
READ = {"readOnlyHint": True}
FORM = {"type": "object", "properties": {"name": {"type": "string"}}}


def command(**options):
    return [sys.executable, __file__, json.dumps(options)]


def tool(name, **fields):
    return {"name": name, "inputSchema": {"type": "object", "additionalProperties": True}, **fields}


def structured(**data):
    return {"content": [{"type": "text", "text": encode(data).decode()}], "structuredContent": data}


class Upstream:
    def __init__(self, tools=None, page=100, stuck=False, last=None, dies_on_probe=False, ignores_probe=False):
        own = [name.removeprefix("tool_") for name in dir(self) if name.startswith("tool_")]
        self.tools = tools or [tool(name) for name in own]
        self.page, self.stuck, self.dies_on_probe = page, stuck, dies_on_probe
        self.ignores_probe = ignores_probe
        self.last = last or {}
        self.calls, self.cancelled, self.headers, self.answered = [], [], [], []
        self.sessions, self.streams = {}, []
        self.running, self.answers, self.ids = {}, {}, itertools.count(1)
        self.released = asyncio.Event()

    async def tool_echo(self, send, params):
        return structured(**params["arguments"])

    async def tool_answer(self, send, params):
        return params["arguments"]

    async def tool_state(self, send, params):
        return structured(
            pid=os.getpid(), cwd=str(Path.cwd()), env=dict(os.environ), calls=self.calls, cancelled=self.cancelled
        )

    async def tool_meta(self, send, params):
        return structured(**params["_meta"])

    async def tool_big(self, send, params):
        return {"content": [{"type": "text", "text": "x" * params["arguments"]["size"]}]}

    async def tool_wait(self, send, params):
        await self.released.wait()
        return structured(released=True)

    async def tool_release(self, send, params):
        self.released.set()
        return structured()

    async def tool_step(self, send, params):
        for step in range(params["arguments"]["steps"]):
            progress = {"progressToken": params["_meta"]["progressToken"], "progress": step}
            await send({"method": "notifications/progress", "params": progress})
            await self.released.wait()
            self.released.clear()
        return structured(done=True)

    async def tool_grow(self, send, params):
        self.tools.append(tool("new"))
        await send({"method": "notifications/tools/list_changed"})
        return structured()

    async def tool_ask(self, send, params):
        if params["arguments"].get("wait"):
            await self.released.wait()
        number = next(self.ids)
        answer = self.answers[number] = asyncio.Future()
        question = {"message": params["arguments"]["question"], "requestedSchema": FORM}
        await send({"id": number, "method": "elicitation/create", "params": question})
        return structured(**await answer)

    async def tool_crash(self, send, params):
        await send(None)
        raise asyncio.CancelledError

    async def tool_garble(self, send, params):
        return {"content": msgspec.Raw(b"[oops]")}

    async def handle(self, message, send):
        method, params = message.get("method"), message.get("params", {})
        if method is None:
            self.answered.append(message.get("result", {}))
            self.answers.pop(message["id"]).set_result(self.answered[-1])
        elif method == "notifications/cancelled":
            name, task = self.running[params["requestId"]]
            self.cancelled.append(name)
            task.cancel()
        elif "id" in message and not (self.ignores_probe and method == "server/discover"):
            self.running[message["id"]] = params.get("name"), asyncio.current_task()
            await send({"id": message["id"], **await self.reply(method, params, send)})

    async def reply(self, method, params, send):
        if method == "initialize":
            about = {"serverInfo": {"name": "upstream", "version": "1"}, "capabilities": {"tools": {}}}
            return {"result": {"protocolVersion": "2025-11-25", **about}}
        if method == "tools/list":
            start = 0 if self.stuck else int(params.get("cursor") or 0)
            more = {"nextCursor": str(start + self.page)} if start + self.page < len(self.tools) else self.last
            return {"result": {"tools": self.tools[start : start + self.page], **more}}
        if method == "tools/call":
            self.calls.append(params["name"])
            if params["arguments"].pop("after_progress", False):
                progress = {"progressToken": params["_meta"]["progressToken"], "progress": 1}
                await send({"method": "notifications/progress", "params": progress})
            if "error" in params["arguments"]:
                return params["arguments"]
            return {"result": await getattr(self, f"tool_{params['name']}", self.tool_echo)(send, params)}
        if self.dies_on_probe:
            await send(None)
        return {"error": {"code": -32601, "message": "Method not found"}}

    async def over_http(self, request):
        from aiohttp import web

        self.headers.append(request.headers)
        session = request.headers.get("Mcp-Session-Id")
        if request.method != "POST":
            ended = request.method == "DELETE" and self.sessions.pop(session, None)
            return web.Response(status=200 if ended else 405)
        message = decode(await request.read())
        if message.get("method") == "initialize":
            self.sessions[session := os.urandom(8).hex()] = True
        elif session not in self.sessions:
            return web.Response(status=404 if session else 400)
        if "id" not in message or "method" not in message:
            await self.handle(message, None)
            return web.Response(status=202)
        response, send = await event_stream(request, {"Mcp-Session-Id": session})
        await self.handle(message, send)
        return response

    async def over_sse(self, request):
        from aiohttp import web

        self.headers.append(request.headers)
        if request.method == "GET":
            _, self.sessions[session] = await event_stream(request, {}, session := os.urandom(8).hex())
            self.streams.append(asyncio.current_task())
            await asyncio.Future()
        if "session" not in request.query:
            return web.Response(status=405)
        if (send := self.sessions.get(request.query["session"])) is None:
            return web.Response(status=404)
        self.streams.append(asyncio.create_task(self.handle(decode(await request.read()), send)))
        return web.Response(status=202)

    async def over_stdio(self):
        async def send(message):
            if message is None:
                os._exit(1)
            sys.stdout.buffer.write(encode({"jsonrpc": "2.0", **message}) + b"\n")
            sys.stdout.flush()

        print("A banner, which is no message", flush=True)
        while line := await asyncio.to_thread(sys.stdin.buffer.readline):
            self.streams.append(asyncio.create_task(self.handle(decode(line), send)))


async def event_stream(request, headers, session=None):
    from aiohttp import web

    response = web.StreamResponse(headers={"Content-Type": "text/event-stream", **headers})
    await response.prepare(request)
    if session:
        await response.write(f"event: endpoint\ndata: /messages?session={session}\n\n".encode())

    async def send(message):
        if message is None:
            request.transport.abort()
        else:
            await response.write(b"data: " + encode({"jsonrpc": "2.0", **message}) + b"\n\n")

    return response, send


if __name__ == "__main__":
    asyncio.run(Upstream(**json.loads(sys.argv[1])).over_stdio())
