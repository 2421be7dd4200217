"""The streamable HTTP transport."""

import asyncio
from decimal import Decimal

import pytest
from aiohttp import web

from tests.support.mcp_upstream import Upstream, decode, encode, event_stream, structured, tool
from tests.support.serving import free_port, until


@pytest.fixture
def server():
    return Upstream()


@pytest.fixture
def answering(connect, serve, server):
    """`await answering(call, get)` gives a Reach whose server leaves calls, and any GET, to these handlers."""

    async def answering(call=None, get=None, **sections):
        async def handler(request):
            if get and request.method == "GET":
                return await get(request)
            if call and b"tools/call" in (body := await request.read()):
                return await call(request, decode(body))
            return await server.over_http(request)

        return await connect({"url": await serve(handler)}, **sections)

    return answering


async def test_an_answer_in_plain_json_keeps_its_numbers(answering):
    async def call(request, message):
        answer = {"jsonrpc": "2.0", "id": message["id"], "result": structured(**message["params"]["arguments"])}
        return web.Response(body=encode(answer), content_type="application/json")

    values = {"price": Decimal("1e-400"), "share": Decimal("1234567.12345678901234")}
    assert (await (await (await answering(call)).session()).call("up_echo", values)).data == values


async def test_a_stream_is_utf_8_whatever_its_label_says(answering):
    async def call(request, message):
        answer = {"jsonrpc": "2.0", "id": message["id"], "result": structured(city="CITY")}
        body = b"data: %b\n\n" % encode(answer).replace(b"CITY", "Zürich".encode())
        return web.Response(body=body, content_type="text/event-stream", charset="iso-8859-1")

    assert (await (await (await answering(call)).session()).call("up_echo")).data == {"city": "Zürich"}


@pytest.mark.parametrize("resumes", [True, False])
async def test_a_stream_that_ends_early_is_taken_up_again_and_its_call_is_never_repeated(answering, resumes):
    calls = []

    async def call(request, message):
        calls.append(message["id"])
        return web.Response(text="id: 7\nretry: 1\ndata:\n\n", content_type="text/event-stream")

    async def get(request):
        if not (resumes and request.headers.get("Last-Event-ID") == "7"):
            return web.Response(status=404)
        response, send = await event_stream(request, {})
        await send({"id": calls[0], "result": structured(done=True)})
        return response

    outcome = await (await (await answering(call, get)).session()).call("up_echo")

    assert (outcome.data, outcome.executed) == (({"done": True}, "yes") if resumes else (None, "unknown"))
    assert len(calls) == 1


async def test_the_servers_own_stream_brings_changes_and_requests(answering, server):
    opened = asyncio.Future()

    async def get(request):
        opened.set_result((await event_stream(request, {}))[1])
        await asyncio.Future()

    reach, send = await answering(get=get, follow_changes=True), await opened
    server.tools.append(tool("new"))
    server.answers["p"] = asyncio.Future()
    await send({"method": "notifications/tools/list_changed"})
    await send({"id": "p", "method": "ping"})

    await until(lambda: "up_new" in reach.engine.registry.tools and server.answered == [{}])


async def test_a_call_that_times_out_before_any_header_closes_its_connection(answering, clock):
    links = []

    async def call(request, message):
        links.append(request.transport)
        await asyncio.Future()

    waiting = asyncio.create_task((await (await answering(call, clock=clock)).session()).call("up_echo"))
    await until(lambda: links)
    clock.advance(121)

    assert (await waiting).error.code == "outcome_unknown"
    await until(links[0].is_closing)


async def test_a_redirect_within_the_origin_is_followed_and_loopback_takes_no_proxy(
    connect, serve, server, monkeypatch
):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("NO_PROXY", "")

    async def handler(request):
        moved = web.Response(status=307, headers={"Location": "/mcp/"})
        return await server.over_http(request) if request.path == "/mcp/" else moved

    session = await (await connect({"url": f"{await serve(handler)}/mcp"})).session()
    assert (await session.call("up_echo", {"n": 1})).data == {"n": 1}


async def cut_while_quiet(request):
    """Opens a stream and breaks it before any event, as a proxy's read timeout does."""
    response, _ = await event_stream(request, {})
    request.transport.close()
    return response


async def test_a_quiet_call_is_resumed_however_often_a_proxy_cuts_its_stream(answering):
    calls, cuts = [], iter(range(5))

    async def call(request, message):
        calls.append(message["id"])
        return web.Response(text="id: 7\nretry: 1\ndata:\n\n", content_type="text/event-stream")

    async def get(request):
        if "Last-Event-ID" not in request.headers:
            return web.Response(status=405)
        if next(cuts, None) is not None:
            return await cut_while_quiet(request)
        response, send = await event_stream(request, {})
        await send({"id": calls[0], "result": structured(done=True)})
        return response

    outcome = await (await (await answering(call, get)).session()).call("up_echo")

    assert (outcome.data, len(calls)) == ({"done": True}, 1)


async def bad_gateway(request):
    return web.Response(status=502)


@pytest.mark.parametrize("fault", [cut_while_quiet, bad_gateway])
async def test_the_servers_own_stream_is_opened_again_for_as_long_as_its_session_lasts(answering, server, clock, fault):
    faults = iter(range(5))
    server.answers["p"] = asyncio.Future()

    async def get(request):
        if next(faults, None) is not None:
            return await fault(request)
        _, send = await event_stream(request, {})
        await send({"id": "p", "method": "ping"})
        return await asyncio.Future()

    await answering(get=get, clock=clock)

    await until(lambda: clock.advance(1) or server.answered == [{}], seconds=5)
