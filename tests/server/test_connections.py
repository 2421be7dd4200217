"""What the server does for clients that no HTTP library would be."""

import asyncio
import re
from contextlib import asynccontextmanager, nullcontext

import aiohttp
import pytest
import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware

from agentreach.core import codec
from agentreach.server import http, mount
from agentreach.server.serve import OPTIONS
from tests.server.mcp.support import legacy
from tests.support.serving import listener, serving, until, url_of
from tests.support.tools import Probe

KEY = {"Authorization": "Bearer k"}
CALLS = {"/v1/call": {"tool": "save"}, "/mcp": legacy("tools/call", {"name": "save"})}


def request(line, body=None, accept="application/json, text/event-stream"):
    body = b"" if body is None else codec.encode(body)
    head = f"Host: localhost\r\nAuthorization: Bearer k\r\nContent-Type: application/json\r\nAccept: {accept}"
    return f"{line} HTTP/1.1\r\n{head}\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body


@asynccontextmanager
async def sending(url, *requests):
    reader, writer = await asyncio.open_connection(*url.removeprefix("http://").split(":"))
    writer.write(b"".join(requests))
    try:
        async with asyncio.timeout(20):
            yield reader
    finally:
        writer.close()


@pytest.fixture
async def served(start):
    reach, probe = await start(operator_key="k"), Probe().blocked()
    await reach.register(probe.named("save"))
    async with serving(reach) as url:
        yield reach, url, probe
        probe.release.set()


async def test_pipelined_requests_are_answered_in_turn_and_head_has_no_body(served):
    _, url, probe = served
    probe.release.set()
    requests = [request("POST /v1/call", CALLS["/v1/call"]), request("HEAD /healthz"), request("GET /healthz")]
    async with sending(url, *requests) as reader:
        for status, has_body in [(b"200", True), (b"405", False), (b"200", True)]:
            head = await reader.readuntil(b"\r\n\r\n")
            assert head.split()[:2] == [b"HTTP/1.1", status]
            if has_body:
                assert codec.decode(await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1])))


@pytest.mark.parametrize("path", CALLS)
async def test_a_write_is_owed_to_a_client_that_left_with_another_request_in_line(served, path):
    reach, url, probe = served
    async with sending(url, request(f"POST {path}", CALLS[path]), request("GET /healthz")):
        await probe.entered.wait()
    await until(lambda: reach.engine.store.database.read("SELECT 1 FROM journal WHERE owed = 1"), 5)
    probe.release.set()
    async with aiohttp.ClientSession(url, headers=KEY) as client:
        assert (await (await client.post("/v1/call", json={"tool": "save"})).json())["data"] == {"run": 1}


@pytest.mark.parametrize(("path", "accept"), [("/v1/call", "text/event-stream"), ("/mcp", "*/*")])
async def test_a_quiet_stream_is_kept_alive_until_its_answer(served, monkeypatch, path, accept):
    monkeypatch.setattr(http, "KEEP_ALIVE_SECONDS", 0.01)
    _, url, probe = served
    async with sending(url, request(f"POST {path}", CALLS[path], accept), request("GET /healthz")) as reader:
        for _ in range(2):
            await reader.readuntil(b": keep-alive\n\n")
        probe.release.set()
        assert (await reader.readuntil(b"\r\n0\r\n\r\n")).count(b"\ndata: ") == 1
        assert (await reader.readline()).startswith(b"HTTP/1.1 200")


@pytest.mark.parametrize("sent", [b"", b"POST /v1/call HTTP/1.1\r\nHost: loc", request("GET /healthz")])
async def test_a_connection_with_no_request_under_way_is_closed_and_a_busy_one_is_not(served, monkeypatch, sent):
    reach, _, probe = served
    monkeypatch.setitem(OPTIONS, "timeout_keep_alive", 0.2)
    async with serving(reach) as url, sending(url, request("POST /v1/call", CALLS["/v1/call"])) as busy:
        await probe.entered.wait()
        async with sending(url, sent) as idle:
            assert (await idle.read()).count(b"HTTP/1.1 200") == sent.endswith(b"\r\n\r\n")
        probe.release.set()
        assert (await busy.read()).startswith(b"HTTP/1.1 200")


@asynccontextmanager
async def hosting(app):
    """Serves a program's own application, whose lifespan is left to the test."""
    server = uvicorn.Server(uvicorn.Config(app, lifespan="off", log_config=None))
    server.capture_signals = nullcontext
    running = asyncio.create_task(server.serve([sock := listener()]))
    try:
        yield url_of(sock)
    finally:
        server.should_exit = True
        await running


async def test_a_mounted_doors_streams_end_with_its_lifespan(start):
    mount(app := Starlette(), await start(operator_key="k"))
    async with hosting(app) as url, sending(url, request("GET /reach/mcp")) as reader:
        async with app.router.lifespan_context(app):
            await reader.readuntil(b": keep-alive")
        await reader.readuntil(b"\r\n0\r\n\r\n")


@pytest.mark.parametrize("path", CALLS)
async def test_a_client_that_leaves_is_no_fault_to_a_hosts_middleware(start, path):
    reach, probe, statuses = await start(operator_key="k"), Probe().blocked(), []
    await reach.register(probe.named("save"))

    async def note(request, call_next):
        statuses.append((response := await call_next(request)).status_code)
        return response

    mount(app := Starlette(middleware=[Middleware(BaseHTTPMiddleware, note)]), reach)
    async with hosting(app) as url, sending(url, request(f"POST /reach{path}", CALLS[path])):
        await probe.entered.wait()
    probe.release.set()
    assert statuses == [499]
