import asyncio
import json
import resource
import sqlite3
from contextlib import closing

import aiohttp
import pytest

from agentreach.storage import sqlite
from tests.support import faults
from tests.support.command import reach_serve
from tests.support.records import records
from tests.support.serving import serving, until
from tests.support.tools import Probe


@pytest.mark.parametrize("backing", ["sqlite"])
async def test_while_the_store_is_locked_nothing_starts_and_what_ran_is_recorded_later(
    start, state, monkeypatch, caplog
):
    monkeypatch.setattr(sqlite, "_LOCK_WAIT", 0.2)
    reach, reads, writes = await start(), Probe(), Probe().blocked()
    await reach.register(reads.named("look", effect="read"), writes.named("save", effect="write"))
    session = await reach.session()
    under_way = asyncio.create_task(session.call("save", idempotency_key="k"))
    await writes.entered.wait()
    with closing(sqlite3.connect(state["store"])) as other:
        other.execute("BEGIN IMMEDIATE")
        writes.release.set()
        ran = await under_way
        assert (ran.error.code, ran.error.executed) == ("internal", "yes")
        for tool in ("look", "save"):
            error = (await session.call(tool)).error
            assert (error.code, error.executed, "cannot use its store" in error.message) == ("internal", "no", True)
        assert await reach.engine.store.unavailable() == ["store"]
    assert "database is locked" in caplog.text
    assert (await session.call("look")).ok
    await session.call("save", idempotency_key="k")
    assert (len(reads.calls), len(writes.calls)) == (1, 1)

    async def recorded():
        return [each for each in await records(reach) if each["trace_id"] == ran.trace_id and each["attempts"]]

    await until(recorded)


@pytest.mark.parametrize("backing", ["sqlite"])
async def test_calls_refused_for_a_locked_store_get_503_and_are_recorded_later(start, state, monkeypatch):
    monkeypatch.setattr(sqlite, "_LOCK_WAIT", 0.2)
    reach = await start(operator_key="k", tools={"save": {"mock": {}}})

    async def refused():
        response = await client.post("/v1/call", json={"tool": "save"})
        outcome = await response.json()
        assert (response.status, response.headers["Retry-After"], outcome["error"]["executed"]) == (503, "1", "no")
        return outcome["trace_id"]

    async def recorded():
        return traces == {record["trace_id"] for record in await records(reach, code="internal")}

    async with serving(reach) as url, aiohttp.ClientSession(url, headers={"Authorization": "Bearer k"}) as client:
        with closing(sqlite3.connect(state["store"])) as other:
            other.execute("BEGIN IMMEDIATE")
            traces = set(await asyncio.gather(*(refused() for _ in range(10))))
        await until(recorded, 5)


@pytest.mark.parametrize("backing", ["sqlite"])
async def test_closing_commits_the_rows_that_waited_and_lets_nothing_run_unrecorded(start, state, monkeypatch):
    monkeypatch.setattr(sqlite, "_LOCK_WAIT", 0.2)
    reach, probe = await start(), Probe()
    await reach.register(probe.named("look", effect="read"))
    session = await reach.session()
    await session.call("look")
    with closing(sqlite3.connect(state["store"])) as other:
        other.execute("BEGIN IMMEDIATE")
        assert [(await session.call("look")).error.executed for _ in range(2)] == ["yes", "no"]
    await reach.close()
    assert ((await session.call("look")).error.executed, len(probe.calls)) == ("no", 2)
    assert len(await records(await start())) == 3


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
async def test_a_full_disk_refuses_calls_damages_nothing_and_needs_no_restart(tmp_path):
    tools = {"look": {"effect": "read", "mock": {}}, "save": {"effect": "write", "mock": {}}}
    (file := tmp_path / "reach.yaml").write_text(json.dumps(faults.config("", tools=tools)))
    headers, ran = {"Authorization": "Bearer agent"}, set()

    async def call(tool):
        outcome = await (await client.post("/v1/call", json={"tool": tool})).json()
        executed = outcome["error"]["executed"] if outcome["error"] else "yes"
        if executed == "yes":
            ran.add(outcome["trace_id"])
        return outcome["status"], executed

    async def all_recorded():
        return ran <= {record["trace_id"] for record in await faults.whole_audit(server.url)}

    async with reach_serve(file) as server, aiohttp.ClientSession(server.url, headers=headers) as client:
        assert await call("save") == ("ok", "yes")
        usual = resource.prlimit(server.pid, resource.RLIMIT_FSIZE)
        # No write past a file's first page succeeds.
        resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (4096, usual[1]))
        assert (await call("look"))[0] == "error"
        assert [await call(tool) for tool in tools] == [("error", "no")] * 2
        assert (await client.get("/readyz")).status == 503
        resource.prlimit(server.pid, resource.RLIMIT_FSIZE, usual)
        assert [await call(tool) for tool in tools] == [("ok", "yes")] * 2
        assert (await client.get("/readyz")).status == 200
        await until(all_recorded)
    with closing(sqlite3.connect(tmp_path / ".reach" / "reach.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
