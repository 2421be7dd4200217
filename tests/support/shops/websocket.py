"""The shop as JSON-RPC over a WebSocket."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress

from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed

from tests.support.shops import Shop


class WebSocketShop(Shop):
    greets = True

    @asynccontextmanager
    async def serving(self, **options):
        async with serve(self._connection, "127.0.0.1", 0, **options) as server:
            yield server.sockets[0].getsockname()[1]

    async def _connection(self, socket):
        self.requests.append(socket.request.headers)
        answers = set()
        with suppress(ConnectionClosed):
            if self.greets:
                await socket.send("welcome")
                await socket.send(json.dumps({"method": "news"}))
            async for message in socket:
                answers.add(asyncio.create_task(self._answer(socket, json.loads(message))))
        for answer in answers:
            answer.cancel()

    async def _answer(self, socket, request):
        method, params = request["method"], request["params"]
        reply = {"result": "x" * params["number"] if method == "big" else params}
        if method == "refuse":
            reply = {"error": {"code": 404, "message": "no such order"}}
        if method == "stall":
            await self.stall()
        with suppress(ConnectionClosed):
            await socket.send(json.dumps({"id": request.get("id"), **reply}))
