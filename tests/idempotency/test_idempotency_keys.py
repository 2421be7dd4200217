"""One idempotency key is one key through every interface, and two keys stay two."""

import asyncio
import json
from urllib.parse import quote

import pytest

from agentreach import Reach
from agentreach.core import codec
from tests.support.serving import serving
from tests.support.tools import Probe

# Each key, and the headers that spell it.
KEYS = {
    "order 42": [b"order 42", b'"order 42"', b"  order 42 "],
    "order%2042": [b"order%2042", b'"order%2042"'],
    " order 42 ": [b'" order 42 "'],
    '"order 42"': [rb'"\"order 42\""'],
    'order 42"': [b'order 42"'],
    "订单-42": ["订单-42".encode(), '"订单-42"'.encode(), b'%"%e8%ae%a2%e5%8d%95-42"', b"UTF-8''%E8%AE%A2%E5%8D%95-42"],
    "café": ["café".encode(), "café".encode("latin-1")],
    "a\\b": [rb"a\b", rb'"a\\b"'],
    "UTF-8''a%20b": [b"\"UTF-8''a%20b\""],
    "a b": [b"UTF-8''a%20b"],
}


async def post(url, path, body, key=b""):
    """Sends the header's bytes as they are, which HTTP clients do not all allow."""
    reader, writer = await asyncio.open_connection(*url.removeprefix("http://").split(":"))
    content = json.dumps(body).encode()
    head = (
        f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer host\r\nReach-Session: s\r\n"
        "Content-Type: application/json\r\nAccept: application/json\r\nMCP-Protocol-Version: 2025-06-18\r\n"
        f"Connection: close\r\nContent-Length: {len(content)}\r\nIdempotency-Key: "
    )
    writer.write(head.encode() + key + b"\r\n\r\n" + content)
    answer = await reader.read()
    writer.close()
    await writer.wait_closed()
    return json.loads(answer.partition(b"\r\n\r\n")[2])


def tool_call(**meta):
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "save", "_meta": meta}}


async def test_a_key_is_the_same_through_every_interface_and_merges_with_no_other(start):
    reach = await start(agents={"a": {"host_key": "host", "grants": [{"tools": "*"}]}})
    await reach.register((probe := Probe()).named("save"))
    async with serving(reach) as url, Reach.connect(url, key="host") as client:
        remote, embedded = await client.session("s"), await reach.session("s", agent="a")
        for run, (key, headers) in enumerate(KEYS.items(), 1):
            assert (await remote.call("save", idempotency_key=key)).caveats == []
            texts = [(await embedded.call("save", idempotency_key=key)).text]
            replies = [await post(url, "/mcp", tool_call(**{"agentreach/idempotencyKey": key}))]
            for header in headers:
                texts.append((await post(url, "/v1/call", {"tool": "save"}, header))["text"])
                replies.append(await post(url, "/mcp", tool_call(), header))
            for text in [*texts, *(reply["result"]["content"][0]["text"] for reply in replies)]:
                assert text.startswith("This call already ran")
                assert f'{{"run":{run}}}' in text
        for session in (remote, embedded):
            for key in ("a\0", "a\ud800"):
                assert (await session.call("save", idempotency_key=key)).error.code == "invalid_params"
    assert len(probe.calls) == len(KEYS)


@pytest.mark.parametrize("stored", [quote("订单 42"), "订单 42".encode().decode("latin-1"), "订单 42"])
async def test_a_key_that_was_stored_as_its_header_spelled_it_still_matches(start, stored):
    reach = await start()
    await reach.register(Probe().named("save"))
    session = await reach.session("s")
    await session.call("save", idempotency_key="k")
    older = "UPDATE journal SET key = ?, scope = NULL, sent_ns = NULL"
    await reach.engine.store.database.change(older, codec.digest([session.caller.scope, stored]))
    assert (await session.call("save", idempotency_key="订单 42")).data == {"run": 1}
