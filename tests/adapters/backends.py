"""Each adapter in front of a real server, offering the same four tools to the contract suite."""

import json
import os
import signal
import sqlite3
from collections.abc import Callable
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

import asyncpg
from a2a.helpers.proto_helpers import get_data_parts, new_text_part
from aiohttp import web

from tests.support import mariadb, mcp_upstream
from tests.support.a2a_agent import Agent
from tests.support.daemons import is_running
from tests.support.relay import Relay
from tests.support.serving import upstream
from tests.support.shops import Shop
from tests.support.shops.graphql import GraphQlShop
from tests.support.shops.grpc import GrpcShop
from tests.support.shops.soap import WSDL, SoapShop
from tests.support.shops.websocket import WebSocketShop

TOOLS = ("echo", "refuse", "stall", "big")
INPUT = {"type": "object", "properties": {"text": {"type": "string"}, "number": {"type": "integer"}}}


@dataclass
class Backend:
    """`echo` gives back `text` and `number`, `refuse` says "no such order", and `big` answers `number` bytes."""

    stalled: Callable
    """How many calls of `stall` the server is working on. It may be async."""
    tools: dict | None = None
    source: dict | None = None
    item: Callable = lambda data: data
    """Picks `text` and `number` out of the data of `echo`."""
    arguments: Callable = lambda item: item
    route: Callable | None = None
    """For a source without the four tools: gives the tool and the arguments that stand in for one of them."""
    relay: Relay | None = None
    cut: Callable | None = None
    remove: Callable | None = None
    """What stands in for the relay's `cut` and `stop`, where there is no network."""


@dataclass
class Rig:
    stack: AsyncExitStack
    folder: Path
    server: object
    """The value of the fixture that SERVERS names."""

    async def relay(self, port):
        relay = await Relay(port).start()
        self.stack.push_async_callback(relay.stop)
        return relay

    async def relayed(self, url):
        port = urlsplit(url).port
        relay = await self.relay(port)
        return relay, url.replace(f":{port}", f":{relay.port}")

    async def over_http(self, shop, handler):
        url = await self.stack.enter_async_context(upstream(handler))
        self.stack.callback(shop.released.set)
        return await self.relayed(url)


def _sql(url, **queries):
    return {name: {"sql": {"url": url, "query": query}} for name, query in queries.items()}


async def sqlite(rig):
    file = rig.folder / "shop.db"
    with closing(sqlite3.connect(file)) as database:
        database.execute("CREATE TABLE one AS SELECT 1")

    def stalled():
        """A running statement holds a lock on the file."""
        with closing(sqlite3.connect(file, timeout=0)) as database:
            try:
                database.execute("BEGIN EXCLUSIVE")
            except sqlite3.OperationalError:
                return 1
            return 0

    tools = _sql(
        f"sqlite:///{file}",
        echo="SELECT :text AS text, :number AS number",
        refuse="SELECT * FROM [no such order]",
        stall="WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM one CROSS JOIN n",
        big="SELECT hex(zeroblob(:number))",
    )

    async def remove():
        file.unlink()
        file.mkdir()

    return Backend(stalled, tools, item=lambda rows: rows[0], remove=remove)


async def postgresql(rig):
    relay, url = await rig.relayed(rig.server)
    admin = await asyncpg.connect(rig.server)
    rig.stack.push_async_callback(admin.close)
    sleeping = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()"
    tools = _sql(
        url,
        echo="SELECT :text AS text, :number::bigint AS number",
        refuse='SELECT * FROM "no such order"',
        stall="SELECT pg_sleep(600)",
        big="SELECT repeat('x', :number)",
    )
    return Backend(lambda: admin.fetchval(sleeping), tools, item=lambda rows: rows[0], relay=relay)


async def mysql(rig):
    relay, url = await rig.relayed(rig.server)
    admin = await rig.stack.enter_async_context(await mariadb.connect(rig.server))

    async def stalled():
        return await admin.query(
            "SELECT 1 FROM information_schema.processlist WHERE state = 'User sleep' AND db = database()"
        )

    tools = _sql(
        url,
        echo="SELECT :text AS text, :number AS number",
        refuse="SELECT * FROM `no such order`",
        stall="SELECT sleep(600)",
        big="SELECT repeat('x', :number)",
    )
    return Backend(stalled, tools, item=lambda rows: rows[0], relay=relay)


def _as_source(backend, quote=lambda text: text):
    """The same statements, written out and sent to the `query` tool of a source."""

    def route(tool, item):
        text = quote(item["text"]).replace("'", "''")
        sql = backend.tools[tool]["sql"]["query"].replace(":number", str(item["number"]))
        return "query", {"sql": sql.replace(":text", f"'{text}'")}

    source = {"sql": {"url": backend.tools["echo"]["sql"]["url"], "allow_privileged_role": "reach"}}
    return replace(backend, tools=None, source=source, route=route)


async def sqlite_source(rig):
    return _as_source(await sqlite(rig))


async def postgresql_source(rig):
    return _as_source(await postgresql(rig))


async def mysql_source(rig):
    return _as_source(await mysql(rig), lambda text: text.replace("\\", "\\\\"))


def _programs(rig, kind, where):
    """`stall` is a shell that ignores SIGTERM and waits for a child, so only ending the whole group stops it."""
    record = rig.folder / "pids"
    record.touch()
    lines = {
        "echo": ["printf", "%s\\n", "{text}", "{number}"],
        "refuse": ["sh", "-c", "echo no such order >&2; exit 3"],
        "stall": ["sh", "-c", 'trap "" TERM; sleep 600 & echo $! >> "$0"; wait', str(record)],
        "big": ["head", "-c", "{number}", "/dev/zero"],
    }

    def sleepers():
        return [pid for pid in map(int, record.read_text().split()) if is_running(pid)]

    def end():
        for pid in sleepers():
            os.killpg(os.getpgid(pid), signal.SIGKILL)

    async def cut():
        end()

    rig.stack.callback(end)
    return Backend(
        lambda: len(sleepers()),
        {name: {kind: {**where, "argv": argv}} for name, argv in lines.items()},
        item=lambda data: dict(zip(("text", "number"), data[:-1].rsplit("\n", 1), strict=True)),
        cut=cut,
    )


async def command(rig):
    (folder := rig.folder / "cwd").mkdir()

    async def remove():
        folder.rmdir()

    backend = _programs(rig, "command", {"cwd": str(folder)})
    backend.remove = remove
    return backend


async def ssh(rig):
    jump = rig.server["jump"]
    relay = await rig.relay(jump["port"])
    known = Path(rig.server["known_hosts"]).read_text().replace(f":{jump['port']} ", f":{relay.port} ")
    (rig.folder / "known_hosts").write_text(known)
    where = {**rig.server, "known_hosts": str(rig.folder / "known_hosts"), "jump": {**jump, "port": relay.port}}
    backend = _programs(rig, "ssh", where)
    backend.relay = relay
    return backend


async def grpc(rig):
    shop = GrpcShop()
    relay = await rig.relay(await rig.stack.enter_async_context(shop.serving()))
    source = {"grpc": {"target": f"127.0.0.1:{relay.port}"}}
    return Backend(lambda: shop.stalled, source=source, relay=relay)


async def soap(rig):
    shop = SoapShop()
    relay, url = await rig.over_http(shop, shop)
    return Backend(lambda: shop.stalled, source={"soap": {"wsdl": str(WSDL), "url": url}}, relay=relay)


async def graphql(rig):
    shop = GraphQlShop()
    relay, url = await rig.over_http(shop, shop)
    return Backend(lambda: shop.stalled, source={"graphql": {"url": url}}, relay=relay)


async def websocket(rig):
    shop = WebSocketShop()
    relay = await rig.relay(await rig.stack.enter_async_context(shop.serving()))
    url, params = f"ws://127.0.0.1:{relay.port}", {"text": "{text}", "number": "{number}"}
    tools = {name: {"websocket": {"url": url, "message": {"method": name, "params": params}}} for name in TOOLS}
    return Backend(lambda: shop.stalled, tools, relay=relay)


async def _json_shop(rig):
    shop = Shop()

    async def handle(request):
        item = await request.json()
        if request.path == "/stall":
            await shop.stall()
        if request.path == "/refuse":
            return web.json_response({"error": "no such order"}, status=404)
        return web.json_response("x" * item["number"] if request.path == "/big" else item)

    return shop, *await rig.over_http(shop, handle)


async def http(rig):
    shop, relay, url = await _json_shop(rig)
    tools = {name: {"http": {"method": "POST", "url": f"{url}/{name}"}} for name in TOOLS}
    return Backend(lambda: shop.stalled, tools, relay=relay)


async def openapi(rig):
    shop, relay, url = await _json_shop(rig)
    body = {"content": {"application/json": {"schema": INPUT}}}
    paths = {f"/{name}": {"post": {"operationId": name, "requestBody": body, "responses": {}}} for name in TOOLS}
    (spec := rig.folder / "shop.json").write_text(json.dumps({"openapi": "3.1.0", "info": {}, "paths": paths}))
    return Backend(lambda: shop.stalled, source={"openapi": {"spec": str(spec), "base_url": url}}, relay=relay)


async def mcp(rig):
    shop = Shop()

    class Server(mcp_upstream.Upstream):
        async def tool_refuse(self, send, params):
            return {"isError": True, "content": [{"type": "text", "text": "no such order"}]}

        async def tool_stall(self, send, params):
            await shop.stall()
            return mcp_upstream.structured()

        async def tool_big(self, send, params):
            return mcp_upstream.structured(text="x" * params["arguments"]["number"])

    relay, url = await rig.over_http(shop, Server().over_http)
    return Backend(lambda: shop.stalled, source={"mcp": {"url": url}}, relay=relay)


async def a2a(rig):
    shop = Shop()

    async def answer(task, part):
        await task.add_artifact([part])
        await task.complete()

    async def echo(context, task):
        await answer(task, context.message.parts[1])

    async def refuse(context, task):
        await task.reject(task.say("no such order"))

    async def stall(context, task):
        await shop.stall()

    async def big(context, task):
        await answer(task, new_text_part("x" * int(get_data_parts(context.message.parts)[0]["number"])))

    skills = {"echo": echo, "refuse": refuse, "stall": stall, "big": big}
    agent = await rig.stack.enter_async_context(Agent(skills).serving())
    return Backend(
        lambda: shop.stalled,
        source={"a2a": agent.url},
        arguments=lambda item: {"goal": "Serve", "data": {"item": item}},
        relay=agent.relay,
    )


BACKENDS = [sqlite, postgresql, mysql, command, ssh, grpc, soap, websocket, http, openapi, mcp, a2a]
BACKENDS += [graphql, sqlite_source, postgresql_source, mysql_source]
SERVERS = {postgresql: "postgres", mysql: "mariadb", ssh: "sshd"}
SERVERS |= {postgresql_source: "postgres", mysql_source: "mariadb"}
