import asyncio
import random
from collections import Counter

import pytest

from agentreach import Reach, ReachError
from agentreach.core.errors import Declined, Unreachable
from tests.support.records import records
from tests.support.serving import until
from tests.support.tools import Probe


@pytest.mark.parametrize("seed", range(3))
async def test_slots_are_never_lost_or_exceeded_however_calls_end(start, clock, seed):
    reach, rng, running, peak = await start(clock=clock), random.Random(seed), [], 0

    @reach.tool(effect="read", concurrency=3, timeout=10, breaker={"calls": 10**6, "timeouts": 10**6})
    async def work() -> None:
        nonlocal peak
        running.append(end := asyncio.Future())
        peak = max(peak, len(running))
        try:
            await end
        finally:
            running.remove(end)

    def end_one(failure=None):
        if waiting := [end for end in running if not end.done()]:
            end = rng.choice(waiting)
            end.set_exception(failure) if failure else end.set_result(None)

    session, calls = await reach.session(interface="rest"), []
    await clock.run(session.call("work"), step=10)
    moves = {
        lambda: calls.append(asyncio.create_task(session.call("work"))): 10,
        # The oldest waiting call is the one that is being handed a slot.
        lambda: [call.cancel() for call in [call for call in calls if not call.done()][:6] if rng.random() < 0.2]: 3,
        end_one: 4,
        lambda: end_one(rng.choice([Declined("no"), Declined("no"), Unreachable("down")])): 1,
        lambda: clock.advance(rng.choice([0.1, 0.1, 4])): 2,
    }
    for move in rng.choices(list(moves), list(moves.values()), k=1500):
        move()
        if rng.random() < 0.5:
            await asyncio.sleep(0)
    await clock.run(asyncio.wait(calls), step=10)
    endings = Counter(record["code"] or record["status"] for record in await records(reach))
    assert {"ok", "cancelled", "timeout"} <= endings.keys()
    assert "internal" not in endings

    last = asyncio.gather(*(session.call("work") for _ in range(4)))
    await until(lambda: len(running) == 3)
    await clock.run(last, step=10)
    assert peak == 3


@pytest.mark.parametrize("ending", ["partial", Declined("gave up")])
async def test_a_tool_that_outlives_its_timeout_leaves_its_caller_uncancelled(start, clock, ending):
    reach = await start(clock=clock)
    await reach.register(Probe().blocked().named("slow", effect="read"))

    @reach.tool(effect="read")
    async def stubborn() -> str:
        try:
            await asyncio.Future()
        except asyncio.CancelledError:
            if isinstance(ending, Exception):
                raise ending from None
        return ending

    async def both():
        await session.call("stubborn")
        return asyncio.current_task().cancelling(), (await session.call("slow")).error.code

    session = await reach.session()
    assert await clock.run(both(), step=1) == (0, "timeout")


async def test_a_call_made_while_its_caller_cleans_up_still_ends_in_an_outcome(start, clock):
    reach = await start(clock=clock)
    await reach.register(Probe().blocked().named("slow", effect="read"))

    async def cleaning_up():
        asyncio.current_task().cancel()
        with pytest.raises(asyncio.CancelledError):
            await asyncio.Future()
        return await session.call("slow")

    session = await reach.session()
    assert (await clock.run(cleaning_up(), step=1)).error.code == "timeout"


@pytest.mark.parametrize("turns", range(4))
async def test_a_program_that_cancels_every_task_is_not_left_waiting_for_the_audit(turns):
    """As `asyncio.run` does when it ends."""
    ours, probe = asyncio.all_tasks(), Probe().blocked()
    async with Reach(store="memory", routing={"model": "none"}) as reach:
        await reach.register(probe.named("slow", effect="read"))
        session = await reach.session()
        calls = [asyncio.create_task(session.call("slow"))]
        await probe.entered.wait()
        calls.append(asyncio.create_task(reach.session()))
        for _ in range(turns):
            await asyncio.sleep(0)
        for task in [*calls, *(asyncio.all_tasks() - ours - set(calls))]:
            task.cancel()
        await until(lambda: all(call.done() for call in calls), 5)
        assert [record["status"] for record in await records(reach, tool="slow")] == ["cancelled"]


async def test_another_event_loop_is_told_that_it_cannot_share_a_reach(start):
    reach = await start()
    with pytest.raises(ReachError, match="another event loop"):
        await asyncio.to_thread(asyncio.run, reach.session())
