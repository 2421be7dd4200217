import asyncio
import hashlib
import sqlite3
from contextlib import closing

import pytest

from agentreach import StoreError
from agentreach.storage.audit import AuditQuery
from tests.support.records import records
from tests.support.tools import Probe


def run_sql(tmp_path, script):
    with closing(sqlite3.connect(tmp_path / "store" / "reach.db")) as database:
        database.executescript(script)


REFUSE_ROWS = "CREATE TRIGGER full BEFORE INSERT ON audit BEGIN SELECT RAISE(FAIL, 'disk full'); END"


async def test_a_row_says_who_called_what_and_how_it_went(start):
    tool = {"effect": "read", "input": {"properties": {"n": {"type": "integer"}}}, "mock": {"data": "x" * 10_000}}
    reach = await start(tools={"t": tool}, agents={"a": {"grants": [{"tools": "t"}]}})
    outcome = await (await reach.session("s", agent="a")).call("t", {"n": 2**70}, intent="why", decision_id="call_7")
    (record,) = await records(reach, trace_id=outcome.trace_id)
    expected = {
        "agent": "a",
        "session": "s",
        "tool": "t",
        "version": 1,
        "route": "name",
        "status": "ok",
        "intent": "why",
    }
    assert record.items() >= {**expected, "decision_id": "call_7"}.items()
    assert record["arguments"] == {"n": 2**70}
    payload = outcome.payload()
    assert record["result"] == {
        "size": 10_002,
        "sha256": hashlib.sha256(payload).hexdigest(),
        "head": payload[:8192].decode(),
    }
    assert [attempt["error"] for attempt in record["attempts"]] == [None]
    assert {"gate", "adapter", "view"} <= set(record["stages"])


async def test_pages_give_each_row_once(start):
    reach = await start(tools={"t": {"effect": "read", "mock": {}}})
    session = await reach.session()
    outcomes = await asyncio.gather(*(session.call(name) for name in ["t", "other"] * 70))
    seen, cursor = [], None
    while (page := await reach.audit.query(AuditQuery(tool="t", limit=30, cursor=cursor))).records:
        seen += [record["trace_id"] for record in page.records]
        if not (cursor := page.next):
            break
    assert sorted(seen) == sorted(outcome.trace_id for outcome in outcomes if outcome.ok)


@pytest.mark.parametrize("name", ["", "\ud800", "a\0b", "x" * 100_000])
async def test_a_call_with_any_name_and_intent_is_recorded_beside_its_neighbours(start, name):
    reach = await start(tools={"t": {"effect": "read", "mock": {}}})
    session = await reach.session()
    odd, plain = await asyncio.gather(session.call(name, intent=name, decision_id=name), session.call("t"))
    assert (odd.error.code in ("tool_not_found", "invalid_params"), plain.ok) == (True, True)
    assert len(await records(reach)) == 2


async def test_a_read_whose_caller_leaves_is_recorded(start):
    reach, probe = await start(), Probe().blocked()
    await reach.register(probe.named("look", effect="read"))
    call = asyncio.create_task((await reach.session()).call("look"))
    await probe.entered.wait()
    call.cancel()
    await asyncio.wait([call])
    assert [record["status"] for record in await records(reach)] == ["cancelled"]


@pytest.mark.parametrize("backing", ["sqlite"])
async def test_with_no_record_a_write_is_not_sent_and_a_read_is_not_answered(start, tmp_path):
    reach, write = await start(), Probe()
    await reach.register(write.named("save"), Probe().named("look", effect="read"))
    session = await reach.session()
    run_sql(tmp_path, REFUSE_ROWS)
    saved, looked = await session.call("save"), await session.call("look")
    assert (saved.error.code, saved.error.executed, write.calls) == ("internal", "no", [])
    assert (looked.error.code, looked.data) == ("internal", None)
    run_sql(tmp_path, "DROP TRIGGER full")
    assert (await session.call("save")).ok


@pytest.mark.parametrize("backing", ["sqlite"])
async def test_a_write_whose_end_could_not_be_recorded_is_not_repeated(start, tmp_path):
    reach, write = await start(), Probe().blocked()
    await reach.register(write.named("save"))
    session = await reach.session()
    call = asyncio.create_task(session.call("save"))
    await write.entered.wait()
    run_sql(tmp_path, REFUSE_ROWS)
    write.release.set()
    assert (await call).error.executed == "yes"
    run_sql(tmp_path, "DROP TRIGGER full")
    assert (await session.call("save")).status == "needs_approval"
    assert (await records(reach))[0]["code"] == "outcome_unknown"


@pytest.mark.parametrize("backing", ["sqlite"])
async def test_a_store_from_a_newer_reach_is_refused(start, tmp_path):
    await (await start()).close()
    run_sql(tmp_path, "INSERT INTO migrations VALUES ('9999_future')")
    with pytest.raises(StoreError, match="newer Reach"):
        await start()
