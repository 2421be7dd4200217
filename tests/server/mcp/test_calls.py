import asyncio
import re
import sys
from decimal import Decimal

import pytest
import yaml
from mcp import MCPError

from agentreach import tool
from agentreach.core import codec, limits
from agentreach.server.mcp import methods
from tests.server.mcp.support import AGENTS, LEGACY, MODERN, connect, event, legacy, open_session, post, request, send
from tests.support.docs import examples
from tests.support.records import records
from tests.support.serving import serving, until

TOOLS = {
    "get_order": {"description": "One order", "effect": "read", "mock": {"data": {"total": 5}}},
    "add_note": {"mock": {"data": "noted"}},
    "delete_order": {"mock": {"data": "gone"}},
}
CALL = {"name": "get_order", "arguments": {}}


async def test_a_client_sees_its_granted_tools_with_their_effects(serve, revision):
    agents = {"bot": {"key": "bot-key", "grants": [{"tools": ["get_order", "delete_order"]}]}}
    _, url = await serve(tools=TOOLS, agents=agents)
    async with connect(url, revision) as client:
        hints = {one.name: one.annotations for one in (await client.list_tools()).tools}
        refused = await client.call_tool("add_note")
    assert "add_note" not in hints
    assert (hints["get_order"].read_only_hint, hints["get_order"].destructive_hint) == (True, False)
    assert (hints["delete_order"].read_only_hint, hints["delete_order"].destructive_hint) == (False, True)
    assert (refused.is_error, refused.meta["agentreach/error"]["code"]) == (True, "tool_not_found")


async def test_a_result_comes_as_text_and_as_data_with_its_trace_id(serve, revision):
    reach, url = await serve(tools=TOOLS)
    async with connect(url, revision) as client:
        result = await client.call_tool("get_order", meta={"agentreach/decisionId": "d-7"})
    assert (result.is_error, result.structured_content) == (False, {"total": 5})
    assert codec.decode(result.content[0].text) == {"total": 5}
    assert result.meta["agentreach/status"] == "ok"
    [record] = await records(reach, trace_id=result.meta["agentreach/traceId"])
    assert (record["decision_id"], record["door"]) == ("d-7", "mcp")


async def test_a_misspelt_name_is_answered_with_the_right_one(serve, revision):
    _, url = await serve(tools=TOOLS)
    async with connect(url, revision) as client:
        result = await client.call_tool("get_ordr")
    assert result.is_error
    assert "get_order" in result.content[0].text


async def test_structured_content_holds_nothing_that_the_text_withholds(serve, revision):
    rows = {"rows": [{"id": number, "note": f"note {number}"} for number in range(60)]}
    person = {"name": "Ada", "phone": "+44 20 7946 0958"}
    tools = {
        "large": {"effect": "read", "mock": {"data": rows}},
        "narrow": {"effect": "read", "drop": ["phone"], "mock": {"data": person}},
        "masked": {"effect": "read", "mask": [{"fields": ["phone"], "from": "model"}], "mock": {"data": person}},
    }
    _, url = await serve(tools=tools)
    async with connect(url, revision) as client:
        assert (await client.call_tool("large")).structured_content == rows
        partial = await client.call_tool("large", meta={"agentreach/budget": 150})
        assert partial.structured_content is None
        rest = await client.call_tool("read_result", {"handle": partial.meta["agentreach/handle"], "offset": 59})
        assert "note 59" in rest.content[0].text
        for name in ("narrow", "masked"):
            shown = (await client.call_tool(name)).model_dump_json()
            assert "Ada" in shown
            assert "7946" not in re.sub("[0-9a-f]{24,}", "ID", shown)


@pytest.mark.parametrize("modern", [True, False])
async def test_long_numbers_survive_both_ways(serve, http, modern):
    @tool(effect="read")
    async def echo(id: int, amount: Decimal) -> dict:
        return {"id": id, "amount": amount}

    _, url = await serve(echo)
    numbers = {"id": 2**70 + 1, "amount": Decimal("1234567890123456789.10")}
    params = {"name": "echo", "arguments": numbers}
    _, reply = await send(http, url, *(request("tools/call", params) if modern else [legacy("tools/call", params)]))
    assert reply["result"]["structuredContent"] == numbers


@pytest.mark.parametrize(
    ("meta", "headers"), [({"agentreach/idempotencyKey": "k"}, {}), ({}, {"Idempotency-Key": '"k"'})]
)
async def test_an_idempotency_key_makes_a_repeated_write_run_once(serve, http, meta, headers):
    notes = []

    async def add_note() -> int:
        notes.append(1)
        return len(notes)

    _, url = await serve(add_note)
    message, routing = request("tools/call", {"name": "add_note", "_meta": meta})
    for _ in range(2):
        assert not (await send(http, url, message, routing | headers))[1]["result"]["isError"]
    assert notes == [1]


@pytest.mark.parametrize("leave", ["disconnect", "cancel"])
async def test_a_write_whose_caller_left_is_answered_to_its_next_call(serve, http, leave):
    runs, proceed = [], asyncio.Event()

    async def add_note() -> str:
        runs.append(1)
        await proceed.wait()
        return "noted"

    _, url = await serve(add_note)
    session, message = await open_session(http, url), legacy("tools/call", {"name": "add_note"})
    first = asyncio.create_task(send(http, url, message, session))
    await until(lambda: runs)
    if leave == "disconnect":
        first.cancel()
        await asyncio.wait([first])
    else:
        cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}
        await send(http, url, cancel, session)
        assert "cancelled" in (await first)[1]["error"]["message"]
    # By the end of another round trip, the server has seen the caller leave.
    await send(http, url, legacy("ping"), session)
    proceed.set()
    _, reply = await send(http, url, message, session)
    assert "noted" in reply["result"]["content"][0]["text"]
    assert runs == [1]


@pytest.mark.parametrize(
    ("change", "headers", "status", "code"),
    [
        ({}, {"Mcp-Name": "delete_order"}, 400, -32020),
        ({}, {"Mcp-Method": "tools/list"}, 400, -32020),
        ({}, {"MCP-Protocol-Version": LEGACY}, 400, -32020),
        ({}, {"Content-Type": "text/plain"}, 415, -32600),
        ({}, {"Accept": "text/html"}, 406, -32600),
        ({"jsonrpc": "1.0"}, {}, 400, -32600),
        ({"params": CALL}, {}, 400, -32602),
        ({"params": {**CALL, "_meta": {"io.modelcontextprotocol/protocolVersion": MODERN}}}, {}, 400, -32602),
        (request("tools/call", {**CALL, "_meta": {"agentreach/budget": "lots"}})[0], {}, 400, -32602),
        (request("tools/call", {**CALL, "arguments": []})[0], {}, 200, -32602),
    ],
)
async def test_a_malformed_call_is_refused_under_its_own_id(serve, http, change, headers, status, code):
    _, url = await serve(tools=TOOLS)
    message, routing = request("tools/call", CALL)
    answered, reply = await send(http, url, message | change, routing | headers)
    assert (answered, reply["error"]["code"], reply["id"]) == (status, code, 1)


async def test_what_is_not_one_json_message_is_refused(serve, http):
    _, url = await serve()
    deep = b'{"jsonrpc":"2.0","id":1,"method":"ping","params":{"a":%b}}' % (b"[" * 100_000 + b"]" * 100_000)
    for body, code in [
        (b"{", -32700),
        (b"\xff", -32700),
        (deep, -32700),
        (b"[]", -32600),
        (b'{"jsonrpc":"2.0"}', -32600),
    ]:
        status, reply = await send(http, url, body)
        assert (status, reply["error"]["code"]) == (400, code)


async def test_a_name_may_come_base64_encoded_in_its_header(serve, http):
    _, url = await serve(tools=TOOLS)
    message, routing = request("tools/call", CALL)
    _, reply = await send(http, url, message, routing | {"Mcp-Name": "=?base64?Z2V0X29yZGVy?="})
    assert reply["result"]["structuredContent"] == {"total": 5}


async def test_the_door_needs_a_key(serve, http):
    _, url = await serve(tools=TOOLS)
    assert (await send(http, url, *request("tools/call", CALL), key="wrong-key"))[0] == 401


async def test_a_client_is_told_why_the_door_turned_it_away(serve, revision):
    _, url = await serve(tools=TOOLS)
    async with connect(url, revision) as client:
        with pytest.raises(MCPError, match="The request is larger than"):
            await client.call_tool("add_note", {"text": "x" * limits.REQUEST_BYTES})


async def test_a_legacy_session_works_on_any_replica_and_cannot_be_made_up(serve, http):
    (_, one), (_, other) = await serve(tools=TOOLS), await serve(tools=TOOLS)
    session = await open_session(http, one)
    _, reply = await send(http, other, legacy("tools/call", CALL), session)
    assert reply["result"]["structuredContent"] == {"total": 5}
    forged = {"Mcp-Session-Id": "A" + session["Mcp-Session-Id"]}
    assert (await send(http, other, legacy("tools/call", CALL), forged))[0] == 404


async def test_an_agents_listeners_leave_room_for_anothers(serve, http, monkeypatch):
    monkeypatch.setattr(methods, "MOST_LISTENERS", 1)
    _, url = await serve(agents={**AGENTS, "other": {"key": "other-key"}})
    listen = request("subscriptions/listen", {"notifications": {"toolsListChanged": True}})
    async with post(http, url, *listen) as first:
        await event(first)
        assert (await send(http, url, *listen))[0] == 503
        async with post(http, url, *listen, key="other-key") as other:
            assert (await event(other))["method"] == "notifications/subscriptions/acknowledged"


@pytest.mark.parametrize("modern", [True, False])
async def test_a_listener_hears_of_new_tools_and_does_not_delay_shutdown(start, http, modern):
    reach = await start(agents=AGENTS)
    async with serving(reach) as url:
        if modern:
            stream = await post(
                http, url, *request("subscriptions/listen", {"notifications": {"toolsListChanged": True}})
            )
            assert (await event(stream))["method"] == "notifications/subscriptions/acknowledged"
        else:
            headers = {"Authorization": "Bearer bot-key", "Accept": "text/event-stream"}
            stream = await http.get(f"{url}/mcp", headers=headers | await open_session(http, url))
        await reach.register({"name": "ping", "mock": {"data": "pong"}})
        assert (await event(stream))["method"] == "notifications/tools/list_changed"
    if modern:
        assert (await event(stream))["result"]["resultType"] == "complete"
    assert await event(stream) is None


async def test_a_plain_call_needs_neither_the_sdk_nor_lifespan_events():
    program = f"""
import asyncio, sys
import httpx2
from agentreach import Reach
from agentreach.server import App

async def main():
    async with Reach(store="memory", routing={{"model": "none"}}, tools={TOOLS}, agents={AGENTS}) as reach:
        transport = httpx2.ASGITransport(App(reach))
        async with httpx2.AsyncClient(transport=transport, headers={{"Authorization": "Bearer bot-key"}}) as client:
            for message, headers in {[request("tools/call", CALL), (legacy("tools/call", CALL), {})]}:
                reply = await client.post("http://localhost/mcp", json=message, headers=headers)
                assert reply.json()["result"]["structuredContent"] == {{"total": 5}}
    assert not {{"mcp", "mcp_types"}} & set(sys.modules)

asyncio.run(main())
"""
    assert await (await asyncio.create_subprocess_exec(sys.executable, "-c", program)).wait() == 0


async def test_the_manuals_example_serves_its_tool(serve, revision):
    [config] = examples("docs/mcp.md", "yaml")
    _, url = await serve(**yaml.safe_load(config.replace("${EDITOR_KEY}", "editor-key")))
    async with connect(url, revision, "editor-key") as client:
        assert (await client.call_tool("weather")).structured_content == {"sky": "clear"}
