"""The manual's FastAPI application, under uvicorn."""

import asyncio
import re
import signal
import sys

import aiohttp
import pytest
from starlette.applications import Starlette

from agentreach import ConfigError, Reach
from agentreach.server import mount
from tests.support.docs import examples
from tests.support.serving import listener, url_of

CONFIG = """
routing: {model: none}
operator_key: admin-key
tools: {ping: {effect: read, mock: {data: pong}}, note: {effect: write, mock: {data: noted}}}
"""
OWN_PARTS = """
@app.middleware("http")
async def pass_on(request, call_next):
    return await call_next(request)

@app.get("/ping")
async def ping():
    return (await (await reach.session()).call("ping")).data
"""
MCP = {"accept": "application/json, text/event-stream", "mcp-protocol-version": "2025-11-25"}


async def test_every_door_works_beneath_a_prefix_and_an_open_stream_does_not_hold_up_the_end(tmp_path):
    (tmp_path / "reach.yaml").write_text(CONFIG)
    (tmp_path / "shop.py").write_text(examples("docs/rest.md", "python")[0] + OWN_PARTS)
    with listener() as sock:
        url, fd = url_of(sock), sock.fileno()
        command = (sys.executable, "-m", "uvicorn", "shop:app", "--fd", str(fd), "--no-access-log")
        server = await asyncio.create_subprocess_exec(*command, cwd=tmp_path, pass_fds=[fd], stderr=-1)
    try:
        async with Reach.connect(f"{url}/reach", key="admin-key") as reach:
            session = await reach.session()
            assert (await session.call("note")).data == "noted"
            assert [event.data async for event in session.stream("ping")] == ["pong"]
        async with aiohttp.ClientSession(url, headers={"authorization": "Bearer admin-key"}) as client:
            assert await (await client.get("/ping")).json() == "pong"
            page = await client.get("/reach")
            for asset in re.findall(r'(?:src|href)="(.*?)"', await page.text()):
                assert (await client.get(f"{page.url.path}{asset}")).status == 200
            assert "token" in await (await client.post("/reach/login", json={"key": "admin-key"})).json()
            message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "ping"}}
            assert "pong" in await (await client.post("/reach/mcp", json=message, headers=MCP)).text()
            stream = await client.get("/reach/mcp", headers=MCP)
            assert stream.content_type == "text/event-stream"
            server.send_signal(signal.SIGTERM)
            log = (await asyncio.wait_for(server.communicate(), 60))[1].decode()
        assert "Application shutdown complete" in log
        assert "Traceback" not in log
    finally:
        if server.returncode is None:
            server.kill()
            await server.wait()


ISOLATED = {"browser": {"mcp": {"command": ["true"], "isolate": True}}}


def mounted(**sections):
    mount(app := Starlette(), Reach(routing={"model": "none"}, **sections))
    return app.router.lifespan_context(app)


@pytest.mark.parametrize(
    ("options", "variable"), [("--workers 2", ""), ("--workers=2", "1"), ("-w 2", ""), ("-w2", ""), ("", "2")]
)
async def test_several_workers_are_refused_a_store_in_memory(monkeypatch, options, variable):
    monkeypatch.setattr(sys, "argv", ["uvicorn", "shop:app", *options.split()])
    monkeypatch.setenv("WEB_CONCURRENCY", variable)
    with pytest.raises(ConfigError, match="has 2 workers, and with `store: memory`"):
        await mounted(store="memory").__aenter__()


async def test_a_second_server_on_a_store_is_refused_an_isolated_source(state):
    async with mounted(**state, sources=ISOLATED):
        with pytest.raises(ConfigError, match="'browser' has `isolate`"):
            await mounted(**state, sources=ISOLATED).__aenter__()
