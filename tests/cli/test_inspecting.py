"""Commands that only inspect change nothing, whatever config they are given."""

import asyncio
import json
import shutil
import sqlite3
import time
from contextlib import AsyncExitStack, closing
from dataclasses import replace
from pathlib import Path

import asyncpg
import pytest
from aiohttp import web
from click.testing import CliRunner

from agentreach import Reach
from agentreach.cli import main
from agentreach.config import load
from agentreach.registry import sources
from agentreach.testing import FakeClock
from tests.support.mcp_upstream import Upstream
from tests.support.node import npm_program
from tests.support.serving import upstream

INSPECTING = [
    ["check"],
    ["tools", "--context", '{"user": 7}'],
    ["describe", "weather"],
    ["find", "weather"],
    ["ask", "weather", "--preview"],
    ["audit"],
    ["approvals", "list"],
    ["learned"],
    ["versions", "weather"],
    ["rollout", "weather"],
    ["changes"],
]


def tools(answer):
    return {"weather": {"description": "The weather", "effect": "read", "mock": {"data": answer}}}


@pytest.fixture
def run(tmp_path):
    async def run(arguments, **sections):
        (file := tmp_path / "unmerged.yaml").write_text(json.dumps({"routing": {"model": "none"}, **sections}))
        done = await asyncio.to_thread(CliRunner().invoke, main, [*arguments, "-c", str(file)], catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.stdout

    return run


@pytest.fixture
async def backend():
    async with AsyncExitStack() as stack:
        yield lambda handler: stack.enter_async_context(upstream(handler))


async def contents(store):
    if not store.startswith("postgresql"):
        with closing(sqlite3.connect(store)) as connection:
            return list(connection.iterdump())
    connection = await asyncpg.connect(store)
    names = await connection.fetch("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    rows = {name: list(map(tuple, await connection.fetch(f"SELECT * FROM {name}"))) for (name,) in names}
    await connection.close()
    return rows


@pytest.mark.parametrize("backing", ["sqlite", "postgres"])
async def test_another_config_leaves_the_store_as_it_was_and_sends_nothing(start, state, run, backend, tmp_path):
    async with await start(tools=tools("sun"), clock=FakeClock(time.time() - 3 * 86400)) as production:
        outcome = await (await production.session()).call("weather")
    received = []

    async def receive(request):
        received.append(request.path)
        return web.json_response({})

    server = Upstream([{"name": "tidy", "inputSchema": {"type": "object"}}])
    unmerged = {
        "tools": tools("rain"),
        "sources": {"up": {"mcp": {"url": await backend(server.over_http)}}},
        "audit": {"retention_days": 1, "opensearch": (receiver := await backend(receive))},
        "webhook": {"url": receiver, "secret": "a-signing-secret"},
    }
    before, said = await contents(state["store"]), {}
    (cases := tmp_path / "cases.jsonl").write_text('{"query": "weather", "tools": ["weather"]}')
    for arguments in [*INSPECTING, ["eval", str(cases)]]:
        said[arguments[0]] = await run(arguments, **state, **unmerged)
        assert (await contents(state["store"]), received) == (before, []), arguments
    assert (outcome.trace_id in said["audit"], "sun" in said["versions"]) == (True, True)


async def test_no_store_is_made(run, tmp_path):
    for arguments in INSPECTING:
        await run(arguments, tools=tools("sun"))
    assert [path.name for path in tmp_path.iterdir()] == ["unmerged.yaml"]


async def test_an_older_store_is_read_and_not_migrated(run, tmp_path):
    folder = Path(shutil.copytree(Path(__file__).parent.parent / "stores" / "0011", tmp_path / "old"))
    store = str(folder / "reach.db")
    key = load.from_file(Path(__file__).parent.parent / "stores" / "reach.yaml").settings.secret_key
    before = await contents(store)
    await run(["check"], store=store, secret_key=key, tools=tools("sun"))
    assert "ping" in await run(["tools"], store=store, secret_key=key)
    assert await contents(store) == before


async def test_a_token_that_is_renewed_while_inspecting_is_kept(start, state):
    production = await start()
    await production.engine.environment.saved.put("token", "spent")
    async with Reach(replace(load.from_mapping(state), mode="inspect")) as inspecting:
        assert await inspecting.engine.environment.saved.swap("token", "spent", "renewed")
    assert await production.engine.environment.saved.get("token") == "renewed"


async def test_check_waits_for_a_source_that_calls_have_stopped_waiting_for(run, monkeypatch):
    monkeypatch.setattr(sources, "FIRST_LISTING_WAIT", 0)
    command = list(map(str, npm_program("server-memory")))
    assert "slow_read_graph" in await run(["check", "--all"], sources={"slow": {"mcp": {"command": command}}})


async def test_a_backup_into_a_missing_folder_names_the_folder(tmp_path):
    (config := tmp_path / "reach.yaml").write_text("tools: {}")
    arguments = ["store", "backup", str(tmp_path / "absent" / "monday.db"), "-c", str(config)]
    done = await asyncio.to_thread(CliRunner().invoke, main, arguments)
    assert done.exit_code
    assert f"There is no folder {tmp_path / 'absent'}." in done.output
