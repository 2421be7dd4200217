import asyncio
from collections import Counter
from functools import partial
from unittest.mock import patch

import aiohttp
import pytest

from agentreach.core import limits
from agentreach.execution.concurrency import LoadShedder
from agentreach.server import serve
from agentreach.server.bursts import BurstQueue
from agentreach.util.concurrency import Polling
from tests.support.records import records
from tests.support.serving import serving, until
from tests.support.tools import Probe, takes

KEY = {"Authorization": "Bearer k"}


async def test_ten_thousand_calls_gathered_by_a_program_are_all_served(start):
    reach = await start(tools={"t": {"effect": "read", "timeout": 120, "mock": {"delay": 0.001}}})
    session = await reach.session()
    assert all(outcome.ok for outcome in await asyncio.gather(*(session.call("t") for _ in range(10_000))))


async def test_calls_that_could_not_end_in_time_are_refused_early_and_the_rest_served(start, clock):
    reach, entered = await start(clock=clock), []

    @reach.tool(effect="read", timeout=10)
    async def slow() -> None:
        entered.append(True)
        await clock.sleep(1)

    session = await reach.session(interface="rest")
    await clock.run(session.call("slow"))
    entered.clear()
    calls = [asyncio.create_task(session.call("slow")) for _ in range(900)]
    for second in range(1, 10):
        await until(lambda: len(entered) >= 20 * second or all(call.done() for call in calls))  # noqa: B023
        if second == 3:
            refused = (await calls[-1]).error
            assert (refused.code, refused.executed, refused.retry_after) == ("rate_limited", "no", 1)
        clock.advance(1.001)
    outcomes = await clock.run(asyncio.gather(*calls))
    endings = Counter(outcome.error.code if outcome.error else "ok" for outcome in outcomes)
    assert endings["ok"] == 180
    assert endings["rate_limited"] >= 700
    assert (await clock.run(session.call("slow"))).ok


@pytest.mark.parametrize(("backing", "workers"), [("sqlite", 1), ("sqlite", 2), ("sqlite+redis", 1)])
async def test_calls_whose_time_went_in_the_queue_do_not_open_the_breaker(start, clock, workers):
    reach, entered, slots = await start(clock=clock), [], 20 // workers
    await reach.engine.store.peers.join(workers=workers)

    @reach.tool(effect="read")
    async def slow() -> None:
        entered.append(True)
        await clock.sleep(3)

    session = await reach.session()
    calls = asyncio.gather(*(session.call("slow") for _ in range(2 * slots)))
    for count, seconds in ((slots, 3), (2 * slots, 2)):
        await until(lambda: len(entered) == count)  # noqa: B023
        clock.advance(seconds)
    assert sum(outcome.ok for outcome in await calls) == slots
    assert (await clock.run(session.call("slow"))).ok


async def flooded(start, clock, callers, refusals, text=""):
    """The statuses of calls to a tool that answers only once `refusals` of them have been turned away."""
    reach, probe = await start(clock=clock, operator_key="k"), Probe().blocked()
    await reach.register(probe.named("t", effect="read", input=takes(text="string")))
    statuses, connector = Counter(), aiohttp.TCPConnector(limit=0)

    async def call():
        async with client.post("/v1/call", json={"tool": "t", "arguments": {"text": text}}) as response:
            statuses[response.status, response.headers.get("Retry-After")] += 1

    async with serving(reach) as url, aiohttp.ClientSession(url, headers=KEY, connector=connector) as client:
        calls = asyncio.gather(*(call() for _ in range(callers)))
        try:
            await until(lambda: statuses.total() >= refusals)
        finally:
            probe.release.set()
        await calls
        await call()
    return statuses


async def test_a_server_refuses_at_once_what_its_queue_cannot_hold_and_recovers(start, clock, monkeypatch):
    monkeypatch.setattr(limits, "WAITING_CALLS", 300)
    assert await flooded(start, clock, 400, refusals=80) == {(200, None): 321, (429, "1"): 80}


async def test_one_agents_large_requests_leave_room_for_anothers(start, monkeypatch):
    monkeypatch.setattr(limits, "BODIES_BYTES", 250_000)
    reach = await start(agents={name: {"key": f"{name}-key", "grants": [{"tools": ["*"]}]} for name in "ab"})
    await reach.register((probe := Probe().blocked()).named("t", effect="read", input=takes(text="string")))

    async def call(agent):
        body, key = {"tool": "t", "arguments": {"text": "x" * 100_000}}, {"Authorization": f"Bearer {agent}-key"}
        async with client.post("/v1/call", json=body, headers=key) as response:
            return response.status

    async with serving(reach) as url, aiohttp.ClientSession(url) as client:
        first = asyncio.create_task(call("a"))
        await probe.entered.wait()
        assert await call("a") == 429
        other = asyncio.create_task(call("b"))
        await until(lambda: len(probe.calls) == 2 or other.done())
        probe.release.set()
        assert (await first, await other) == (200, 200)


async def test_a_server_holds_only_so_many_large_requests_and_recovers(start, clock, monkeypatch):
    monkeypatch.setattr(limits, "BODIES_BYTES", 350_000)
    statuses = await flooded(start, clock, 10, refusals=7, text="x" * 100_000)
    assert statuses.keys() == {(200, None), (429, "1")}


async def test_a_stopping_server_waits_only_for_the_write_that_is_under_way(start, monkeypatch):
    monkeypatch.setattr(serve, "GRACE_SECONDS", 0)
    reach, read, write = await start(operator_key="k"), Probe().blocked(), Probe().blocked()
    await reach.register(
        read.named("look", effect="read", timeout=600), write.named("save", concurrency=1, timeout=600)
    )

    async def call(tool, n=0):
        async with client.post(f"{url}/v1/call", json={"tool": tool, "arguments": {"n": n}}) as response:
            return response.status, ((await response.json())["error"] or {}).get("executed")

    async def release(_):
        write.release.set()
        await asyncio.sleep(0)

    async with aiohttp.ClientSession(headers=KEY) as client, asyncio.timeout(20):
        async with serving(reach) as url:
            reading, writing = asyncio.create_task(call("look")), asyncio.create_task(call("save"))
            await until(lambda: read.calls and write.calls)
            _, unfinished = await asyncio.open_connection(*url.removeprefix("http://").split(":"))
            unfinished.write(b"POST /v1/call HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer k\r\n")
            unfinished.write(b"Content-Length: 9\r\n\r\n{")
            with patch.object(LoadShedder, "join", autospec=True, side_effect=LoadShedder.join) as join:
                queued = asyncio.create_task(call("save", 1))
                await until(lambda: join.called)
            # The write ends only once the server has had to wait for it.
            monkeypatch.setattr(Polling, "wait", release)
        assert await asyncio.gather(reading, writing, queued) == [(503, "unknown"), (200, None), (429, "no")]
    unfinished.close()
    assert len(write.calls) == 1
    recorded = [(record["tool"], record["status"]) for record in await records(await start())]
    assert sorted(recorded) == [("look", "cancelled"), ("save", "error"), ("save", "ok")]


async def test_a_burst_of_requests_lets_another_clients_request_start_early():
    bursts, started = BurstQueue(), []
    for client in ["a"] * 1000 + ["b"]:
        if bursts.admits():
            started.append(client)
        else:
            bursts.defer(client, partial(started.append, client))
    await asyncio.sleep(0)
    assert "b" in started
    assert len(started) < 200
    await until(lambda: len(started) == 1001)
    assert bursts.admits()
