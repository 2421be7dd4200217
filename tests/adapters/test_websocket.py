import asyncio

import pytest
from aiohttp import web

from agentreach import ConfigError, Reach
from tests.support.serving import until, upstream
from tests.support.shops.websocket import WebSocketShop

INPUT = {"type": "object", "properties": {"method": {"type": "string"}, "params": {}}}


@pytest.fixture
def shop():
    return WebSocketShop()


@pytest.fixture
async def url(shop):
    async with shop.serving() as port:
        yield f"ws://127.0.0.1:{port}"


@pytest.fixture
def connect(start):
    async def connect(url, **settings):
        tool = {"input": INPUT, "effect": "read", "timeout": 60, "retry": 0, "websocket": {"url": url, **settings}}
        reach = await start(
            tools={"ask": tool}, credentials={"shop": {"header": {"name": "X-Key", "value": "shop-key"}}}
        )
        session = await reach.session()

        def call(method, params):
            return session.call("ask", {"method": method, "params": params})

        call.reach = reach
        return call

    return connect


@pytest.mark.parametrize(("correlate", "connections"), [("id", 1), (False, 2)])
async def test_replies_that_come_out_of_order_reach_their_own_calls(connect, shop, url, correlate, connections):
    shop.greets = bool(correlate)
    call = await connect(url, correlate=correlate)
    slow = asyncio.create_task(call("stall", "slow"))
    await until(lambda: shop.stalled)

    assert (await call("echo", "quick")).data == "quick"
    shop.released.set()

    assert (await slow).data == "slow"
    assert len(shop.requests) == connections


@pytest.mark.parametrize("correlate", ["id", False])
async def test_a_late_reply_is_never_taken_for_another_calls(connect, shop, url, correlate):
    shop.greets = bool(correlate)
    call = await connect(url, correlate=correlate)
    abandoned = asyncio.create_task(call("stall", "late"))
    await until(lambda: shop.stalled)
    abandoned.cancel()
    await asyncio.wait([abandoned])
    shop.released.set()

    assert (await call("stall", "own")).data == "own"


async def test_without_correlation_a_second_answer_never_reaches_another_caller(connect):
    async def handle(request):
        await (socket := web.WebSocketResponse()).prepare(request)
        earlier = None
        async for message in socket:
            if earlier:
                await socket.send_json({"result": f"more for {earlier}"})
            await socket.send_json({"result": (earlier := message.json()["params"])})
        return socket

    async with upstream(handle) as url:
        call = await connect(url.replace("http", "ws"), correlate=False)
        for name in ("first", "second"):
            session = await call.reach.session()
            assert (await session.call("ask", {"params": name})).data == name


async def test_the_handshake_carries_the_credential_and_follows_no_redirect(connect, shop, url):
    async def redirect(request):
        return web.Response(status=307, headers={"Location": url})

    async with upstream(redirect) as other:
        call = await connect(other.replace("http", "ws"), credential="shop")
        assert "HTTP 307" in (await call("echo", 1)).error.message
    assert shop.requests == []

    call = await connect(url, credential="shop", headers={"X-Tenant": "north"})
    assert (await call("echo", 1)).ok
    assert (shop.requests[0]["X-Key"], shop.requests[0]["X-Tenant"]) == ("shop-key", "north")


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"url": "http://127.0.0.1"}, "ws://"),
        ({"correlate": "method"}, "numbers requests in 'method'"),
        ({"message": {"do": "{methd}"}}, "Did you mean 'method'"),
    ],
)
def test_settings_that_cannot_work_are_refused_at_start(settings, complaint):
    with pytest.raises(ConfigError, match=complaint):
        Reach(store="memory", tools={"ask": {"input": INPUT, "websocket": {"url": "ws://127.0.0.1", **settings}}})


async def test_the_servers_own_request_is_not_taken_for_the_reply_of_the_same_number(connect):
    async def handle(request):
        await (socket := web.WebSocketResponse()).prepare(request)
        async for message in socket:
            about = {"jsonrpc": "2.0", "id": message.json()["id"]}
            await socket.send_json({**about, "method": "ping"})
            await socket.send_json({**about, "result": 7})
        return socket

    async with upstream(handle) as url:
        assert (await (await connect(url.replace("http", "ws")))("count", {})).data == 7


async def test_a_reply_with_nan_reaches_its_call(connect, shop, url, monkeypatch):
    async def answer(socket, request):
        await socket.send(f'{{"id": {request["id"]}, "result": [NaN, 1.5]}}')

    monkeypatch.setattr(shop, "_answer", answer)
    assert (await (await connect(url))("echo", 1)).data == ["NaN", 1.5]


async def test_a_key_that_a_reply_repeats_is_reported(connect):
    async def handle(request):
        await (socket := web.WebSocketResponse()).prepare(request)
        async for _ in socket:
            await socket.send_str('{"id": 1, "result": {"n": 1, "n": 2}}')
        return socket

    async with upstream(handle) as url:
        outcome = await (await connect(url.replace("http", "ws")))("count", {})

    assert outcome.data == {"n": 2}
    assert '"n"' in outcome.warnings[0]
