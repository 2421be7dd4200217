"""A plan's reads share commits, and are on record before anything that depends on them leaves Reach."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from agentreach.storage import sqlite
from tests.support.records import records
from tests.support.serving import until
from tests.support.tools import Probe

LOOK_THEN = [{"tool": "look"}, {"tool": "then", "after": ["step1"]}]


async def opened(start, then, effect):
    reach = await start(tools={"look": {"effect": "read", "mock": {}}})
    await reach.register(then.named("then", effect=effect))
    return reach, await reach.session()


async def tools_on_record(reach):
    return [record["tool"] for record in await records(reach) if record["status"] == "ok"]


async def test_every_step_is_on_record_when_the_plan_answers(start):
    reach, session = await opened(start, Probe(), "read")
    assert (await session.run(LOOK_THEN)).ok
    assert sorted(await tools_on_record(reach)) == ["look", "run_plan", "then"]


async def test_a_read_is_on_record_before_a_later_write_is_sent(start):
    reach, session = await opened(start, then := Probe().blocked(), "write")
    running = asyncio.create_task(session.run(LOOK_THEN))
    await then.entered.wait()
    seen = await tools_on_record(reach)
    then.release.set()
    assert (seen, (await running).ok) == (["look"], True)


async def test_a_slow_step_does_not_keep_earlier_steps_off_the_record(start):
    reach, session = await opened(start, then := Probe().blocked(), "read")
    running = asyncio.create_task(session.run(LOOK_THEN))
    assert await until(lambda: tools_on_record(reach)) == ["look"]
    then.release.set()
    assert (await running).ok


@pytest.mark.parametrize("backing", ["sqlite"])
async def test_a_plan_whose_reads_cannot_be_recorded_gives_no_data_and_is_recorded_later(start, state, monkeypatch):
    monkeypatch.setattr(sqlite, "_LOCK_WAIT", 0.1)
    reach, session = await opened(start, then := Probe().blocked(), "read")
    running = asyncio.create_task(session.run(LOOK_THEN))
    await then.entered.wait()
    with closing(sqlite3.connect(state["store"])) as other:
        other.execute("BEGIN IMMEDIATE")
        then.release.set()
        outcome = await running
    assert (outcome.error.code, outcome.data) == ("internal", None)

    async def recorded():
        return sorted(await tools_on_record(reach)) == ["look", "then"]

    await until(recorded)
