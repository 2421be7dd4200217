"""The shop on grpcio."""
# ruff: noqa: N802

from contextlib import asynccontextmanager
from pathlib import Path

import grpc
from google.protobuf.wrappers_pb2 import StringValue
from grpc_reflection.v1alpha.reflection import enable_server_reflection

from tests.support.shops import Shop

PROTO = Path(__file__).with_name("shop.proto")
messages, services = grpc.protos_and_services("tests/support/shops/shop.proto")


class GrpcShop(Shop, services.ShopServicer):
    async def Echo(self, item, context):
        self.requests.append({**dict(context.invocation_metadata()), "remaining": context.time_remaining()})
        return item

    async def Refuse(self, item, context):
        await context.abort(grpc.StatusCode[item.text or "NOT_FOUND"], "no such order")

    async def Stall(self, item, context):
        await self.stall()
        return item

    async def Big(self, item, context):
        return messages.Item(text="x" * item.number)

    async def Count(self, item, context):
        for number in range(item.number):
            yield messages.Item(number=number)
        if item.text:
            await self.Refuse(item, context)

    async def Shout(self, words, context):
        return StringValue(value=words.value.upper())

    @asynccontextmanager
    async def serving(self, tls=None, reflection=True):
        server = grpc.aio.server()
        services.add_ShopServicer_to_server(self, server)
        if reflection:
            enable_server_reflection(["shop.v1.Shop"], server)
        port = server.add_secure_port("127.0.0.1:0", tls) if tls else server.add_insecure_port("127.0.0.1:0")
        await server.start()
        try:
            yield port
        finally:
            await server.stop(0)
