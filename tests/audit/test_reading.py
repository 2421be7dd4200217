import asyncio
import csv
import io
import json

import pytest

from agentreach import Reach
from agentreach.audit.reader import StoredAudit, tail
from agentreach.remote.admin import RemoteAudit
from agentreach.storage.audit import AuditQuery
from tests.support.command import REACH
from tests.support.records import records
from tests.support.serving import serving
from tests.support.tools import Probe

LOOK = {"look": {"effect": "read", "mock": {}}}


@pytest.fixture
def command(tmp_path, state):
    config = tmp_path / "reach.yaml"
    config.write_text(json.dumps({**state, "routing": {"model": "none"}, "agents": {"a": {"key": "agent-key"}}}))
    return lambda *arguments: asyncio.create_subprocess_exec(*REACH, *arguments, "-c", config, stdout=-1, stderr=-1)


@pytest.fixture
def printed(command):
    async def printed(*arguments):
        return b"".join(await (await command(*arguments)).communicate()).decode()

    return printed


async def test_an_export_has_every_record_that_passes_the_filters(start, clock, printed):
    reach = await start(clock=clock, tools=LOOK)
    session = await reach.session()
    await session.call("look")
    clock.advance(3600)
    wanted = await asyncio.gather(*(session.call("look") for _ in range(1200)))
    await session.call("other")
    lines = await printed("audit", "--format", "jsonl", "--tool", "look", "--since", "2027-01-15T16:30+08:00")
    assert sorted(json.loads(line)["trace_id"] for line in lines.splitlines()) == sorted(o.trace_id for o in wanted)


async def test_a_spreadsheet_gets_text_and_never_a_formula(start, printed, tmp_path):
    session = await (await start(tools=LOOK)).session("@SUM(A1)")
    intents = ["=1+1", " +1", "-1", "\t=1", "＝1", 'a,"b"\n=2', "查订单", "x" * 40_000 + "=1"]
    for intent in intents:
        await session.call("=cmd|'/c calc'!A0", intent=intent)
    await printed("audit", "-o", tmp_path / "calls.csv")
    content = (tmp_path / "calls.csv").read_bytes().decode()
    rows = list(csv.DictReader(io.StringIO(content.removeprefix("\ufeff"), newline="")))[::-1]
    assert content.startswith("\ufeff")
    assert [row["intent"] for row in rows[:-1]] == [*("'" + intent for intent in intents[:5]), *intents[5:-1]]
    assert {(row["tool"][:2], row["session"][:2]) for row in rows} == {("'=", "'@")}
    assert max(map(len, rows[-1].values())) < 32_767


async def test_follow_prints_the_latest_and_then_each_new_call(start, command):
    session = await (await start(tools=LOOK)).session()
    before = await session.call("look")
    process = await command("audit", "--follow", "--json", "--tool", "look")
    try:
        assert json.loads(await process.stdout.readline())["trace_id"] == before.trace_id
        await session.call("other")
        after = await session.call("look")
        assert json.loads(await process.stdout.readline())["trace_id"] == after.trace_id
    finally:
        process.terminate()
        await process.communicate()


@pytest.mark.parametrize("remote", [False, True])
async def test_following_shows_the_end_of_a_running_write_however_many_overtake_it(start, remote):
    reach, probe = await start(tools=LOOK, operator_key="admin-key"), Probe().blocked()
    await reach.register(probe.named("save", timeout=60))
    session = await reach.session()
    call = asyncio.create_task(session.call("save"))
    await probe.entered.wait()
    async with serving(reach) as url, Reach.connect(url, key="admin-key") as client, asyncio.timeout(30):
        pages = tail(RemoteAudit(client.server) if remote else StoredAudit(reach.engine.store), AuditQuery(), 5)
        assert [record["status"] for record in (await anext(pages)).records] == ["running"]
        await asyncio.gather(*(session.call("look") for _ in range(600)))
        assert [len((await anext(pages)).records) for _ in range(2)] == [500, 100]
        probe.release.set()
        await call
        assert [(record["tool"], record["status"]) for record in (await anext(pages)).records] == [("save", "ok")]


async def test_a_time_that_is_none_is_refused_with_examples(printed):
    assert "2h for 2 hours ago" in await printed("audit", "--since", "lately")


async def test_a_change_of_keys_is_on_record_without_the_key_and_apart_from_calls(start, http, printed):
    reach = await start(operator_key="admin-key", agents={"a": {"key": "agent-key"}}, tools=LOOK)
    await (await reach.session()).call("look")
    async with serving(reach) as url:
        _, answer = await http(f"{url}/v1/admin/keys/rotate", "admin-key", {"kind": "agent", "name": "a"})
        await printed("keys", "revoke", "agent", "a")
        rotated, revoked = await records(reach, status="change")
        assert [record["tool"] for record in await records(reach, changes=False)] == ["look"]
    assert rotated.items() >= {"operator": "admin", "action": "key.rotate", "target": "a"}.items()
    assert json.loads(answer)["key"] not in json.dumps(rotated)
    assert (revoked["action"], revoked["operator"][:3]) == ("key.revoke", "cli")
    assert "key.rotate a" in await printed("audit")


async def test_a_programs_own_change_of_keys_is_on_record(start):
    reach = await start(agents={"a": {"key": "agent-key"}})
    await reach.identity.rotate("agent", "a")
    await reach.identity.revoke("agent", "a")
    changes = [(record["operator"], record["action"]) for record in await records(reach)]
    assert changes == [("owner", "key.rotate"), ("owner", "key.revoke")]


async def test_a_secret_in_a_change_is_hidden(start):
    reach = await start(credentials={"c": {"bearer": "tok-9f8e7d6c5b4a"}})
    await reach.audit.change("ada", "tool.register", "t", {"url": "https://example.com/?k=tok-9f8e7d6c5b4a"})
    assert (await records(reach))[0]["detail"] == {"url": "https://example.com/?k=[redacted]"}
