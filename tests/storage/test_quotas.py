"""What a caller can pile up in the store, and for how long."""

import asyncio
import os

import pytest

from agentreach import CallError, tool
from agentreach.storage import approvals, sessions
from agentreach.testing import FakeClock
from tests.support.records import records
from tests.support.serving import until
from tests.support.tools import Probe

pytestmark = pytest.mark.parametrize("backing", ["sqlite", "postgres"])

AGENTS = {name: {"key": f"key of {name}", "grants": [{"tools": ["*"]}]} for name in ("a", "a b")}


@tool(effect="read")
async def echo(n: int, size: int = 0) -> dict:
    return {"n": n, "padding": "x" * size}


@pytest.fixture
def opened(start):
    async def opened(**sections):
        await (reach := await start(agents=AGENTS, **sections)).register(echo)
        return reach

    return opened


async def stored(reach, table, column):
    return (await reach.engine.store.database.read(f"SELECT COALESCE(SUM(LENGTH({column})), 0) FROM {table}"))[0][0]


async def test_a_refused_call_stores_little_and_one_that_ran_is_recorded_whole(opened):
    reach, large = await opened(), os.urandom(500_000).hex()
    await reach.register(Probe().named("save"))
    session = await reach.session("s", agent="a")

    for name, options in (("echo", {}), ("missing", {}), ("echo", {"intent": large})):
        assert (await session.call(name, {"n": large}, **options)).executed == "no"

    assert await stored(reach, "audit", "detail") + await stored(reach, "results", "data") < 40_000
    for record in await records(reach):
        kept = record["shortened"]["arguments"]
        assert (kept["size"], kept["head"][:26], record["arguments"]) == (1_000_008, '{"n":"' + large[:20], {})
        assert record["error"]["message"]
    ran = await session.call("save", {"text": large})
    assert (await records(reach, trace_id=ran.trace_id))[0]["arguments"] == {"text": large}


async def test_past_its_quota_an_agent_loses_its_own_oldest_results_whatever_their_session(opened):
    reach = await opened(results={"quota": 350_000})
    other, *own = [await reach.session(id, agent=agent) for id, agent in (("s", "a b"), ("s", "a"), ("t", "a"))]
    await other.call("echo", {"n": 0, "size": 100_000})
    for n in range(1, 7):
        for session in own:
            await session.call("echo", {"n": n, "size": 100_000})

    async def is_trimmed():
        return await stored(reach, "results", "data") < 450_000

    await until(is_trimmed)
    assert [[each.name for each in await session.variables()] for session in own] == [["echo_6"], ["echo_5", "echo_6"]]
    assert [await own[1].get("echo_5.n"), await other.get("echo_1.n")] == [5, 0]
    assert (await own[0].read("echo_1")).error.code == "not_found"
    assert (await own[1].usage()).calls == 6


async def test_a_result_that_is_stored_in_parts_is_read_whole_and_counts_against_the_quota_until_it_expires(opened):
    clock, size = FakeClock(), 2_500_000
    reach = await opened(clock=clock, results={"quota": 6_000_000, "lifetime": 60})
    session = await reach.session("s", agent="a")
    for n in (1, 2):
        await session.call("echo", {"n": n, "size": size})
    await session.read("echo_2", save_as="copy")
    assert await stored(reach, "results", "data") < 1000

    await reach.engine.store.sweep()
    assert (await session.read("echo_1")).error.code == "not_found"
    assert await session.get("copy") == {"n": 2, "padding": "x" * size}
    assert 2 * size < await stored(reach, "result_parts", "part") < 2 * size + 1000
    clock.advance(61)
    await reach.engine.store.sweep()
    assert await stored(reach, "result_parts", "part") == 0


@pytest.mark.parametrize("key", [None, "once"])
async def test_a_writes_large_outcome_is_stored_in_parts_for_as_long_as_a_repeat_needs_it(opened, key):
    clock, runs = FakeClock(), []
    reach = await opened(clock=clock, results={"lifetime": 60})

    @reach.tool(effect="write")
    async def export() -> dict:
        runs.append(1)
        return {"rows": ["é"] * 600_000}

    session = await reach.session("s")
    first = await session.call("export", idempotency_key=key)
    assert await stored(reach, "journal", "outcome") < 1000
    clock.advance(61)
    await reach.engine.store.sweep()
    if key:
        again = await session.call("export", idempotency_key=key)
        assert (again.data, [caveat.kind for caveat in again.caveats], runs) == (first.data, ["replayed"], [1])
        clock.advance(2 * 86_400)
        await reach.engine.store.sweep()

    async def is_deleted():
        return await stored(reach, "result_parts", "part") == 0

    await until(is_deleted)


async def test_a_write_whose_large_outcome_is_lost_is_still_not_repeated(opened):
    reach, runs = await opened(), []

    @reach.tool(effect="write")
    async def export() -> str:
        runs.append(1)
        return "x" * 2_500_000

    session = await reach.session("s")
    await session.call("export", idempotency_key="once")
    await reach.engine.store.database.change("DELETE FROM result_parts")
    again = await session.call("export", idempotency_key="once")
    assert (again.error.code, again.executed, runs) == ("not_found", "yes", [1])


async def test_a_call_that_is_cancelled_while_its_result_is_stored_leaves_no_parts(opened, monkeypatch):
    reach = await opened()
    session, change = await reach.session("s"), reach.engine.store.database.change

    async def cancel_after(sql, *values, **options):
        rows = await change(sql, *values, **options)
        if "result_parts" in sql:
            call.cancel()
        return rows

    monkeypatch.setattr(reach.engine.store.database, "change", cancel_after)
    await asyncio.wait([call := asyncio.create_task(session.call("echo", {"n": 1, "size": 2_500_000}))])
    assert [record["status"] for record in await records(reach)] == ["cancelled"]
    assert await stored(reach, "result_parts", "part") + await stored(reach, "results", "data") == 0


async def test_past_its_quota_an_agent_loses_its_own_idlest_sessions(opened, monkeypatch):
    monkeypatch.setattr(sessions, "SESSION_BYTES", 250_000)
    reach, context = await opened(), {"text": "x" * 100_000}
    callers = [("old", "a b"), *((str(n), "a") for n in range(4))]
    for id, agent in callers:
        await reach.session(id, agent=agent, context=context)
    await reach.engine.store.sweep()

    kept = [id for id, agent in callers if (await reach.session(id, agent=agent)).context]
    assert kept == ["old", "2", "3"]


async def test_one_tenants_sessions_and_tokens_never_push_out_anothers(opened, monkeypatch):
    monkeypatch.setattr(sessions, "SESSION_BYTES", 2500)
    reach, context = await opened(), {"text": "x" * 700}
    callers, tokens = [("quiet", "globex"), ("none", None), *((str(n), "acme") for n in range(4))], {}
    for id, tenant in callers:
        session = await reach.session(id, agent="a", tenant=tenant, context=context)
        tokens[id] = [await session.token() for _ in range(12 if id == "3" else 1)]
    await reach.engine.store.sweep()

    assert [(await reach.identity.authenticate(tokens[id][-1])) is not None for id in ("quiet", "none", "3")] == [
        True
    ] * 3
    with pytest.raises(CallError, match="unknown, expired or revoked"):
        await reach.identity.authenticate(tokens["2"][0])
    kept = [id for id, tenant in callers if (await reach.session(id, agent="a", tenant=tenant)).context]
    assert kept == ["quiet", "none", "2", "3"]


async def test_the_lessons_of_many_sessions_share_their_agents_quota(opened, monkeypatch):
    monkeypatch.setattr(sessions, "SESSION_BYTES", 2000)
    reach = await opened()
    for n in range(20):
        session = await reach.session(str(n), agent="a")
        session.caller.holder = "user"
        await session.feedback(f"say it back {n}", tool="echo")
    await reach.engine.store.sweep()

    assert 0 < await stored(reach, "session_notes", "note") < 1000


@pytest.mark.parametrize(("limit", "value"), [("HOLDS", 2), ("HOLDS_BYTES", 15_000)])
async def test_an_agent_with_too_many_held_calls_is_refused_until_some_end(opened, monkeypatch, limit, value):
    monkeypatch.setattr(approvals, limit, value)
    reach = await opened(clock=(clock := FakeClock()))
    await reach.register(Probe().named("refund", confirm=True))
    session, other = await reach.session(agent="a"), await reach.session(agent="a b")

    def hold(n, session=session):
        return session.call("refund", {"n": n, "text": "x" * 10_000})

    first, _, third = [await hold(n) for n in range(3)]
    assert (third.error.code, third.executed) == ("rate_limited", "no")
    assert (await hold(0)).approval.id == first.approval.id
    assert (await hold(0, other)).status == "needs_approval"
    await session.reject(first.approval.id)
    assert [(await hold(n)).status for n in (3, 4)] == ["needs_approval", "error"]
    clock.advance(3600)
    assert (await hold(4)).status == "needs_approval"


async def test_once_the_lifetime_is_lowered_each_result_expires_in_its_own_time(opened):
    clock = FakeClock()
    for n, lifetime in enumerate((3600, 60, 3600), 1):
        reach = await opened(clock=clock, results={"lifetime": lifetime})
        await (session := await reach.session("s")).call("echo", {"n": n, "size": 100_000})

    clock.advance(61)
    await reach.engine.store.sweep()
    assert 200_000 < await stored(reach, "results", "data") < 201_000
    assert [await session.get(f"echo_{n}.n") for n in (1, 3)] == [1, 3]
    assert "expired" in (await session.read("echo_2")).error.message
    clock.advance(3600)
    await reach.engine.store.sweep()
    assert await stored(reach, "results", "scope") == 0


async def test_a_variable_is_found_in_a_session_of_100_000_calls_as_in_a_new_one(opened, backing):
    reach = await opened(clock=(clock := FakeClock()))
    session, store = await reach.session("long"), reach.engine.store
    await session.call("echo", {"n": 1})
    columns = "scope, tool, status, raw, shown, expires, data"
    await store.database.change(
        f"INSERT INTO results ({columns}) WITH RECURSIVE c(n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM c "
        f"WHERE n < 100000) SELECT {columns} FROM results, c"
    )
    # The calls that mark a session are sampled.
    reach.engine.results.memory.table._random = lambda: 0
    await session.call("echo", {"n": 100_001})
    await store.sweep()
    await (new := await reach.session("new")).call("echo", {"n": 1})

    assert [await session.get(f"echo_{n}.n") for n in (1, 128, 129, 100_000, 100_001)] == [1, 1, 1, 1, 100_001]
    if backing == "sqlite":
        steps = []
        for connection in store.database._connections:
            connection.set_progress_handler(lambda: steps.append(1), 100)
        for name in ("echo_1", "echo_50000", "echo_100001", "echo", "echo_100002", "unknown"):
            steps.clear()
            await session.read(name, path="missing")
            # Counting the session's rows would take several steps for each of them.
            assert len(steps) * 100 < 10_000
    clock.advance(86_400 / 2)
    await session.call("echo", {"n": 7})
    assert [await session.get("echo_100002.n"), await new.get("echo_1.n")] == [7, 1]
