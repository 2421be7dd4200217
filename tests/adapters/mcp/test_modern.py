"""Against the official SDK's server, in the stateless revision."""

import asyncio
import sys

import httpx
import pytest
from aiohttp import web

from tests.support import mcp_sdk_server
from tests.support.mcp_upstream import Upstream, decode, tool
from tests.support.records import records
from tests.support.serving import listener, until, url_of


@pytest.fixture
async def sdk():
    sock = listener()
    settings = {"url": f"{url_of(sock)}/mcp"}
    async with mcp_sdk_server.serving_sdk(sock):
        yield settings


@pytest.fixture
def before_sdk(sdk, serve):
    """`await before_sdk(handler)` gives the settings of a proxy that relays whatever `handler` does not answer."""

    async def before_sdk(handler):
        async def proxy(request):
            if (response := await handler(request)) is not None:
                return response
            if b"subscriptions/listen" in (body := await request.read()):
                return web.Response(status=404)
            headers = {name: value for name, value in request.headers.items() if name.lower() != "host"}
            async with httpx.AsyncClient(trust_env=False) as client:
                answer = await client.post(sdk["url"], content=body, headers=headers)
            kind = {"Content-Type": answer.headers["content-type"]}
            return web.Response(status=answer.status_code, body=answer.content, headers=kind)

        return {"url": await serve(proxy)}

    return before_sdk


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_questions_reach_their_own_callers_and_changes_are_followed(sdk, connect, transport):
    settings = sdk if transport == "http" else {"command": [sys.executable, mcp_sdk_server.__file__]}
    reach = await connect(settings, follow_changes=True)
    both_asked = asyncio.Barrier(2)

    async def greet(name):
        async def ask_user(params):
            await both_asked.wait()
            return {"action": "accept", "content": {"name": f"{name} was asked {params['message']}"}}

        return await (await reach.session(name)).use("up_greet", {"question": name * 2}, ask_user=ask_user)

    outcomes = await asyncio.gather(greet("a"), greet("b"))
    assert [outcome.data["result"] for outcome in outcomes] == ["aa: a was asked aa", "bb: b was asked bb"]

    session = await reach.session()
    alone = await session.call("up_greet", {"question": "Who?"})
    assert alone.data["result"] == "Who?: decline"
    assert "declined" in alone.warnings[0]

    await session.call("up_grow")
    await until(lambda: "up_new" in reach.engine.registry.tools)


async def test_header_arguments_are_sent_even_by_a_connection_that_never_listed(sdk, connect):
    session = await (await connect({**sdk, "isolate": True})).session()
    assert (await session.call("up_stock", {"region": "north"})).data == {"result": "7 in north"}


async def test_resources_and_prompts_pass_through_and_are_not_tools(sdk, connect):
    reach = await connect(sdk)
    session = await reach.session()

    async def data(method, **arguments):
        return (await session.call(f"up_{method}", arguments)).data

    assert {spec.name for spec in await reach.tools()} == {"up_stock", "up_greet", "up_interview", "up_grow"}
    assert (await data("resources/list"))["resources"][0]["uri"] == "notes://index"
    assert (await data("resources/templates/list"))["resourceTemplates"][0]["name"] == "note"
    assert (await data("resources/read", uri="notes://index"))["contents"][0]["text"] == "two folders"
    assert (await data("prompts/list"))["prompts"][0]["name"] == "review"
    prompt = await data("prompts/get", name="review", arguments={"code": "x"})
    assert prompt["messages"][0]["content"]["text"] == "Review x"
    completed = await data("prompts/complete", name="review", argument={"name": "code", "value": "a"})
    assert completed["completion"]["values"] == ["a-ref/prompt"]


async def test_a_grant_restricts_the_uri_and_every_read_is_on_record(sdk, connect):
    grant = {"tools": ["up_resources/read"], "where": {"uri": {"pattern": "notes://public/.*"}}}
    reach = await connect(sdk, agents={"reader": {"grants": [grant]}})
    session = await reach.session(agent="reader")
    uris = ["notes://public/a", "notes://private/a", "notes://public/%2e%2e/private/a"]
    outcomes = [await session.call("up_resources/read", {"uri": uri}) for uri in uris]
    assert [outcome.error and outcome.error.code for outcome in outcomes] == [None, "forbidden", "invalid_params"]
    assert (await session.call("up_prompts/list")).error.code == "tool_not_found"
    assert len(await records(reach, tool="up_resources/read")) == 3


@pytest.mark.parametrize(("code", "executed"), [(-32602, "no"), (-32600, "unknown")])
async def test_a_tools_own_error_under_http_400_is_not_taken_for_a_lost_session(before_sdk, connect, code, executed):
    """Version 2.0 of the official Python SDK sends these errors of a tool with the status 400."""
    calls = []

    async def handler(request):
        if (message := decode(await request.read()))["method"] != "tools/call":
            return None
        calls.append(message)
        error = {"code": code, "message": "Unknown session abc"}
        return web.json_response({"jsonrpc": "2.0", "id": message["id"], "error": error}, status=400)

    outcome = await (await (await connect(await before_sdk(handler))).session()).call("up_grow")

    assert (len(calls), outcome.executed) == (1, executed)
    assert "Unknown session abc" in outcome.text


@pytest.mark.parametrize("code", [-32600, -32022])
async def test_a_server_that_is_rolled_back_to_an_older_revision_is_connected_to_again(before_sdk, connect, code):
    older, rolled_back = Upstream(), False

    async def handler(request):
        if not rolled_back:
            return None
        if request.headers.get("Mcp-Protocol-Version") != "2026-07-28":
            return await older.over_http(request)
        text = "Bad Request: Unsupported protocol version: 2026-07-28" if code == -32600 else "Try another"
        return web.json_response({"jsonrpc": "2.0", "id": None, "error": {"code": code, "message": text}}, status=400)

    session = await (await connect(await before_sdk(handler))).session()
    older.tools.append(tool("grow"))
    rolled_back = True

    assert (await session.call("up_grow")).executed == "yes"


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_with_handshake_a_tool_can_ask_in_the_way_of_the_older_revisions(sdk, connect, transport):
    settings = sdk if transport == "http" else {"command": [sys.executable, mcp_sdk_server.__file__]}
    session = await (await connect({**settings, "handshake": True})).session()

    async def ask_user(params):
        return {"action": "accept", "content": {"name": "Bo"}}

    assert (await session.use("up_interview", {}, ask_user=ask_user)).data == {"result": "Bo"}
