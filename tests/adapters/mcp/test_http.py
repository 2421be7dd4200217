"""The HTTP under both transports. The names in `.test` are known only to this test's own proxy."""

import asyncio
import gzip
import ssl
from contextlib import suppress
from urllib.parse import urlsplit

import pytest
import trustme
from aiohttp import web

from tests.support.mcp_upstream import Upstream, decode, encode, structured
from tests.support.serving import until

BASIC = "Basic YW5uOnNlc2FtZQ=="
"""The header for the user `ann` with the password `sesame`."""


def answering(server, respond):
    """A handler that leaves a call to `respond`, which is given the request and the JSON of a good answer."""

    async def handler(request):
        if b"tools/call" not in (body := await request.read()):
            return await server.over_http(request)
        answer = {"jsonrpc": "2.0", "id": decode(body)["id"], "result": structured(city="Oslo")}
        return await respond(request, encode(answer))

    return handler


@pytest.fixture
def use_proxy(monkeypatch):
    def use_proxy(scheme, url):
        monkeypatch.setenv(f"{scheme}_proxy", url.replace("//", "//ann:sesame@"))
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.setenv("NO_PROXY", "")

    return use_proxy


async def test_a_proxy_gets_the_whole_address_and_its_own_password(connect, serve, use_proxy):
    server, targets = Upstream(), set()

    async def proxy(request):
        targets.add(request.raw_path)
        return await server.over_http(request)

    use_proxy("http", await serve(proxy))
    session = await (await connect({"url": "http://bob:other@shop.test/mcp?sig=a%2Bb"})).session()

    assert (await session.call("up_echo", {"n": 1})).data == {"n": 1}
    assert targets == {"http://shop.test/mcp?sig=a%2Bb"}
    sent = {(one["Host"], one["Proxy-Authorization"], one["Authorization"]) for one in server.headers}
    assert sent == {("shop.test", BASIC, "Basic Ym9iOm90aGVy")}


@pytest.mark.parametrize("host", ["shop.test", "other.test"])
async def test_https_is_tunnelled_to_a_server_that_proves_its_name(
    connect, serve, use_proxy, monkeypatch, tmp_path, host
):
    server, authority, context = Upstream(), trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("shop.test").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    port, heads = urlsplit(await serve(server.over_http)).port, []

    async def copy(reader, writer):
        with suppress(OSError):
            while chunk := await reader.read(65_536):
                writer.write(chunk)
        writer.close()

    async def tunnel(reader, writer):
        heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        with suppress(OSError):
            await writer.start_tls(context)
            answers, requests = await asyncio.open_connection("127.0.0.1", port)
            await asyncio.gather(copy(reader, requests), copy(answers, writer))

    async with await asyncio.start_server(tunnel, "127.0.0.1", 0) as proxy:
        use_proxy("https", f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}")
        reach = await connect({"url": f"https://{host}/mcp"})
        outcome = await (await reach.session()).call("up_echo", {"n": 1})
        await reach.close()

    assert heads[0].startswith(f"CONNECT {host}:443 ")
    assert BASIC in heads[0]
    assert not any("Proxy-Authorization" in headers for headers in server.headers)
    if host == "shop.test":
        assert outcome.data == {"n": 1}
    else:
        assert (outcome.executed, server.headers) == ("no", [])
        assert "certificate" in outcome.error.message


async def test_a_compressed_answer_may_follow_an_interim_response(connect, serve):
    async def respond(request, answer):
        assert "gzip" in request.headers["Accept-Encoding"]
        request.transport.write(b"HTTP/1.1 103 Early Hints\r\n\r\n")
        return web.Response(body=gzip.compress(answer), headers={"Content-Encoding": "gzip"})

    session = await (await connect({"url": await serve(answering(Upstream(), respond))})).session()
    assert (await session.call("up_echo")).data == {"city": "Oslo"}


async def test_half_an_emoji_is_replaced_with_a_warning(connect, serve):
    async def respond(request, answer):
        return web.Response(body=answer.replace(b"Oslo", rb"\ud83d"))

    outcome = await (await (await connect({"url": await serve(answering(Upstream(), respond))})).session()).call(
        "up_echo"
    )
    assert outcome.data == {"city": "\ufffd"}
    assert "broken character" in outcome.warnings[0]


async def test_a_response_that_is_not_http_leaves_the_outcome_unknown(connect, serve):
    async def respond(request, answer):
        request.transport.write(b"220 mail ready\r\n\r\n")
        await asyncio.Future()

    session = await (await connect({"url": await serve(answering(Upstream(), respond))})).session()
    assert (await session.call("up_echo")).error.code == "outcome_unknown"


async def test_a_stream_that_stays_open_after_its_answer_is_closed(connect, serve):
    links = []

    async def respond(request, answer):
        links.append(request.transport)
        await (response := web.StreamResponse(headers={"Content-Type": "text/event-stream"})).prepare(request)
        await response.write(b"data: %b\n\n" % answer)
        await asyncio.Future()

    session = await (await connect({"url": await serve(answering(Upstream(), respond))})).session()
    assert (await session.call("up_echo")).data == {"city": "Oslo"}
    await until(links[0].is_closing)


async def test_a_header_with_a_line_break_is_never_sent(connect, serve):
    server = Upstream()
    reach = await connect({"url": await serve(server.over_http), "headers": {"X-Team": "a\r\nX-Role: admin"}})
    assert "cannot be reached" in reach.engine.registry.problems[0]
    assert server.headers == []
