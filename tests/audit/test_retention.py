import asyncio

from agentreach.core.clock import DAY
from agentreach.storage.audit import BATCH_ROWS
from tests.support.records import records
from tests.support.serving import until
from tests.support.tools import Probe

TOOLS = {"look": {"effect": "read", "mock": {}}, "save": {"mock": {"error_rate": 1}}}


async def left_after_retention(reach):
    await reach.engine.stats.count()
    await reach.engine.observability.flush()
    await reach.engine.observability.retention.apply()
    return [record["tool"] for record in await records(reach)]


async def test_nothing_is_deleted_unless_the_operator_says(start, clock):
    reach = await start(clock=clock, tools=TOOLS)
    await (await reach.session()).call("look")
    clock.advance(10_000 * DAY)
    await reach.engine.store.sweep()
    assert len(await records(reach)) == 1


async def test_old_records_go_by_themselves_and_newer_ones_stay(start, clock):
    reach = await start(clock=clock, tools=TOOLS, audit={"retention_days": 7})
    session = await reach.session()
    await asyncio.gather(*(session.call("look") for _ in range(2 * BATCH_ROWS + 1)))
    clock.advance(2 * DAY)
    kept = await session.call("look")
    await reach.engine.stats.count()
    clock.advance(6 * DAY)

    async def only_that_is_left():
        clock.advance(60)
        return [record["trace_id"] for record in await records(reach)] == [kept.trace_id]

    await until(only_that_is_left)


async def test_a_write_that_is_running_or_in_doubt_is_kept(start, clock):
    reach, probe = await start(clock=clock, tools=TOOLS, audit={"retention_days": 1}), Probe().blocked()
    await reach.register(probe.named("slow", timeout=10 * DAY))
    session = await reach.session()
    await session.call("save")
    slow = asyncio.create_task(session.call("slow"))
    await probe.entered.wait()
    await session.call("look")
    clock.advance(2 * DAY)
    assert await left_after_retention(reach) == ["save", "slow"]
    probe.release.set()
    await slow


async def test_what_an_export_has_not_sent_is_kept_and_the_log_says_why(start, clock, receiver, caplog):
    receiver.reply(status=503)
    reach = await start(clock=clock, tools=TOOLS, audit={"retention_days": 1, "clickhouse": receiver.url})
    await (await reach.session()).call("look")
    clock.advance(2 * DAY)
    assert await left_after_retention(reach) == ["look"]
    assert "kept until export:clickhouse:reach_audit has sent them" in caplog.text
    receiver.reply()
    assert await left_after_retention(reach) == []


async def test_an_export_that_was_removed_keeps_nothing_but_is_named(start, clock, receiver, caplog):
    receiver.reply(status=503)
    reach = await start(clock=clock, tools=TOOLS, audit={"clickhouse": receiver.url})
    await (await reach.session()).call("look")
    await reach.close()
    clock.advance(2 * DAY)
    assert await left_after_retention(await start(clock=clock, audit={"retention_days": 1})) == []
    assert "export:clickhouse:reach_audit never sent" in caplog.text


async def test_a_write_in_doubt_is_still_listed_when_the_first_sweep_comes_days_later(start, clock):
    earlier = await start(clock=clock, tools=TOOLS)
    await (await earlier.session()).call("save")
    await earlier.close()
    clock.advance(2 * DAY)
    reach = await start(clock=clock, tools=TOOLS)
    await reach.engine.store.sweep()
    assert [record["tool"] for record in await reach.engine.unknown_writes.unresolved()] == ["save"]
