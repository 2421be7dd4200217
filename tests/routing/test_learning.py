import pytest

from agentreach import ReachError
from agentreach.core.errors import StoreError
from agentreach.routing.learning import Usage
from agentreach.storage.routing import PER_TOOL
from tests.routing.shop import AGENTS, TOOLS, TWINS, first, opened, tool
from tests.support.serving import until


@pytest.fixture
async def reach(start, clock):
    broken = tool("west_report", "Sales report", mock={"error_rate": 1}, retry=0)
    agents = {**AGENTS, "clerk": {"grants": [{"tools": ["query_order"]}]}}
    return await opened(start, *TOOLS, *TWINS, broken, agents=agents, clock=clock)


async def lessons(reach, agent="ann"):
    return [(each.request, each.tool) for each in (await reach.engine.router.learned(agent)).lessons]


async def test_feedback_teaches_one_agent_like_requests_and_no_other_agent(reach):
    await (await reach.session(agent="ann")).feedback("where is my widget", tool="query_order")
    ann = await reach.session(agent="ann")
    assert (await ann.find("Where is my widget")).confident
    assert await first(ann, "lost widgets") == "query_order"
    for other in ("bob", None):
        assert await first(await reach.session(agent=other), "where is my widget") is None


async def test_later_feedback_corrects_earlier(reach):
    ann = await reach.session(agent="ann")
    for meant in ("north_report", "south_report"):
        await ann.feedback("cancel order", tool=meant)
        assert await first(ann, "cancel order") == meant
    assert await lessons(reach) == [("cancel order", "south_report")]


async def test_feedback_treats_an_ungranted_tool_as_absent(reach):
    with pytest.raises(ReachError, match=r"no tool named 'send_sms'\. Choose from: query_order\."):
        await (await reach.session(agent="clerk")).feedback("text them", tool="send_sms")


@pytest.mark.parametrize("meant", ["north_report", "south_report"])
async def test_a_search_and_then_a_call_teaches(reach, meant):
    ann = await reach.session(agent="ann")
    await ann.find("monthly takings")
    await ann.call(meant)
    await ann.call("send_sms")
    assert await lessons(reach) == [("monthly takings", meant)]
    assert await first(ann, "takings") == meant


async def test_a_call_that_does_not_answer_the_search_teaches_nothing(reach, clock):
    ann = await reach.session(agent="ann")
    await ann.find("sales report")
    assert not (await ann.call("west_report")).ok
    await (await reach.session(agent="ann")).call("north_report")
    clock.advance(301)
    await ann.call("north_report")
    assert (await ann.find("send a text message")).confident
    await ann.call("north_report")
    assert (await ann.ask("weather forecast")).ok
    assert await lessons(reach) == []


async def test_learning_from_calls_can_be_turned_off(start):
    reach = await opened(start, *TWINS, routing={"learn": False})
    session = await reach.session()
    await session.find("sales")
    await session.call("south_report")
    assert await lessons(reach, None) == []


async def test_a_tool_that_is_often_wrongly_picked_needs_a_higher_score(reach):
    ann, text = await reach.session(agent="ann"), "cancel the shipped order"
    assert (await ann.find(text)).confident
    for thing in ("newsletter", "alarm", "meeting", "reminder"):
        await ann.feedback(f"cancel {thing}", tool="send_sms")
    found = await ann.find(text)
    assert (found.candidates[0].name, found.confident) == ("cancel_order", False)


async def test_an_agents_own_calls_settle_a_tie(reach):
    for agent, used in (("ann", "south_report"), ("bob", "north_report")):
        session = await reach.session(agent=agent)
        for name in (used, "send_sms", used):
            await session.call(name)
        assert await reach.engine.router.most_used(session.caller) == [used, "send_sms"]
        assert await first(session, "monthly sales report") == used


@pytest.mark.parametrize("backing", ["sqlite"])
async def test_what_is_learned_outlives_a_restart_and_is_stored_encrypted(start):
    async with await opened(start) as before:
        session = await before.session()
        await session.call("send_sms")
        await session.feedback("where is my widget", tool="query_order")
    after = await opened(start)
    [stored] = await after.engine.store.database.read("SELECT * FROM lessons")
    assert "widget" not in str(stored)
    assert await first(await after.session(), "widget") == "query_order"
    assert (await after.engine.router.learned(None)).calls == {"send_sms": 1}


async def test_lessons_reach_another_process_and_so_does_a_reset(start):
    one, other = await opened(start), await opened(start)
    session = await other.session()

    async def finds(meant):
        return await first(session, "widget") == meant

    assert await finds(None)
    await (await one.session()).feedback("my widget", tool="query_order")
    await until(lambda: finds("query_order"))
    await one.engine.router.forget(None)
    await until(lambda: finds(None))


async def test_one_tool_of_one_agent_can_be_forgotten(reach):
    for agent in AGENTS:
        session = await reach.session(agent=agent)
        for name in ("send_sms", "north_report"):
            await session.call(name)
            await session.feedback(f"for {name}", tool=name)
    await reach.engine.router.forget("ann", "send_sms")
    assert await lessons(reach) == [("for north_report", "north_report")]
    assert (await reach.engine.router.learned("ann")).calls == {"north_report": 1}
    assert len(await lessons(reach, "bob")) == 2


async def test_lessons_are_bounded_and_feedback_is_the_last_to_go(reach):
    ann = await reach.session(agent="ann")
    await ann.feedback("the usual", tool="north_report")
    for number in range(PER_TOOL + 5):
        await ann.find(f"sales report {number}")
        await ann.call("north_report")
        ann = await reach.session(agent="ann")
    kept = [request for request, _ in await lessons(reach)]
    assert (len(kept), kept[0], kept[-1]) == (PER_TOOL, "the usual", f"sales report {PER_TOOL + 4}")


async def test_counts_of_calls_outlast_an_outage_of_the_store(reach, monkeypatch):
    usage = Usage(reach.engine.store)
    usage.unsaved["ann"]["send_sms"] += 2

    async def down(*_):
        usage.unsaved["ann"]["send_sms"] += 1
        raise StoreError("down")

    with monkeypatch.context() as outage:
        outage.setattr(reach.engine.store.database, "write", down)
        await usage.save()
    await usage.save()
    assert await Usage(reach.engine.store).calls("ann") == {"send_sms": 3}
