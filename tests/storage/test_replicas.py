"""Two replicas behave as one gateway."""

import asyncio
from collections import Counter
from functools import partial

import aiohttp
import pytest

from agentreach import tool
from agentreach.core.errors import ConfigError, Unreachable
from tests.support.serving import serving, until
from tests.support.tools import Probe

everywhere = pytest.mark.parametrize("backing", ["sqlite", "postgres", "postgres+redis"])
shared = pytest.mark.parametrize("backing", ["postgres+redis"])
counted_in_redis = pytest.mark.parametrize("backing", ["sqlite+redis"])


def ends(outcomes):
    return Counter(outcome.error.code if outcome.error else outcome.status for outcome in outcomes)


@shared
async def test_an_approval_raced_on_both_runs_once(pair):
    probe = Probe()
    sessions = await pair(probe.named("refund"))
    for n in range(5):
        held = await asyncio.gather(*(session.call("refund", {"n": n}) for session in sessions))
        (id,) = {outcome.approval.id for outcome in held}
        assert ends(await asyncio.gather(*(session.approve(id) for session in sessions * 2))) == {
            "ok": 1,
            "conflict": 3,
        }
    assert probe.calls == [{"n": n} for n in range(5)]


@shared
async def test_idempotency_keys_raced_on_both_in_opposite_orders_each_run_once(pair):
    probe = Probe()
    one, other = await pair(probe.named("save"))
    calls = [(one, n) for n in range(30)] + [(other, n) for n in reversed(range(30))]
    outcomes = await asyncio.gather(*(each.call("save", {"n": n}, idempotency_key=f"k{n}") for each, n in calls))
    assert [outcome.data for outcome in outcomes] == [outcome.data for outcome in reversed(outcomes)]
    assert (ends(outcomes), len(probe.calls)) == ({"ok": 60}, 30)


@shared
async def test_a_repeat_that_outruns_the_news_of_a_hang_up_is_not_run_again(pair):
    probe = Probe().blocked()
    one, other = await pair(probe.named("save"))
    first = asyncio.create_task(one.call("save"))
    await probe.entered.wait()
    repeat = asyncio.create_task(other.call("save"))
    await asyncio.wait([repeat], timeout=0.1)
    first.cancel()
    probe.release.set()
    assert ((await repeat).data, len(probe.calls)) == ({"run": 1}, 1)
    assert (await one.call("save")).data == {"run": 2}


@everywhere
async def test_a_rate_limit_is_exact_across_both_and_its_window_slides(pair, clock):
    sessions = await pair(Probe().named("look", effect="read", rate="10/minute"), clock=clock)

    async def burst(count):
        return await asyncio.gather(*(session.call("look") for session in sessions * (count // 2)))

    assert ends(await burst(4)) == {"ok": 4}
    clock.advance(40)
    assert ends(outcomes := await burst(40)) == {"ok": 6, "rate_limited": 34}
    assert {outcome.error.retry_after for outcome in outcomes if outcome.error} == {20}
    clock.advance(20)
    assert ends(await burst(40)) == {"ok": 4, "rate_limited": 36}


@everywhere
async def test_a_call_that_one_limit_refuses_counts_against_no_other(start, clock):
    reach = await start(clock=clock, agents={"a": {"rate": "3/hour", "grants": [{"tools": ["*"]}]}})
    await reach.register(Probe().named("look", effect="read", rate="1/hour"), Probe().named("peek", effect="read"))
    session = await reach.session(agent="a")
    assert [(await session.call(name)).ok for name in ["look"] * 3 + ["peek"] * 3] == [1, 0, 0, 1, 1, 0]


@everywhere
@pytest.mark.parametrize(("settings", "limit"), [({"concurrency": 3}, 3), ({}, 20)])
async def test_a_back_end_gets_its_concurrency_and_no_more(pair, settings, limit):
    running, release = Counter(), asyncio.Event()

    @tool(effect="read", timeout=60, **settings)
    async def work():
        running["now"] += 1
        running["most"] = max(running.values())
        await release.wait()
        running["now"] -= 1

    calls = asyncio.gather(*(session.call("work") for session in await pair(work) for _ in range(limit + 2)))
    await until(lambda: running["now"] >= limit)
    await asyncio.wait([calls], timeout=0.1)
    release.set()
    assert (ends(await calls), running["most"]) == ({"ok": 2 * limit + 4}, limit)


@counted_in_redis
async def test_a_busy_replica_does_not_starve_the_other_of_slots(pair):
    probe = Probe().blocked()
    busy, other = await pair(probe.named("work", effect="read", concurrency=1, timeout=60))
    calls = [asyncio.create_task(busy.call("work", {"by": "busy"})) for _ in range(5)]
    await probe.entered.wait()
    calls.append(asyncio.create_task(other.call("work", {"by": "other"})))
    await asyncio.wait(calls, timeout=0.2)
    probe.release.set()
    await asyncio.gather(*calls)
    assert probe.calls[1] == {"by": "other"}


@counted_in_redis
async def test_failures_on_both_open_one_breaker_and_one_probe_closes_it(pair, start, clock):
    probe = Probe(*[None, Unreachable("down")] * 5, Unreachable("still down"))
    one, other = await pair(probe.named("work", effect="read", retry=0), clock=clock)
    assert ends([await each.call("work") for each in [one, other] * 6]) == {
        "ok": 5,
        "tool_offline": 5,
        "circuit_open": 2,
    }
    idle = await start(clock=clock)
    await idle.register(probe.named("work", effect="read", retry=0))
    assert await idle.engine.observability.open_breakers() == ["work"]
    clock.advance(30)
    assert [(await each.call("work")).error.code for each in (one, other)] == ["tool_offline", "circuit_open"]
    clock.advance(30)
    probe.blocked()
    probing = asyncio.create_task(other.call("work"))
    await until(lambda: len(probe.calls) == 12)
    assert (await one.call("work")).error.code == "circuit_open"
    probe.release.set()
    assert ends([await probing, await one.call("work")]) == {"ok": 2}
    assert await idle.engine.observability.open_breakers() == []


@shared
async def test_a_server_without_redis_is_refused_beside_one_with_it(start):
    async with serving(await start()):
        with pytest.raises(ConfigError, match="Another server on this store runs with `redis`"):
            await (await start(redis=None)).engine.store.peers.join(serving=True)


@shared
async def test_a_change_through_one_replica_is_pushed_to_the_other(start, monkeypatch):
    # With the fallback poll put off, only a notification can bring the change.
    monkeypatch.setattr("agentreach.storage.postgres.database._PING_SECONDS", 3600)
    one, other = [await start(operator_key="operator") for _ in range(2)]
    session = await other.session()

    async def answers(data):
        # A session keeps the version that it first saw, so each try is a new one.
        return (await (await other.session()).call("ping")).data == data

    async with serving(one) as url, aiohttp.ClientSession(url, headers={"Authorization": "Bearer operator"}) as admin:
        for data in ("first", "second"):
            spec = {"name": "ping", "description": "Pong", "effect": "read", "mock": {"data": data}}
            await admin.post("/v1/admin/tools", json=spec, raise_for_status=True)
            await until(partial(answers, data))
        await admin.post("/v1/admin/tools/ping/rollback", raise_for_status=True)
        await until(partial(answers, "first"))
    assert (await session.call("ping")).data == "first"
