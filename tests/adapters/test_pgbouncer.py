"""SQL tools and Reach's own store behind a real PgBouncer."""

import asyncio
import json
import sys
from contextlib import ExitStack
from urllib.parse import urlencode

import asyncpg
import pytest

from agentreach.core.errors import StoreError
from tests.support.backing import PgBouncer

NUMBER = {"type": "object", "properties": {"n": {"type": "integer"}}}
# Each process has four tools whose rows look alike. It starts calling when it has read a line.
CALLER = """
import asyncio, json, sys
from agentreach import Reach

async def main(url, names):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    query = "SELECT '{}' AS tool, :n + 0 AS n"
    tools = {name: {"input": schema, "retry": 0, "sql": {"url": url, "query": query.format(name)}} for name in names}
    async with Reach(store="memory", routing={"model": "none"}, tools=tools) as reach:
        session = await reach.session()
        print(flush=True)
        input()
        outcomes = []
        for n in range(50):
            outcomes += await asyncio.gather(*(session.call(name, {"n": n}) for name in names))
        print(json.dumps([outcome.data if outcome.ok else outcome.text for outcome in outcomes]))

asyncio.run(main(sys.argv[1], sys.argv[2]))
"""


@pytest.fixture
def pooled(postgres):
    """`pooled(**settings)` starts a PgBouncer, by default with one session for all its clients, and gives its URL."""
    with ExitStack() as stack:

        def pooled(**settings):
            settings = {"pool_mode": "transaction", "default_pool_size": 1, **settings}
            return stack.enter_context(PgBouncer.running(url=postgres, **settings)).url

        yield pooled


@pytest.fixture
def run(start):
    async def run(url, query, **spec):
        tool = {"input": NUMBER, "retry": 0, "sql": {"url": url, "query": query}, **spec}
        reach = await start(store="memory", tools={"it": tool})
        return await (await reach.session()).call("it", {"n": 1})

    return run


async def fetch(url, query):
    """Runs a query as another client of the database."""
    connection = await asyncpg.connect(url, statement_cache_size=0)
    try:
        return [tuple(row) for row in await connection.fetch(query)]
    finally:
        await connection.close()


async def test_two_processes_each_get_their_own_rows(pooled):
    url, pipe = pooled(default_pool_size=3), asyncio.subprocess.PIPE
    callers = {
        names: await asyncio.create_subprocess_exec(sys.executable, "-c", CALLER, url, names, stdin=pipe, stdout=pipe)
        for names in ("abcd", "wxyz")
    }
    for caller in callers.values():
        await caller.stdout.readline()

    answers = await asyncio.gather(*(caller.communicate(b"\n") for caller in callers.values()))

    for names, (printed, _) in zip(callers, answers, strict=True):
        assert json.loads(printed) == [[{"tool": name, "n": n}] for n in range(50) for name in names]


async def test_a_read_cannot_write_and_a_write_is_committed(pooled, postgres, run):
    url = pooled() + "?default_transaction_read_only=off"
    await fetch(postgres, "CREATE TYPE size AS ENUM ('small')")
    await fetch(postgres, "CREATE TABLE stock (n integer, size size)")
    insert = "INSERT INTO stock VALUES (:n, 'small') RETURNING *"

    refused, written = await run(url, insert), await run(url, insert, effect="write")

    assert "`effect`" in refused.error.message
    assert written.data == [{"n": 1, "size": "small"}]
    assert await fetch(postgres, "SELECT n FROM stock") == [(1,)]


@pytest.mark.parametrize("effect", ["read", "write"])
@pytest.mark.parametrize("ignored", ["", "search_path,options"])
async def test_the_urls_settings_hold_and_no_other_client_sees_them(pooled, run, effect, ignored):
    url = pooled(ignore_startup_parameters=ignored)
    options = r"-c statement_timeout=90s --app.owner=O'Neil\ Ltd"
    settings = {"search_path": "shop,public", "default_transaction_isolation": "serializable", "options": options}
    names = ["search_path", "transaction_isolation", "statement_timeout", "app.owner", "transaction_read_only"]
    query = "SELECT " + ", ".join(f"coalesce(current_setting('{name}', true), '')" for name in names)
    before = await fetch(url, query)

    outcome = await run(f"{url}?{urlencode(settings)}", query, effect=effect)

    read_only = "on" if effect == "read" else "off"
    assert list(outcome.data[0].values()) == ["shop,public", "serializable", "90s", "O'Neil Ltd", read_only]
    assert await fetch(url, query) == before
    assert await fetch(url, "SELECT name FROM pg_prepared_statements") == []


async def test_a_timeout_stops_the_statement_and_frees_the_pool(pooled, postgres, run):
    url = pooled()

    outcome = await run(url, "SELECT pg_sleep(600)::text", timeout=1)

    assert outcome.error.code == "timeout"
    assert (await run(url, "SELECT :n + 1 AS n")).data == [{"n": 2}]
    async with asyncio.timeout(30):
        while await fetch(postgres, "SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'"):
            await asyncio.sleep(0.02)


async def test_the_store_works_in_session_mode(pooled, start):
    url, runs = pooled(pool_mode="session", default_pool_size=20), []

    def pay() -> int:
        runs.append(1)
        return len(runs)

    for _ in range(2):
        reach = await start(store=url, secret_key="k" * 44)
        reach.tool(effect="write")(pay)
        assert (await (await reach.session("one")).call("pay", {}, idempotency_key="order-1")).data == 1


@pytest.mark.parametrize(
    "settings", [{}, {"pool_mode": "statement"}, {"default_pool_size": 2, "server_round_robin": 1}]
)
async def test_the_store_refuses_a_pool_that_shares_sessions(pooled, postgres, start, settings):
    url = pooled(**settings)
    await asyncio.gather(*(fetch(url, "SELECT pg_sleep(0.05)") for _ in range(2)))

    with pytest.raises(StoreError, match="pool_mode = session"):
        await start(store=url, secret_key="k" * 44)

    assert await fetch(postgres, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'") == []
