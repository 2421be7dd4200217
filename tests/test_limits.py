"""Each limit, through each door of a real process."""

import asyncio
import gzip
import json
import subprocess
from contextlib import asynccontextmanager
from functools import partial

import aiohttp
import pytest
from aiohttp import web

from agentreach import ConfigError, Reach, ReachError
from agentreach.core import limits
from agentreach.core.errors import CallError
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


DOORS = {
    "sdk": sdk,
    "rest": partial(http, request=rest_request),
    "mcp": partial(http, request=lambda *call: ("/mcp", message(*call))),
    "stdio": stdio,
    "cli": cli,
}


@pytest.fixture(scope="module")
def packed():
    return gzip.compress(b"x" * (limits.RESULT_BYTES + 1), 1)


@pytest.mark.parametrize("door", DOORS)
async def test_every_door_refuses_what_is_past_a_limit_and_serves_what_is_at_it(door, packed, tmp_path):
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
        async with DOORS[door](config) as call:
            assert "larger than 4,194,304 bytes" in await call("take", {"value": "x" * limits.REQUEST_BYTES})
            assert "nested more than 100" in await call("take", nested(101))
            assert "too_large" in await call("huge", {})
            assert "handed on 5 times" in await call("descend", {"left": 6})
            if door != "cli":  # It takes no plans, and starts a process for each call.
                assert "at most 50 steps" in await call("run_plan", plan(51))
                assert "taken" in await call("take", {"value": "x" * (limits.REQUEST_BYTES - 200)})
                assert "taken" in await call("take", nested(100))
                assert "s49" in await call("run_plan", plan(50))
                assert "bottom" in await call("descend", {"left": 5})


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
