"""Two editor windows that share one key over HTTP."""

import asyncio

from agentreach import tool
from tests.server.mcp.support import AGENTS, LEGACY, connect
from tests.support.serving import until


async def test_results_go_by_the_window_but_keys_and_limits_by_the_key(serve):
    tools = {"log": {"effect": "read", "budget": 100, "mock": {"data": "line\n" * 500}}, "add": {"mock": {"data": 1}}}
    _, url = await serve(tools=tools, agents={"bot": AGENTS["bot"] | {"session_rate": "4/minute"}})
    async with connect(url, LEGACY) as one, connect(url, LEGACY) as two:
        read = {"handle": (await one.call_tool("log")).meta["agentreach/handle"]}
        assert [(await each.call_tool("read_result", read)).is_error for each in (one, two)] == [False, True]
        keyed = {"agentreach/idempotencyKey": "k"}
        await one.call_tool("add", meta=keyed)
        assert (await two.call_tool("add", meta=keyed)).meta["agentreach/caveats"][0]["kind"] == "replayed"
        assert (await two.call_tool("log")).meta["agentreach/error"]["code"] == "rate_limited"


async def test_one_windows_undelivered_write_holds_the_others_and_is_replayed_to_its_own(serve):
    runs, release = [], asyncio.Event()

    @tool
    async def add_note():
        runs.append(1)
        await release.wait()
        return "noted"

    reach, url = await serve(add_note)
    async with connect(url, LEGACY) as one, connect(url, LEGACY) as two:
        first = asyncio.create_task(one.call_tool("add_note"))
        await until(lambda: runs)
        first.cancel()
        await until(lambda: any(call.abandoned for call in reach.engine.pipeline.journal._live.values()))
        release.set()
        assert (await two.call_tool("add_note")).meta["agentreach/status"] == "needs_approval"
        assert "noted" in (await one.call_tool("add_note")).content[0].text
    assert runs == [1]
