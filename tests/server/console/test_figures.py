import asyncio
import random

import pytest

from agentreach.core.clock import DAY, HOUR, as_datetime
from agentreach.storage.audit import COLUMNS, AuditQuery
from agentreach.storage.audit_readers import SessionQuery
from tests.support.serving import until

TOOLS = {
    "get": {"effect": "read", "mock": {"data": 1}},
    "list": {"effect": "read", "mock": {"data": list(range(3000))}},
    "delete": {"mock": {}},
}
on_each_store = pytest.mark.parametrize("backing", ["sqlite", "postgres"])


async def fill(reach, rows):
    """Adds audit rows with latencies and times that real calls would take too long to have."""
    usual = {"started": reach.engine.clock.now(), "microseconds": 1000, "tool": "t", "status": "ok", "detail": b"{}"}
    whole = [usual | {"trace_id": f"{random.getrandbits(64):x}"} | row for row in rows]
    insert = f"INSERT INTO audit ({', '.join(COLUMNS)})"
    await asyncio.gather(*(reach.engine.store.database.append(insert, [*map(row.get, COLUMNS)]) for row in whole))
    return whole


async def totals(reach, days=1, **options):
    await reach.engine.stats.count()
    return (await reach.engine.stats.period(days, **options)).totals


@on_each_store
async def test_the_figures_are_those_of_the_calls_made(start, clock):
    reach = await start(tools=TOOLS, clock=clock)
    session = await reach.session()
    for call in [("get",), ("get",), ("list",), ("gone",), ("get", {"x": 1}), ("delete",)]:
        await session.call(*call)
    await reach.audit.change("admin", "tool.disable", "get")
    counted, usage = await totals(reach), await session.usage()
    assert (counted.calls, counted.wrong_tool, counted.wrong_arguments) == (6, 1, 1)
    assert (counted.success_rate, counted.rework_rate) == (3 / 5, 2 / 6)
    assert counted.tokens_saved == usage.raw_tokens - usage.shown_tokens > 0
    assert (await totals(reach, tool="get")).calls == 3
    assert set(await reach.engine.stats.week("tool")) == set(TOOLS)


async def test_percentiles_are_within_a_tenth_and_days_begin_at_the_viewers_midnight(start, clock):
    reach = await start(clock=clock)
    midnight = clock.now() // DAY * DAY
    await fill(reach, [{"microseconds": 1000 * n, "started": midnight - 1} for n in range(1, 1001)])
    counted = await totals(reach, 7)
    assert (counted.p50, counted.p95) == pytest.approx((500, 950), rel=0.1)
    for offset, calls in {0: [1000, 0], 8: [0, 1000]}.items():
        series = (await reach.engine.stats.period(2, utc_offset=offset)).series
        assert [point.totals.calls for point in series] == calls
    clock.advance(7 * DAY)
    later = await reach.engine.stats.period(7)
    assert (later.totals.calls, later.totals.success_rate, later.previous.calls) == (0, None, 1000)


async def test_a_running_write_is_counted_once_when_it_ends_and_holds_nothing_up(start):
    reach, release = await start(tools=TOOLS), asyncio.Event()

    @reach.tool(effect="write")
    async def slow() -> None:
        await release.wait()

    async def with_status(status):
        return [record["tool"] for record in (await reach.audit.query(AuditQuery(status=status))).records]

    session = await reach.session()
    writing = asyncio.create_task(session.call("slow"))
    await until(lambda: with_status("running"))
    await session.call("get")
    assert ((await totals(reach)).calls, await with_status("running")) == (1, ["slow"])
    release.set()
    await writing
    assert await with_status("ok") == ["get", "slow"]
    assert ((await totals(reach)).ok, await with_status("ok")) == (2, ["get", "slow"])


@on_each_store
async def test_replicas_that_count_at_once_count_nothing_twice(start):
    replicas = [await start() for _ in range(3)]
    await fill(replicas[0], [{}] * 5000)
    await asyncio.gather(*(reach.engine.stats.count() for reach in replicas))
    assert [(await totals(reach)).calls for reach in replicas] == [5000] * 3


async def test_only_a_tool_far_worse_than_its_own_past_has_jumped(start, clock):
    reach = await start(clock=clock)
    fault, slow = {"status": "error", "code": "upstream_error"}, {"microseconds": 90_000}
    histories = {
        "slowed": ([{}] * 50, [slow] * 20),
        "broke": ([{}] * 50, [{}] * 12 + [fault] * 8),
        "always_bad": ([slow, slow | fault] * 25, [slow, slow | fault] * 10),
        "one_fault": ([{}] * 500, [{}] * 10 + [fault]),
        "misused": ([{}] * 50, [{"status": "error", "code": "invalid_params"}] * 20),
        "new": ([], [slow | fault] * 20),
    }
    for tool, (past, recent) in histories.items():
        await fill(reach, [row | {"tool": tool, "started": clock.now() - 5 * HOUR} for row in past])
        await fill(reach, [row | {"tool": tool} for row in recent])
    await reach.engine.stats.count()
    assert {(jump.tool, jump.kind) for jump in await reach.engine.stats.regressions()} == {
        ("slowed", "latency"),
        ("broke", "errors"),
    }


@on_each_store
async def test_filters_give_what_a_scan_would_whether_rows_are_indexed_or_not(start, clock):
    reach, chance = await start(clock=clock), random.Random(1)
    await reach.engine.stats.close()
    choices = {"tool": "abc", "agent": "xyz", "session": "stu", "status": ["ok", "error", "running"]}

    def row(at):
        return {"started": at} | {key: chance.choices(values, [300, 10, 1])[0] for key, values in choices.items()}

    rows = await fill(reach, map(row, range(6000)))
    await reach.engine.stats.count()
    rows += await fill(reach, map(row, range(6000, 6300)))
    for _ in range(40):
        equal = {key: chance.choice(choices[key]) for key in chance.sample(list(choices), chance.randint(1, 3))}
        since, until = chance.choice([(0, 9999), sorted(chance.sample(range(6300), 2))])
        wanted = [row["trace_id"] for row in rows if equal.items() <= row.items() and since <= row["started"] < until]
        query = AuditQuery(**equal, since=as_datetime(since), until=as_datetime(until), limit=len(wanted) // 4 + 1)
        found = []
        while not found or query.cursor:
            page = await reach.audit.query(query)
            found.append([record["trace_id"] for record in page.records])
            query.cursor = page.next
        assert [id for page in found for id in page] == wanted[::-1], query


async def test_deleted_rows_leave_the_list_of_sessions_but_not_the_figures(start):
    reach = await start()
    await fill(reach, [{"session": "old"}] * 100 + [{}] * 1000 + [{"session": "new"}])
    await reach.engine.stats.count()
    await reach.engine.store.database.change("DELETE FROM audit WHERE seq < 1000")
    await reach.engine.store.sweep()
    listed = await reach.engine.stats.index.sessions(SessionQuery(), None)
    assert [session.id for session in listed.sessions] == ["new"]
    assert (await totals(reach)).calls == 1101
