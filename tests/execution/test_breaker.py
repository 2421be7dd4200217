import asyncio

import pytest

from agentreach.core.errors import Declined, Unreachable
from tests.support.serving import until
from tests.support.tools import Probe

DOWN = Unreachable("down")


@pytest.fixture
def guarded(start, clock):
    async def guarded(probe, **settings):
        reach = await start(clock=clock)
        await reach.register(probe.named("work", **{"effect": "read", "retry": 0, **settings}))
        return await reach.session()

    return guarded


async def codes(session, count):
    return [(error := (await session.call("work")).error) and error.code for _ in range(count)]


async def test_business_errors_leave_the_breaker_closed(guarded):
    session = await guarded(Probe(*[Declined("no such order")] * 20))
    assert await codes(session, 21) == ["upstream_error"] * 20 + [None]


async def test_outages_open_it_until_a_probe_succeeds(guarded, clock):
    session = await guarded(probe := Probe(*[None, DOWN] * 5, DOWN))
    assert (await codes(session, 11))[-2:] == ["tool_offline", "circuit_open"]
    clock.advance(30)
    assert await codes(session, 2) == ["tool_offline", "circuit_open"]
    clock.advance(30)
    probing = asyncio.create_task(session.call("work"))
    probe.blocked()
    await until(lambda: len(probe.calls) == 12)
    assert await codes(session, 1) == ["circuit_open"]
    probe.release.set()
    assert (await probing).ok
    assert await codes(session, 2) == [None, None]


async def test_old_failures_are_forgotten(guarded, clock):
    session = await guarded(Probe(*[DOWN] * 4), breaker={"calls": 3})
    await codes(session, 2)
    clock.advance(31)
    assert await codes(session, 2) == ["tool_offline"] * 2


async def test_three_timeouts_in_a_row_open_it(guarded, clock):
    session = await guarded(Probe().blocked(), breaker={"open_for": 10_000})
    assert await clock.run(codes(session, 4), step=5) == ["timeout"] * 3 + ["circuit_open"]


async def test_a_slow_back_end_queues_its_own_calls_and_starves_no_other(start, clock):
    reach, slow = await start(clock=clock), Probe().blocked()
    await reach.register(slow.named("save"), Probe().named("look", effect="read"))
    session = await reach.session()
    calls = asyncio.gather(*(session.call("save", {"n": n}) for n in range(25)))
    await until(lambda: len(slow.calls) == 20)
    assert (await session.call("look")).ok
    assert len(slow.calls) == 20
    slow.release.set()
    assert all(outcome.ok for outcome in await calls)


async def both_on_record(session):
    return await session.engine.store.database.read("SELECT COUNT(*) FROM audit") == [(2,)]


async def test_a_write_that_times_out_in_the_queue_did_not_run(guarded, clock):
    session = await guarded(probe := Probe().blocked(), effect="write", concurrency=1)
    calls = asyncio.gather(*(session.call("work", {"n": n}) for n in range(2)))
    await probe.entered.wait()
    await until(lambda: both_on_record(session))
    clock.advance(15)
    assert sorted((each.error.code, each.executed) for each in await calls) == [
        ("outcome_unknown", "unknown"),
        ("timeout", "no"),
    ]
    assert len(probe.calls) == 1
