"""Every interface takes the same options, and a held call keeps them."""

import aiohttp
import pytest

from agentreach import Reach
from agentreach.core.options import OPTION_NAMES, OptionKeywords
from tests.server.mcp.support import MODERN, connect
from tests.support.records import records
from tests.support.serving import serving

CONFIG = {
    "tools": {"add_note": {"mock": {"data": "noted"}}},
    "agents": {"bot": {"key": "bot-key", "grants": [{"tools": "*"}]}},
}
OPTIONS = {"intent": "a note", "budget": 90, "decision_id": "d1", "idempotency_key": "k", "save_as": "n", "hold": True}
META = {
    "agentreach/intent": "a note",
    "agentreach/budget": 90,
    "agentreach/decisionId": "d1",
    "agentreach/idempotencyKey": "k",
    "agentreach/saveAs": "n",
    "agentreach/hold": True,
}


async def rest(url, body, headers=()):
    headers = {"Authorization": "Bearer bot-key", "Reach-Session": "s", **dict(headers)}
    async with aiohttp.request("POST", f"{url}/v1/call", json={"tool": "add_note", **body}, headers=headers) as reply:
        return reply.status, await reply.json()


async def through_sdk(reach, url):
    await (await reach.session(agent="bot")).call("add_note", **OPTIONS)


async def through_remote_sdk(reach, url):
    async with Reach.connect(url, key="bot-key") as remote:
        await (await remote.session()).call("add_note", **OPTIONS)


async def through_rest(reach, url):
    await rest(url, OPTIONS)


async def through_mcp(reach, url):
    token = await (await reach.session("s", agent="bot")).token()
    async with connect(url, MODERN, token) as client:
        await client.call_tool("add_note", meta=META)


def test_the_typed_keywords_are_the_options():
    assert tuple(OptionKeywords.__annotations__) == OPTION_NAMES


@pytest.mark.parametrize("call", [through_sdk, through_remote_sdk, through_rest, through_mcp])
async def test_every_interface_takes_the_same_options(start, call):
    reach = await start(**CONFIG)
    async with serving(reach) as url:
        await call(reach, url)
        (record,) = await records(reach)
    assert record["status"] == "needs_approval"
    assert (record["intent"], record["decision_id"], record["idempotency_key"]) == ("a note", "d1", "k")


async def test_an_approved_call_keeps_its_options(start):
    reach = await start(**CONFIG)
    session = await reach.session("s")
    held = await session.call("add_note", **OPTIONS | {"budget": 10**12})
    assert (await session.approve(held.approval.id)).ok
    assert await session.get("n") == "noted"
    (ran,) = [record for record in await records(reach) if record["status"] == "ok"]
    assert (ran["intent"], ran["decision_id"], ran["idempotency_key"]) == ("a note", "d1", "k")


async def test_rest_refuses_two_different_idempotency_keys(start):
    async with serving(await start(**CONFIG)) as url:
        status, answer = await rest(url, {"idempotency_key": "a"}, {"Idempotency-Key": "b"})
    assert (status, answer["error"]["code"]) == (422, "invalid_params")
    assert "different keys" in answer["error"]["message"]
