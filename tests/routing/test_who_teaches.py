"""Who may change an agent's search, and what the audit keeps of searches."""

import json

import pytest

from agentreach import Reach
from tests.routing.shop import TOOLS, TWINS, first, opened
from tests.support.records import records
from tests.support.serving import serving

AGENTS = {"ann": {"key": "agent-key", "host_key": "host-key", "grants": [{"tools": ["*"]}]}}
CARD = "4111-1111-1111-1111"


@pytest.fixture
async def reach(start):
    mask = [{"patterns": [r"\d{4}(?:-\d{4}){3}"], "from": "record"}]
    return await opened(start, *TOOLS, *TWINS, agents=AGENTS, operator_key="operator-key", mask=mask)


@pytest.fixture
async def url(reach):
    async with serving(reach) as url:
        yield url


@pytest.mark.parametrize("backing", ["sqlite", "postgres"])
@pytest.mark.parametrize("holder", ["token", "agent"])
async def test_a_user_teaches_only_its_own_session(reach, url, holder):
    key = await (await reach.session("one", agent="ann")).token() if holder == "token" else "agent-key"
    other = await reach.session("two", agent="ann")
    async with Reach.connect(url, key=key) as remote:
        user = await remote.session("one")
        for meant in ("send_sms", "query_order"):
            await user.feedback("where is my widget", tool=meant)
            assert await first(user, "where is my widget") == meant
        await user.find("monthly takings")
        await user.call("south_report")
        assert await first(user, "takings") == "south_report"
    assert [await first(other, text) for text in ("where is my widget", "takings")] == [None, None]
    learned = await reach.engine.router.learned("ann")
    assert (learned.lessons, learned.calls) == ([], {} if holder == "token" else {"south_report": 1})


@pytest.mark.parametrize(("key", "teacher"), [("host-key", "host of ann"), ("operator-key", "admin")])
async def test_the_host_or_an_operator_teaches_the_agent_on_record(reach, url, key, teacher):
    async with Reach.connect(url, key=key) as remote:
        await (await remote.session("one", agent="ann")).feedback(f"widget {CARD}", tool="query_order")
    [change] = await records(reach, status="change")
    assert (change["operator"], change["action"], change["target"]) == (teacher, "routing.teach", "query_order")
    assert await first(await reach.session(agent="ann"), "widget") == "query_order"
    assert CARD not in f"{change} {await reach.engine.router.learned('ann')}"


async def test_a_models_search_teaches_only_its_session(reach):
    session = await reach.session(agent="ann")
    await session.use("find_tools", {"query": "monthly takings"})
    await session.use("south_report", {})
    assert await first(session, "takings") == "south_report"
    assert await first(await reach.session(agent="ann"), "takings") is None


async def test_searches_and_descriptions_are_on_record_and_in_no_figure(reach, url):
    session, text = await reach.session("one", agent="ann"), f"cancel the order on {CARD}"
    await session.use("find_tools", {"query": text})
    await session.use("describe_tool", {"tool": "cancel_order"})
    async with Reach.connect(url, key="agent-key") as remote:
        for program in (session, await remote.session()):
            await program.find(text)
            await program.describe("cancel_order")
            assert [await program.is_read(name) for name in ("convert", "absent")] == [True, False]
    kept = await records(reach)
    assert [(each["tool"], each["status"]) for each in kept] == [("find_tools", "ok"), ("describe_tool", "ok")] * 3
    assert all("cancel_order" in each["result"]["head"] for each in kept)
    assert CARD not in json.dumps(kept)
    assert await session.calls() == []
    assert b"reach_calls_total{" not in await reach.engine.observability.metrics()
    await reach.engine.stats.count()
    assert await reach.engine.store.database.read("SELECT * FROM call_totals") == []
