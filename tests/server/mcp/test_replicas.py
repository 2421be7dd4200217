"""A cancellation or an answer takes effect whichever process receives it."""

import asyncio

import pytest

from agentreach import Work, tool
from tests.server.mcp.support import legacy, open_session, request, send


class Slow:
    def __init__(self):
        self.entered, self.stopped = asyncio.Event(), asyncio.Event()

    def named(self):
        @tool(effect="read", timeout=600)
        async def slow() -> None:
            self.entered.set()
            try:
                await asyncio.Event().wait()
            finally:
                self.stopped.set()

        return slow


@pytest.mark.parametrize(("backing", "receiver"), [("sqlite", 0), ("sqlite", 1), ("postgres", 1)])
async def test_a_plain_read_is_cancelled_from_any_process(serve, http, receiver):
    slow = Slow()
    urls = [(await serve(slow.named()))[1] for _ in range(receiver + 1)]
    session = await open_session(http, urls[0])
    calling = asyncio.create_task(send(http, urls[0], legacy("tools/call", {"name": "slow"}, id=7), session))
    await slow.entered.wait()
    cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 7}}
    assert (await send(http, urls[receiver], cancel, session))[0] == 202
    assert "cancelled" in (await asyncio.wait_for(calling, 20))[1]["error"]["message"]
    assert slow.stopped.is_set()


async def test_a_plain_read_stops_when_a_modern_client_leaves(serve, http):
    _, url = await serve((slow := Slow()).named())
    calling = asyncio.create_task(send(http, url, *request("tools/call", {"name": "slow"})))
    await slow.entered.wait()
    calling.cancel()
    assert await asyncio.wait_for(slow.stopped.wait(), 20)


@pytest.mark.parametrize("backing", ["sqlite", "postgres"])
async def test_answers_reach_a_paused_call_through_another_process_once(serve, http):
    @tool(effect="read", timeout=600)
    async def greet(work: Work) -> dict:
        return await work.ask("First?", first={"type": "string"}) | await work.ask("Last?", last={"type": "string"})

    async def call(url, asked=None, **content):
        params = {"name": "greet"}
        if asked:
            answers = {key: {"action": "accept", "content": content} for key in asked["inputRequests"]}
            params |= {"requestState": asked["requestState"], "inputResponses": answers}
        return (await send(http, url, *request("tools/call", params, {"elicitation": {"form": {}}})))[1]["result"]

    (_, one), (_, other) = await serve(greet), await serve(greet)
    second = await call(other, await call(one), first="Ada")
    assert (await call(other, second, last="King"))["structuredContent"] == {"first": "Ada", "last": "King"}
    assert (await call(other, second, last="King"))["_meta"]["agentreach/error"]["code"] == "not_found"
