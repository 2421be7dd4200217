import asyncio
from decimal import Decimal

import pytest
from aiohttp import web

from agentreach.adapters.mcp.client.requests import IDEMPOTENCY_KEY
from agentreach.core import limits
from tests.support.mcp_upstream import Upstream, command, tool
from tests.support.serving import until

PIXEL = {"type": "image", "mimeType": "image/png", "data": "iVBORw0KGgo="}


def text(words):
    return {"type": "text", "text": words}


async def state(session, key):
    return (await session.call("up_state")).data[key]


async def test_text_images_and_structured_content_all_arrive(connect, anywhere):
    session = await (await connect(anywhere)).session()
    both = await session.call("up_answer", {"content": [text("done"), PIXEL], "structuredContent": {"rows": [1]}})
    assert (both.data, both.media) == ({"rows": [1]}, [PIXEL])
    assert "done" in both.text
    assert (await session.call("up_answer", {"content": [text("温度"), text("21")]})).data == "温度\n21"
    assert (await session.call("up_answer", {"structuredContent": [1]})).data == [1]


async def test_numbers_and_nulls_stay_exact(connect, anywhere):
    session = await (await connect(anywhere)).session()
    values = {"id": 9223372036854775783, "huge": 2**80, "owner": None, "price": Decimal("1234567890123456789.1")}
    assert (await session.call("up_echo", values)).data == values


async def test_a_result_that_departs_from_its_schema_is_delivered(connect):
    tools = [tool("echo", outputSchema={"type": "object", "properties": {"nick": {"type": "string"}}})]
    session = await (await connect({"command": command(tools=tools)})).session()
    assert (await session.call("up_echo", {"nick": None})).data == {"nick": None}


async def test_failures_say_whether_the_tool_ran(connect, anywhere):
    session = await (await connect(anywhere)).session()
    failed = await session.call("up_answer", {"isError": True, "content": [text("no such order")]})
    assert (failed.error.message, failed.error.executed) == ("no such order", "yes")
    refused = await session.call("up_echo", {"error": {"code": -32602, "message": "bad size"}})
    assert "bad size" in refused.error.message
    assert refused.error.executed == "no"


@pytest.mark.parametrize("code", [-32602, -32601])
async def test_a_tool_that_reported_progress_has_run_whatever_error_it_then_raises(connect, anywhere, code):
    session = await (await connect(anywhere)).session()
    failed = await session.call("up_echo", {"after_progress": True, "error": {"code": code, "message": "step two"}})
    assert failed.error.executed == "yes"


async def test_a_tool_that_relays_a_header_mismatch_is_not_sent_again(connect, anywhere):
    session = await (await connect(anywhere)).session()
    failed = await session.call("up_echo", {"error": {"code": -32020, "message": "from the next server"}})
    assert (failed.error.executed, (await state(session, "calls")).count("echo")) == ("yes", 1)


async def test_a_link_lost_after_sending_is_unknown_and_the_next_call_works(connect, anywhere):
    session = await (await connect(anywhere)).session()
    assert (await session.call("up_crash")).error.code == "outcome_unknown"
    assert (await state(session, "calls")).count("crash") == (0 if "command" in anywhere else 1)


async def test_an_answer_that_is_not_json_ends_its_call(connect, anywhere):
    session = await (await connect(anywhere)).session()
    assert (await session.call("up_garble")).error.code == "outcome_unknown"


async def test_a_result_of_many_megabytes_arrives_whole(connect, anywhere):
    session = await (await connect(anywhere)).session()
    assert len((await session.call("up_big", {"size": 2_000_000})).data) == 2_000_000


@pytest.mark.parametrize("anywhere", ["stdio", "http"], indirect=True)
async def test_a_result_past_the_limit_is_refused_and_harms_no_other_call(connect, anywhere, monkeypatch):
    monkeypatch.setattr(limits, "RESULT_BYTES", 100_000)
    session = await (await connect(anywhere)).session()
    other = asyncio.create_task(session.call("up_wait"))
    assert (await session.call("up_big", {"size": 1_000_000})).error.code == "too_large"
    await session.call("up_release")
    assert (await other).ok


async def test_a_timeout_cancels_its_own_call_upstream_and_no_other(connect, anywhere, clock):
    session = await (await connect(anywhere, clock=clock, overrides={"step": {"timeout": 5}})).session()
    seen = []
    patient = asyncio.create_task(session.call("up_wait"))
    hasty = asyncio.create_task(session.call("up_step", {"steps": 1}, on_progress=seen.append))
    await until(lambda: seen)
    clock.advance(6)
    assert (await hasty).error.code == "outcome_unknown"
    assert await until(lambda: state(session, "cancelled")) == ["step"]
    await session.call("up_release")
    assert (await patient).ok


async def test_progress_extends_the_timeout(connect, clock):
    session = await (await connect({"command": command()}, clock=clock)).session()
    steps = asyncio.Queue()
    call = asyncio.create_task(session.call("up_step", {"steps": 3}, on_progress=steps.put_nowait))
    for step in range(3):
        assert (await steps.get()).done == step
        clock.advance(100)
        await session.call("up_release", {"step": step})
    assert (await call).ok


async def test_a_keyed_write_passes_its_key_on(connect):
    session = await (await connect({"command": command()}, overrides={"meta": {"idempotency": "key"}})).session()
    assert (await session.call("up_meta")).data[IDEMPOTENCY_KEY]


@pytest.mark.parametrize(
    ("status", "code", "executed"),
    [(500, "outcome_unknown", "unknown"), (429, "upstream_error", "no"), (403, "upstream_error", "no")],
)
async def test_an_http_refusal_is_classed_by_status_and_hides_the_key(connect, serve, status, code, executed):
    server, refused = Upstream(), []

    async def handler(request):
        if b"tools/call" not in await request.read():
            return await server.over_http(request)
        refused.append(request)
        return web.Response(status=status, text=f"rejected {request.headers['X-Api-Key']}")

    reach = await connect({"url": await serve(handler), "headers": {"X-Api-Key": "out-1-secret"}})
    error = (await (await reach.session()).call("up_echo")).error
    assert (error.code, error.executed, len(refused)) == (code, executed, 1)
    assert "rejected [redacted]" in error.message


async def test_a_key_does_not_follow_a_redirect_to_another_origin(connect, serve):
    other = Upstream()
    elsewhere = await serve(other.over_http)

    async def redirect(request):
        return web.Response(status=307, headers={"Location": elsewhere})

    reach = await connect({"url": await serve(redirect), "headers": {"X-Api-Key": "out-1-secret"}})
    assert "not followed" in reach.engine.registry.problems[0]
    assert other.headers == []


async def test_calls_reuse_their_connections(connect, serve):
    server, peers = Upstream(), set()

    async def handler(request):
        peers.add(request.transport.get_extra_info("peername"))
        return await server.over_http(request)

    session = await (await connect({"url": await serve(handler)})).session()
    for number in range(30):
        assert (await session.call("up_echo", {"number": number})).ok
    assert len(peers) < 15


async def test_a_cancelled_call_lets_go_of_a_stream_that_the_server_leaves_open(connect, serve, clock):
    server, streams = Upstream(), []

    async def handler(request):
        if b"tools/call" in await request.read():
            streams.append(request.transport)
        elif b"notifications/cancelled" in await request.read():
            return web.Response(status=202)
        return await server.over_http(request)

    session, seen = await (await connect({"url": await serve(handler)}, clock=clock)).session(), []
    call = asyncio.create_task(session.call("up_step", {"steps": 1}, on_progress=seen.append))
    await until(lambda: seen)
    clock.advance(121)
    assert not (await call).ok
    await until(streams[0].is_closing)


@pytest.mark.parametrize("transport", ["over_http", "over_sse"])
async def test_a_credential_s_rejected_token_is_replaced_and_the_call_runs_once(connect, serve, transport):
    server, issued, valid = Upstream(), [], set()

    async def handler(request):
        if request.path == "/token":
            issued.append(token := f"token-{len(issued)}")
            valid.add(f"Bearer {token}")
            return web.json_response({"access_token": token, "token_type": "Bearer", "expires_in": 3600})
        allowed = request.headers["Authorization"] in valid
        return await getattr(server, transport)(request) if allowed else web.Response(status=401)

    url = await serve(handler)
    oauth2 = {"token_url": f"{url}/token", "client_id": "reach", "client_secret": "out-1-secret"}
    reach = await connect({"url": url, "credential": "shop"}, credentials={"shop": {"oauth2": oauth2}})
    valid.clear()
    assert (await (await reach.session()).call("up_echo")).ok
    assert (server.calls, len(issued)) == (["echo"], 2)
