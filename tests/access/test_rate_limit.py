import asyncio
import gc
import tracemalloc

import pytest

READ = {"effect": "read", "mock": {"data": 1}}


def config(grant=(), agent=(), tool=()):
    one = {"grants": [{"tools": ["*"], **dict(grant)}], **dict(agent)}
    return {"tools": {"a": {**READ, **dict(tool)}, "b": READ}, "agents": {"one": one, "two": one}}


async def test_the_window_slides_and_the_wait_is_stated(start, clock):
    session = await (await start(clock=clock, **config(grant={"rate": "2/minute"}))).session(agent="one")
    await session.call("a")
    clock.advance(40)
    await session.call("a")
    refused = (await session.call("a")).error
    assert (refused.code, refused.retry_after) == ("rate_limited", 20)
    assert "20 seconds" in refused.message
    clock.advance(20)
    assert [(await session.call("a")).ok for _ in range(2)] == [True, False]


@pytest.mark.parametrize(
    ("limit", "other_tool", "other_session", "other_agent"),
    [
        ({"agent": {"rate": "1/hour"}}, False, False, True),
        ({"agent": {"session_rate": "1/hour"}}, False, True, True),
        ({"tool": {"rate": "1/hour"}}, True, False, False),
    ],
)
async def test_each_limit_covers_its_own_scope(start, limit, other_tool, other_session, other_agent):
    reach = await start(**config(**limit))
    first = await reach.session(agent="one")
    assert (await first.call("a")).ok
    assert (await first.call("b")).ok == other_tool
    assert (await (await reach.session(agent="one")).call("a")).ok == other_session
    assert (await (await reach.session(agent="two")).call("a")).ok == other_agent


async def test_a_limit_is_exact_across_processes_on_one_store(start):
    sessions = [await (await start(**config(grant={"rate": "7/hour"}))).session(agent="one") for _ in range(2)]
    outcomes = await asyncio.gather(*(session.call("a") for session in sessions * 10))
    assert sum(outcome.ok for outcome in outcomes) == 7


async def test_a_model_that_repeats_a_failing_call_is_told_to_stop(start):
    session = await (await start(**config())).session(agent="one")
    told = ["Stop repeating" in (await session.call("invented")).text for _ in range(4)]
    assert told == [False, False, True, True]


async def test_a_success_ends_the_count_of_repeats(start):
    reach, works = await start(), iter([False, False, True, False, False, False])

    @reach.tool(effect="read")
    async def flaky() -> None:
        if not next(works):
            raise ValueError("Not now")

    session = await reach.session()
    assert ["Stop repeating" in (await session.call("flaky")).text for _ in range(6)] == [False] * 5 + [True]


async def test_long_invented_names_are_not_kept_in_memory(start):
    session = await (await start()).session()
    await session.call("invented")
    tracemalloc.start()
    try:
        for number in range(20):
            await session.call(f"n{number}" + "x" * 1_000_000)
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < 10_000_000
    finally:
        tracemalloc.stop()
