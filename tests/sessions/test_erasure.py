from pathlib import Path

import pytest

from agentreach import Reach, ReachError, Session
from agentreach.core.errors import CallError
from agentreach.storage.audit import AuditQuery
from agentreach.storage.erasure import SCOPED_TABLES
from tests.support.serving import serving, until

GRANTS = [{"tools": ["*"]}]
AGENTS = {"support": {"host_key": "host-key", "grants": GRANTS}, "helper": {"host_key": "other-key", "grants": GRANTS}}


async def shop(start):
    reach = await start(agents=AGENTS, operator_key="admin-key")

    async def echo(text: str) -> str:
        return text

    async def delegate(text: str, session: Session) -> str:
        return (await session.call("note", {"text": text})).data

    reach.tool(name="note", effect="write")(echo)
    reach.tool(name="look", effect="read", cache=600)(echo)
    reach.tool(name="refund", effect="destructive")(echo)
    reach.tool(effect="write", agent="helper")(delegate)
    return reach


async def busy(reach, id, user, tenant):
    """Opens a session that leaves something of every kind behind, each holding the text `private of ID`."""
    text = {"text": f"private of {id}"}
    session = await reach.session(id, agent="support", user=user, tenant=tenant, context=text)
    await session.call("note", text, save_as="kept", idempotency_key=text["text"], intent=text["text"])
    await session.call("look", text)
    await session.call("delegate", text)
    await session.run([{"tool": "refund", "arguments": text}])
    await session.feedback(text["text"], tool="note")
    return session, (await session.call("refund", text)).approval.id, await session.token()


async def stored_scopes(reach):
    read = reach.engine.store.database.read
    return {scope for table in SCOPED_TABLES for (scope,) in await read(f"SELECT scope FROM {table}")}


@pytest.mark.parametrize("backing", ["sqlite", "postgres"])
@pytest.mark.parametrize("way", ["session", "user"])
async def test_erasing_leaves_only_the_record_that_the_calls_happened(start, way):
    reach, server = await shop(start), await shop(start)
    await busy(reach, "namesake", "a/lice", "globex")
    await busy(reach, "no-tenant", "a/lice", None)
    others = await stored_scopes(reach)
    session, hold, token = await busy(reach, "gone", "a/lice", "acme")
    query = AuditQuery(user="a/lice", tenant="acme", changes=False)
    before = (await reach.audit.query(query)).records

    async with (
        serving(server) as url,
        Reach.connect(url, key="host-key" if way == "session" else "admin-key") as remote,
    ):
        await (remote.end_session("gone") if way == "session" else remote.erase_user("a/lice", tenant="acme"))

    assert None not in others
    assert await stored_scopes(reach) == others
    after = (await reach.audit.query(query)).records
    assert [(each["tool"], each["status"]) for each in after] == [(each["tool"], each["status"]) for each in before]
    everything = str((await reach.audit.query(AuditQuery())).records)
    assert "private of gone" not in everything
    assert "private of namesake" in everything
    assert "private of no-tenant" in everything
    with pytest.raises(CallError, match="unknown, expired or revoked"):
        await reach.identity.authenticate(token)
    await until(lambda: not session.context)
    assert (await session.approve(hold)).error.code == "not_found"
    assert not (await session.read("kept")).ok


@pytest.mark.parametrize("backing", ["sqlite"])
async def test_an_erased_users_words_leave_the_stores_files(start, state):
    def stored():
        return b"".join(file.read_bytes() for file in Path(state["store"]).parent.glob("*.db*") if file.is_file())

    reach = await shop(start)
    for user in ("gone", "kept"):
        session, *_ = await busy(reach, user, user, "acme")
        await session.call("note", {"text": f"private of {user} " * 2000})
    assert b"private of gone" in stored()
    await reach.erase_user("gone", tenant="acme")
    assert [f"private of {user}".encode() in stored() for user in ("gone", "kept")] == [False, True]


async def test_an_ended_sessions_results_leave_the_cache(start):
    reach = await shop(start)
    for _ in range(2):
        session = await reach.session("s")
        assert [bool((await session.call("look", {"text": "a"})).caveats) for _ in range(2)] == [False, True]
        await reach.end_session("s")


async def test_a_host_cannot_end_another_agents_session_or_erase_a_user(start):
    reach = await shop(start)
    session, *_ = await busy(reach, "s", "alice", None)
    async with serving(reach) as url, Reach.connect(url, key="other-key") as other:
        assert not await other.end_session("s")
        with pytest.raises(ReachError, match="role admin"):
            await other.erase_user("alice")
        assert (await session.read("kept")).ok


async def test_erasure_knows_every_table_that_has_a_scope(start):
    select = (
        "SELECT t.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table' AND c.name = 'scope'"
    )
    tables = {name for (name,) in await (await start(store="memory")).engine.store.database.read(select)}
    assert tables == {*SCOPED_TABLES, "sessions", "tokens"}


async def test_an_erased_users_accounts_go_too(start):
    reach = await start(credentials={"crm": {"user_token": {"header": "X-Api-Key"}}})
    sessions = [await reach.session(user="alice", tenant=tenant) for tenant in ("acme", "globex")]
    for session in sessions:
        await session.connect("crm", token=f"key-of-{session.tenant}")
    await reach.erase_user("alice", tenant="acme")
    assert [len(await session.connections()) for session in sessions] == [0, 1]


async def test_a_write_that_has_only_just_answered_is_erased(start, monkeypatch):
    reach = await shop(start)
    session = await reach.session("s", agent="support")
    monkeypatch.setattr(reach.engine.pipeline.journal.table, "mark_delivered", lambda trace_ids: None)
    await session.call("note", {"text": "private"}, idempotency_key="k")
    await reach.end_session("s", agent="support")
    assert await stored_scopes(reach) == set()


@pytest.mark.parametrize("backing", ["sqlite", "postgres"])
async def test_a_result_that_is_erased_while_its_parts_are_stored_is_not_found(start, monkeypatch):
    reach = await start(tools={"large": {"effect": "read", "mock": {"data": "x" * 2_500_000}}})
    session, change, erased = await reach.session("s", user="alice"), reach.engine.store.database.change, []

    async def erase_after_first_part(sql, *values, **options):
        rows = await change(sql, *values, **options)
        if "INTO result_parts" in sql and not erased:
            erased.append(await reach.erase_user("alice"))
        return rows

    monkeypatch.setattr(reach.engine.store.database, "change", erase_after_first_part)
    outcome = await session.call("large")
    assert (await session.read(outcome.handle)).error.code == "not_found"
    await reach.erase_user("alice")
    assert await stored_scopes(reach) == set()


@pytest.mark.parametrize("is_also_hosted", [False, True])
async def test_a_session_that_a_client_named_is_ended_unless_the_host_has_one_of_that_id(start, is_also_hosted):
    tools = {"look": {"effect": "read", "mock": {"data": "private"}}}
    reach = await start(tools=tools, agents={"support": {"key": "agent-key", "grants": GRANTS}})
    if is_also_hosted:
        await reach.session("s", agent="support", user="alice")
    async with serving(reach) as url, Reach.connect(url, key="agent-key") as client:
        session = await client.session("s")
        await session.call("look", save_as="kept")
        assert await reach.end_session("s", agent="support")
        assert (await session.read("kept")).ok == is_also_hosted
