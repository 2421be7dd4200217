"""Each limit, through each interface of a real process."""

import asyncio
import gzip
import json
import re
import resource
import subprocess
import sys
import zlib
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from unittest.mock import patch

import aiohttp
import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from agentreach import ConfigError, Reach, ReachError
from agentreach.core import limits
from agentreach.core.errors import CallError
from agentreach.util import large_json
from tests.support.command import REACH, reach_serve
from tests.support.serving import upstream

KEY = {"Authorization": "Bearer k"}
TOOLS = """
from agentreach import Session, tool


@tool(effect="read")
async def take(value) -> str:
    return "taken"


@tool(effect="read")
async def descend(session: Session, left: int) -> str:
    return (await session.call("descend", {"left": left - 1})).text if left else "bottom"
"""


def nested(depth):
    """Arguments that are this deep, counting their own object."""
    return {"value": json.loads("[" * (depth - 1) + "]" * (depth - 1))}


def plan(steps):
    return {"steps": [{"id": f"s{n}", "tool": "take", "arguments": {"value": n}} for n in range(steps)]}


def message(tool, arguments):
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}


@asynccontextmanager
async def sdk(config):
    async def call(tool, arguments):
        return (await (session.run(**arguments) if tool == "run_plan" else session.call(tool, arguments))).text

    async with Reach.from_file(config) as reach:
        session = await reach.session()
        yield call


@asynccontextmanager
async def http(config, request):
    async def call(tool, arguments):
        path, body = request(tool, arguments)
        async with client.post(path, json=body) as response:
            assert response.status != 500
            return await response.text()

    async with reach_serve(config) as server, aiohttp.ClientSession(server.url, headers=KEY) as client:
        yield call


def rest_request(tool, arguments):
    return ("/v1/run", arguments) if tool == "run_plan" else ("/v1/call", {"tool": tool, "arguments": arguments})


async def command(*arguments):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return await asyncio.create_subprocess_exec(*REACH, *arguments, **pipes)


@asynccontextmanager
async def stdio(config):
    async def call(tool, arguments):
        process.stdin.write(json.dumps(message(tool, arguments)).encode() + b"\n")
        return (await process.stdout.readline()).decode()

    process = await command("mcp", "-c", config)
    try:
        yield call
    finally:
        assert b"Traceback" not in (await process.communicate(b""))[1]


@asynccontextmanager
async def cli(config):
    async def call(tool, arguments):
        process = await command("call", tool, "-", "-c", config)
        said = b"".join(await process.communicate(json.dumps(arguments).encode())).decode()
        assert "Traceback" not in said
        return said

    yield call


INTERFACES = {
    "sdk": sdk,
    "rest": partial(http, request=rest_request),
    "mcp": partial(http, request=lambda *call: ("/mcp", message(*call))),
    "stdio": stdio,
    "cli": cli,
}


@pytest.fixture(scope="module")
def packed():
    return gzip.compress(b"x" * (limits.RESULT_BYTES + 1), 1)


@pytest.mark.parametrize("interface", INTERFACES)
async def test_every_door_refuses_what_is_past_a_limit_and_serves_what_is_at_it(interface, packed, tmp_path):
    async def huge(request):
        return web.Response(body=packed, headers={"Content-Encoding": "gzip"})

    (tmp_path / "tools.py").write_text(TOOLS)
    async with upstream(huge) as url:
        sections = {
            "routing": {"model": "none"},
            "operator_key": "k",
            "tools": {"huge": {"description": "Huge", "timeout": 60, "http": {"method": "GET", "url": url}}},
            "sources": {"own": {"python": "tools.py", "prefix": ""}},
        }
        (config := tmp_path / "reach.yaml").write_text(json.dumps(sections))
        async with INTERFACES[interface](config) as call:
            assert "larger than 4,194,304 bytes" in await call("take", {"value": "x" * limits.REQUEST_BYTES})
            assert "nested more than 100" in await call("take", nested(101))
            assert "too_large" in await call("huge", {})
            assert "handed on 5 times" in await call("descend", {"left": 6})
            if interface != "cli":  # It takes no plans, and starts a process for each call.
                assert "at most 50 steps" in await call("run_plan", plan(51))
                assert "taken" in await call("take", {"value": "x" * (limits.REQUEST_BYTES - 200)})
                assert "taken" in await call("take", nested(100))
                assert "s49" in await call("run_plan", plan(50))
                assert "bottom" in await call("descend", {"left": 5})


@pytest.mark.skipif(sys.platform != "linux", reason="caps another process's memory")
async def test_a_server_with_little_memory_to_spare_refuses_whatever_has_no_end(tmp_path):
    spare, mebibyte = 4 * limits.RESULT_BYTES, b"x" * 2**20
    packer = zlib.compressobj(1, wbits=31)
    packed = b"".join(packer.compress(mebibyte) for _ in range(spare // len(mebibyte) + 64)) + packer.flush()
    streams = {"/text": ("text/plain", mebibyte), "/events": ("text/event-stream", b"data:ab\n" * 10**5)}

    hollow = gzip.compress(b"[%b{}]" % (b"{}," * 20_000_000), 1)

    async def endless(request):
        if request.path == "/hollow":
            return web.Response(body=hollow, content_type="application/json", headers={"Content-Encoding": "gzip"})
        if request.path not in streams:
            return web.Response(body=packed, headers={"Content-Encoding": "gzip"})
        kind, piece = streams[request.path]
        await (response := web.StreamResponse(headers={"Content-Type": kind})).prepare(request)
        with suppress(ConnectionError):
            while True:
                await response.write(piece)
        return response

    async def body():
        for _ in range(2 * spare // len(mebibyte)):
            yield mebibyte

    async def post(path, **request):
        async with client.post(path, **request) as response:
            return await response.json()

    async with upstream(endless) as url:
        tools = {
            name: {"timeout": 60, "http": {"url": f"{url}/{name}"}} for name in ("packed", "hollow", "text", "events")
        }
        sections = {"routing": {"model": "none"}, "operator_key": "k", "llm": {"base_url": url, "model": "m"}}
        plain = {"plain": {"effect": "read", "input": {"properties": {"a": {}}}, "mock": {"data": "well"}}}
        (config := tmp_path / "reach.yaml").write_text(json.dumps({**sections, "tools": tools | plain}))
        async with reach_serve(config) as server, aiohttp.ClientSession(server.url, headers=KEY) as client:
            await post("/v1/find", json={"text": "plain"})  # Loads search, whose libraries reserve much.
            held = int(re.search(r"VmData:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())[1]) * 1024
            resource.prlimit(server.pid, resource.RLIMIT_DATA, (held + spare, held + spare))
            for name in tools:
                assert (await post("/v1/call", json={"tool": name}))["error"]["code"] == "too_large"
            assert (await post("/v1/call", data=body()))["error"]["code"] == "too_large"
            asked = await post("/v1/ask", json={"text": "plain", "hint": "plain"})
            assert (asked["data"], "answer is larger than" in asked["warnings"][0]) == ("well", True)


TEXTS = st.text('",[{\\a')


@given(st.recursive(TEXTS | st.integers(), lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner), max_leaves=9))
def test_what_a_string_holds_never_counts_as_values(value):
    def count(value):
        if not isinstance(value, list | dict):
            return 1
        inner = map(count, value.values() if isinstance(value, dict) else value)
        return limits.CONTAINER_VALUES + sum(inner) - bool(value)

    with patch.object(large_json, "SMALL", 3):
        assert large_json.values_in(json.dumps(value)) == count(value)


@pytest.mark.parametrize("tool", ["json", "lines", "command", "python", "mcp_rows", "socket"])
async def test_a_result_of_too_many_values_is_refused_from_any_adapter(start, monkeypatch, tmp_path, tool):
    async def answer(request):
        if request.path == "/socket":
            await (socket := web.WebSocketResponse()).prepare(request)
            async for sent in socket:
                await socket.send_json({**sent.json(), "rows": rows})
            return socket
        if request.path == "/lines":
            return web.Response(text="\n".join(map(json.dumps, rows)), content_type="application/jsonl")
        if request.path == "/json":
            return web.json_response(rows)
        sent = await request.json()
        about = {"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": {"name": "s", "version": "1"}}
        results = {"initialize": about, "tools/list": {"tools": [{"name": "rows"}]}}
        result = (
            {"structuredContent": {"rows": rows}} if sent["method"] == "tools/call" else results.get(sent["method"])
        )
        return web.json_response({"jsonrpc": "2.0", "id": sent.get("id"), "result": result})

    rows = [[{}] * 1000] * 100
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    async with upstream(answer) as url:
        tools = {
            **{name: {"http": {"url": f"{url}/{name}"}} for name in ("json", "lines")},
            "command": {"command": {"argv": ["cat", str(tmp_path / "rows.json")], "format": "json"}},
            "socket": {"websocket": {"url": f"ws{url[4:]}/socket"}},
        }
        reach = await start(tools=tools, sources={"mcp": {"mcp": {"url": url}}})
        reach.tool(name="python", description="Rows")(lambda: rows)
        await reach.ready()
        assert (await (await reach.session()).call(tool)).ok
        monkeypatch.setattr(limits, "RESULT_VALUES", 300_000)
        error = (await (await reach.session()).call(tool)).error
        await reach.close()
    assert (error.code, error.executed, "300,000 values" in error.message) == ("too_large", "yes", True)


def test_aliases_cannot_make_a_small_config_vast(tmp_path):
    lines = ["a0: &a0 x", *(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]" for n in range(24))]
    (tmp_path / "reach.yaml").write_text("\n".join(lines))
    with pytest.raises(ConfigError, match="aliases expand this file past"):
        Reach.from_file(tmp_path / "reach.yaml")


async def test_no_way_of_adding_tools_passes_their_limit(start, monkeypatch):
    def spec(name):
        return {"name": name, "description": "A tool", "mock": {}}

    monkeypatch.setattr(limits, "TOOLS", 2)
    with pytest.raises(ConfigError, match="at most 2 tools"):
        await start(tools={name: {"description": "A tool", "mock": {}} for name in "abc"})
    reach = await start()
    with pytest.raises(ConfigError, match="at most 2 tools"):
        await reach.register(*map(spec, "abc"))
    await reach.register(*map(spec, "ab"))
    with pytest.raises(CallError, match="at most 2 tools"):
        await reach.admin.register(spec("c"))
    assert len(await reach.tools()) == 2


async def test_a_sessions_context_has_the_limits_of_a_request(start):
    session = await (await start()).session(context=nested(100))
    with pytest.raises(ReachError, match="nested more than 100"):
        await session.update(nested(101))
    with pytest.raises(ReachError, match="larger than 4,194,304"):
        await session.update({"value": "x" * limits.REQUEST_BYTES})
    assert session.context == nested(100)


async def test_what_the_sdk_takes_beside_arguments_has_the_limits_of_a_request(start):
    session = await (await start(tools={"plain": {"mock": {}}})).session("s")
    text, loop = "x" * (limits.REQUEST_BYTES + 1), []
    loop += [loop, loop]
    assert (await session.call("plain", intent=text)).error.code == "too_large"
    for refused in (session.find(text), session.feedback(text, tool="plain"), session.set("a", text)):
        with pytest.raises(ReachError, match="larger than 4,194,304"):
            await refused
    with pytest.raises(ReachError, match="nested more than 100"):
        await session.set("a", loop)
