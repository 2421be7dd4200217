"""What one agent's calls can leave in the store in a day."""

import asyncio

import pytest

from agentreach import tool
from agentreach.testing import FakeClock
from tests.support.tools import takes

AGENTS = {name: {"key": f"key of {name}", "grants": [{"tools": ["*"]}]} for name in "ab"}


@pytest.fixture
async def shop(start):
    runs, clock = [], FakeClock()

    @tool(effect="write")
    async def save(text: str = "", size: int = 0) -> str:
        runs.append(size)
        return "x " * (size // 2)

    reach = await start(agents=AGENTS, audit={"quota": 100_000}, results={"text_budget": 100}, clock=clock)
    await reach.register(save)
    return await reach.session(agent="a"), await reach.session(agent="b"), runs, clock


async def test_long_records_use_up_one_agents_quota_for_a_day(shop):
    session, other, runs, clock = shop
    outcomes = [await session.call("save", {"text": f"{n} " * 30_000}) for n in range(3)]
    assert [each.executed for each in outcomes] == ["yes", "yes", "no"]
    assert (outcomes[2].error.code, outcomes[2].error.retry_after, len(runs)) == ("rate_limited", 86_400, 2)
    assert (await session.run([{"tool": "save"}])).error.code == "rate_limited"
    assert (await other.call("save")).ok
    clock.advance(86_401)
    assert (await session.call("save")).ok


async def test_past_the_quota_a_repeat_still_gets_its_outcome(shop):
    session, _, runs, _ = shop
    first = await session.call("save", {"size": 200_000}, idempotency_key="first")
    assert (await session.call("save", idempotency_key="second")).error.code == "rate_limited"
    assert (await session.call("save", {"size": 200_000}, idempotency_key="first")).data == first.data
    assert runs == [200_000]


async def test_an_outcome_that_is_delivered_and_not_kept_does_not_count(shop):
    session, *_ = shop
    for size in (200_000, 200_002):
        assert (await session.call("save", {"size": size})).ok


async def test_a_tasks_outcome_counts_and_can_still_be_fetched(start):
    finish = asyncio.Event()

    @tool(effect="read", task={"wait": 0})
    async def export() -> str:
        await finish.wait()
        return "x " * 100_000

    reach = await start(audit={"quota": 100_000}, results={"text_budget": 100})
    await reach.register(export)
    session = await reach.session()
    task = (await session.call("export")).task
    finish.set()
    assert (await session.task(task.id, wait=20)).ok
    assert (await session.call("export")).error.code == "rate_limited"


async def test_short_records_count_too(start):
    reach = await start(audit={"quota": 5000}, tools={"look": {"effect": "read", "mock": {"data": 1}}})
    session = await reach.session()
    served = [(await session.call("look")).ok for _ in range(20)]
    assert 5 < served.count(True) < 15
    assert served == sorted(served, reverse=True)


@pytest.mark.parametrize("backing", ["sqlite", "postgres"])
async def test_processes_share_one_count_which_outlasts_them(start):
    tools, clock = {"look": {"effect": "read", "input": takes(text="string"), "mock": {"data": 1}}}, FakeClock()

    async def looks(reach, size=0):
        return (await (await reach.session()).call("look", {"text": "x " * size})).ok

    first, second = [await start(audit={"quota": 100_000}, tools=tools, clock=clock) for _ in range(2)]
    assert await looks(first, 30_000)
    await first.close()
    assert await looks(second, 30_000)
    await second.engine.store.sweep()
    assert not await looks(second)
    restarted = await start(audit={"quota": 100_000}, tools=tools, clock=clock)
    assert not await looks(restarted)
    clock.advance(86_401)
    assert await looks(restarted)
    await restarted.engine.store.sweep()
    assert await looks(restarted)
