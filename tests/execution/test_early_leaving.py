"""A caller leaves before its write is in the journal, and repeats it at once."""

import asyncio

import pytest

from tests.support.tools import Probe

WAYS = {
    "call": lambda session, arguments: session.call("save", arguments),
    "task": lambda session, arguments: session.call("job", arguments),
    "plan": lambda session, arguments: session.run([{"id": "a", "tool": "save", "arguments": arguments}]),
}


@pytest.mark.parametrize("way", WAYS)
async def test_a_write_left_before_it_was_journalled_and_then_repeated_runs_once(start, way):
    reach, probe = await start(), Probe()
    await reach.register(probe.named("save"), probe.named("job", task=True))
    session = await reach.session()
    for turns in (1, 2, 3):
        first = asyncio.create_task(WAYS[way](session, {"turns": turns}))
        for _ in range(turns):
            await asyncio.sleep(0)
        first.cancel()
        await asyncio.wait([first])
        assert (await WAYS[way](session, {"turns": turns})).ok
    await reach.close()
    assert probe.calls == [{"turns": turns} for turns in (1, 2, 3)]


async def test_identical_writes_whose_callers_stay_all_run(start):
    reach, probe = await start(), Probe()
    await reach.register(probe.named("save"))
    session = await reach.session()
    await asyncio.gather(*(session.call("save") for _ in range(3)))
    assert len(probe.calls) == 3
