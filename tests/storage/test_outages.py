"""PostgreSQL and Redis behind relays that can be cut."""

import asyncio
from urllib.parse import urlsplit

import aiohttp
import asyncpg
import pytest

from agentreach.core.errors import StoreError
from tests.support import relay
from tests.support.records import records
from tests.support.serving import free_port, serving, until
from tests.support.tools import Probe

pytestmark = pytest.mark.parametrize("backing", ["postgres+redis"])


@pytest.fixture
async def relays(state):
    """By section. Each has the `url` to use."""
    made = {}
    for section, url in state.items():
        made[section] = link = await relay.Relay(port := urlsplit(url).port).start()
        link.url = url.replace(f":{port}", f":{link.port}")
    yield made
    for link in made.values():
        await link.stop()


async def recovered(reach):
    return not await reach.engine.store.unavailable()


@pytest.mark.parametrize(("section", "cause"), [("store", "off the record"), ("redis", "cannot use Redis")])
async def test_in_an_outage_nothing_runs_and_afterwards_all_does(start, relays, section, cause):
    reach, probe = await start(**{section: relays[section].url}), Probe()
    await reach.register(probe.named("save"), probe.named("look", effect="read", rate="9/hour"))
    session = await reach.session()
    async with serving(reach) as url, aiohttp.ClientSession(url) as client:
        await relays[section].stop()
        await until(reach.engine.store.unavailable)
        for name in ("save", "look"):
            error = (await session.call(name)).error
            assert (error.code, error.executed, cause in error.message) == ("internal", "no", True)
        unready = await client.get("/readyz")
        assert (unready.status, (await unready.json())["down"], probe.calls) == (503, [section], [])
        assert (await client.get("/healthz")).status == 200
        await relays[section].start()
        await until(lambda: recovered(reach))
        assert (await client.get("/readyz")).status == 200
        assert [(await session.call(name)).ok for name in ("save", "look")] == [True, True]


@pytest.mark.parametrize(("section", "url"), [("store", "postgresql://u:s3cret@"), ("redis", "redis://:s3cret@")])
async def test_a_server_that_is_not_there_stops_the_start_and_shows_no_password(start, section, url):
    with pytest.raises(StoreError, match="cannot be used") as raised:
        await start(**{section: f"{url}127.0.0.1:{free_port()}"})
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize(("lost", "runs"), [(b"'running'", 0), (b"state = 'answered', outcome", 1)])
async def test_a_commit_whose_answer_is_lost_neither_doubles_nor_blocks_a_write(start, relays, monkeypatch, lost, runs):
    armed = [lost]

    async def copy(reader, writer):
        while data := await reader.read(65536):
            if armed and armed[0] in data:
                armed.clear()
                reader._transport.abort()
            writer.write(data)
        writer.close()

    monkeypatch.setattr(relay, "_copy", copy)
    reach, probe = await start(store=relays["store"].url), Probe()
    await reach.register(probe.named("save"))
    session = await reach.session()
    failed = await session.call("save")
    assert (failed.error.code, failed.executed, len(probe.calls)) == ("internal", "yes" if runs else "no", runs)
    await until(lambda: recovered(reach))
    await until(lambda: settled(reach))
    assert ((await session.call("save")).data, len(probe.calls)) == ({"run": 1}, 1)


async def test_settling_a_table_waits_for_another_replicas_open_change(start, state):
    database, other = (await start()).engine.store.database, await asyncpg.connect(state["store"])
    async with other.transaction():
        await other.execute("INSERT INTO slots (queue, process, ticket) VALUES ('q', 'p', 1)")
        await database.wait_for_writers("audit")
        _, (settling,) = await asyncio.wait([asyncio.create_task(database.wait_for_writers("slots"))], timeout=0.1)
    await asyncio.gather(settling, other.close())


async def settled(reach):
    return not await reach.engine.store.database.read("SELECT 1 FROM journal WHERE state <> 'done'")


async def test_a_replica_that_only_lost_its_connection_keeps_its_call(start, relays):
    cut, other, probe = await start(store=relays["store"].url), await start(), Probe().blocked()
    for reach in (cut, other):
        await reach.register(probe.named("save"))
    first = asyncio.create_task((await cut.session("s")).call("save", idempotency_key="k"))
    await probe.entered.wait()
    repeat = asyncio.create_task((await other.session("s")).call("save", idempotency_key="k"))
    await relays["store"].stop()
    await asyncio.wait([repeat], timeout=0.2)
    await relays["store"].start()
    await until(lambda: recovered(cut))
    probe.release.set()
    assert ([(await call).data for call in (first, repeat)], len(probe.calls)) == ([{"run": 1}] * 2, 1)
    assert [record["status"] for record in await records(other)] == ["ok", "ok"]


async def test_slots_come_free_when_their_replica_is_gone_and_are_restated_when_it_is_back(start, relays, monkeypatch):
    monkeypatch.setattr("agentreach.storage.redis._LEASE_MILLISECONDS", 600)
    cut, other, held, free = await start(redis=relays["redis"].url), await start(), Probe().blocked(), Probe()
    for reach, probe in ((cut, held), (other, free)):
        await reach.register(probe.named("work", effect="read", concurrency=1, timeout=60))
    holding, session = asyncio.create_task((await cut.session()).call("work")), await other.session()
    await held.entered.wait()
    await relays["redis"].stop()
    assert (await session.call("work")).ok
    monkeypatch.undo()
    await relays["redis"].start()
    await until(lambda: recovered(cut))
    done, (waiting,) = await asyncio.wait([asyncio.create_task(session.call("work"))], timeout=0.2)
    assert (done, len(free.calls)) == (set(), 1)
    held.release.set()
    assert [(await call).ok for call in (holding, waiting)] == [True, True]
