"""Each adapter's added median latency: a read through `session.call`, less the same read on its bare library.

The two take turns, against one real server, with the default store and every stage on. The servers are the test
suite's, so this needs the same programs. Run it as `python -m benchmarks.adapters [NAME…]`.

The overhead of SOAP and SSH is not seen apart. zeep's HTTP client is slower than Reach's, and a plain asyncssh call
waits for a delayed TCP acknowledgement.
"""

import argparse
import asyncio
import json
import logging
import sqlite3
import statistics
import tempfile
import time
from contextlib import AsyncExitStack, closing
from pathlib import Path

import asyncpg
import asyncssh
import grpc as grpcio
import zeep
from aiohttp import web
from mcp import Client as McpClient
from mcp import StdioServerParameters
from pyreqwest.client import ClientBuilder
from websockets.asyncio.client import connect

from agentreach import Reach
from tests.support import mariadb, mcp_upstream, postgres
from tests.support.serving import upstream
from tests.support.shops.grpc import GrpcShop, messages, services
from tests.support.shops.soap import WSDL, SoapShop
from tests.support.shops.websocket import WebSocketShop
from tests.support.sshd import ssh_hosts

INPUT = {"type": "object", "properties": {"text": {"type": "string"}}}
WARM_UP = 30

# Each of these starts a server, and gives the adapter's settings, the tool's name if they are a source's, and the
# same call on the bare library.


async def sqlite(stack, folder):
    database = stack.enter_context(closing(sqlite3.connect(folder / "shop.db", check_same_thread=False)))
    database.execute("CREATE TABLE one AS SELECT 1")

    def bare(text):
        return database.execute("SELECT ? AS text FROM one", [text]).fetchall()

    settings = {"url": f"sqlite:///{folder}/shop.db", "query": "SELECT :text AS text FROM one"}
    return {"sql": settings}, None, lambda text: asyncio.to_thread(bare, text)


async def postgresql(stack, folder):
    url = f"{stack.enter_context(postgres.server())}/postgres"
    connection = await asyncpg.connect(url)
    stack.push_async_callback(connection.close)
    settings = {"url": url, "query": "SELECT :text AS text"}
    return {"sql": settings}, None, lambda text: connection.fetch("SELECT $1::text AS text", text)


async def mysql(stack, folder):
    url = stack.enter_context(mariadb.server())
    statement = await (await stack.enter_async_context(await mariadb.connect(url))).prepare("SELECT ? AS text")

    async def bare(text):
        return (await statement.execute([text])).rows

    return {"sql": {"url": url, "query": "SELECT :text AS text"}}, None, bare


async def command(stack, folder):
    async def bare(text):
        return await (await asyncio.create_subprocess_exec("echo", text, stdout=asyncio.subprocess.PIPE)).communicate()

    return {"command": {"argv": ["echo", "{text}"]}}, None, bare


async def ssh(stack, folder):
    hosts = stack.enter_context(ssh_hosts(folder))
    login = {"client_keys": [hosts["key"]], "known_hosts": hosts["known_hosts"], "agent_path": None, "config": None}
    jump = await stack.enter_async_context(asyncssh.connect(**hosts["jump"], **login))
    inner = await stack.enter_async_context(asyncssh.connect(hosts["host"], hosts["port"], tunnel=jump, **login))
    return {"ssh": {**hosts, "argv": ["/bin/echo", "{text}"]}}, None, lambda text: inner.run(f"/bin/echo {text}")


async def grpc(stack, folder):
    target = f"127.0.0.1:{await stack.enter_async_context(GrpcShop().serving())}"
    stub = services.ShopStub(await stack.enter_async_context(grpcio.aio.insecure_channel(target)))
    return {"grpc": {"target": target}}, "Shop_Echo", lambda text: stub.Echo(messages.Item(text=text))


async def soap(stack, folder):
    url = await stack.enter_async_context(upstream(SoapShop()))
    client = await stack.enter_async_context(zeep.AsyncClient(str(WSDL)))
    service = zeep.proxy.AsyncServiceProxy(client, client.wsdl.bindings["{urn:shop}Shop11"], address=url)
    return {"soap": {"wsdl": str(WSDL), "url": url}}, "Echo", lambda text: service.Echo(text=text)


async def websocket(stack, folder):
    shop = WebSocketShop()
    shop.greets = False
    url = f"ws://127.0.0.1:{await stack.enter_async_context(shop.serving())}"
    socket = await stack.enter_async_context(connect(url, proxy=None))

    async def bare(text):
        await socket.send(json.dumps({"id": 1, "method": "echo", "params": text}))
        return json.loads(await socket.recv())

    return {"websocket": {"url": url, "message": {"method": "echo", "params": "{text}"}}}, None, bare


async def http(stack, folder):
    async def echo(request):
        return web.json_response(dict(request.query))

    url = await stack.enter_async_context(upstream(echo))
    client = await stack.enter_async_context(ClientBuilder().no_proxy().build())

    async def bare(text):
        return await (await client.get(url).query({"text": text}).build().send()).json()

    return {"http": {"url": url}}, None, bare


async def openapi(stack, folder):
    settings, _, bare = await http(stack, folder)
    operation = {"operationId": "echo", "parameters": [{"name": "text", "in": "query", "schema": {"type": "string"}}]}
    (spec := folder / "echo.json").write_text(json.dumps({"openapi": "3.1.0", "paths": {"/": {"get": operation}}}))
    return {"openapi": {"spec": str(spec), "base_url": settings["http"]["url"]}}, "echo", bare


async def mcp(stack, folder):
    program, *arguments = argv = mcp_upstream.command()
    client = await stack.enter_async_context(McpClient(StdioServerParameters(command=program, args=arguments)))
    return {"mcp": {"command": argv}}, "echo", lambda text: client.call_tool("echo", {"text": text})


async def mcp_http(stack, folder):
    url = await stack.enter_async_context(upstream(mcp_upstream.Upstream().over_http))
    client = await stack.enter_async_context(McpClient(url))
    return {"mcp": {"url": url}}, "echo", lambda text: client.call_tool("echo", {"text": text})


CASES = {
    case.__name__: case
    for case in (sqlite, postgresql, mysql, command, ssh, grpc, soap, websocket, http, openapi, mcp, mcp_http)
}


async def medians(case, seconds):
    """Of the bare library and of Reach, in milliseconds."""
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        settings, name, bare = await case(stack, folder)
        if name:
            sections = {"sources": {"shop": {**settings, "prefix": "", "overrides": {name: {"effect": "read"}}}}}
        else:
            sections = {"tools": {"echo": {**settings, "input": INPUT, "effect": "read"}}}
        reach = Reach(store=str(folder / "reach.db"), routing={"model": "none"}, **sections)
        await (await stack.enter_async_context(reach)).ready()
        session = await reach.session()

        async def through_reach(text):
            outcome = await session.call(name or "echo", {"text": text})
            return outcome.data if outcome.ok else outcome.error.code

        timings, until = {bare: [], through_reach: []}, time.monotonic() + seconds
        while time.monotonic() < until or len(timings[bare]) < 2 * WARM_UP:
            text = f"order{len(timings[bare])}"
            for way, taken in timings.items():
                began = time.perf_counter()
                answer = await way(text)
                taken.append(time.perf_counter() - began)
                if text not in repr(answer):
                    raise SystemExit(f"{case.__name__} gave a wrong answer: {answer!r}")
        return [statistics.median(taken[WARM_UP:]) * 1000 for taken in timings.values()]


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"default: {' '.join(CASES)}")
    parser.add_argument("--seconds", type=float, default=3, help="for each adapter")
    options = parser.parse_args()
    # The test servers misbehave a little on purpose, and their clients say so.
    logging.disable()
    print("| Adapter | Bare library, ms | Through Reach, ms | Added, ms |\n|---|---|---|---|")
    for name in options.names or CASES:
        bare, through_reach = await medians(CASES[name], options.seconds)
        print(f"| {name} | {bare:.2f} | {through_reach:.2f} | {through_reach - bare:.2f} |", flush=True)


if __name__ == "__main__":
    asyncio.run(main())
