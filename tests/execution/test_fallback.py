import asyncio

import pytest
from aiohttp import web

from agentreach.approvals.approver import Approver
from agentreach.core.errors import Declined, Interrupted, Unreachable
from tests.support.records import records
from tests.support.serving import until, upstream
from tests.support.tools import Probe

DOWN = Unreachable("down")
OPERATOR = Approver("ops", "test", roles=["approver"])


@pytest.fixture
def pair(start):
    async def pair(first, second, granted="*", other=(), **settings):
        reach = await start(agents={"a": {"grants": [{"tools": granted}]}})
        await reach.register(
            first.named("first", **{"retry": 0, "fallback": {"tool": "second"}, **settings}),
            second.named("second", retry=0, **dict(other)),
        )
        return reach, await reach.session(agent="a")

    return pair


@pytest.fixture
async def probed(start, clock):
    """Gives a session, and a switch that takes `first` offline or brings it back through its health probe."""
    healthy = True

    async def health(_):
        return web.Response(status=200 if healthy else 503)

    async def probed(first, second, **settings):
        reach = await start(clock=clock)
        await reach.register(
            first.named("first", retry=0, health={"url": url, "every": 1}, fallback={"tool": "second"}, **settings),
            second.named("second", retry=0),
        )

        async def online(state):
            nonlocal healthy
            healthy = state
            await until(
                lambda: clock.advance(1) or reach.engine.registry.online(reach.engine.registry.named("first")) == state
            )

        return await reach.session(), online

    async with upstream(health) as url:
        yield probed


async def test_a_fallback_tool_gets_mapped_arguments_and_its_own_record(pair):
    reach, session = await pair(
        Probe(DOWN), second := Probe(), fallback={"tool": "second", "arguments": {"to": "phone"}}
    )
    outcome = await session.call("first", {"phone": "1", "other": 2})
    assert (outcome.ok, outcome.tool, second.calls) == (True, "second", [{"to": "1"}])
    assert "fallback" in outcome.text
    assert [(each["tool"], each["route"]) for each in await records(reach, trace_id=outcome.trace_id)] == [
        ("first", "name"),
        ("second", "fallback"),
    ]


async def test_a_fixed_message_leaves_the_status_error(pair):
    _, session = await pair(Probe(DOWN), Probe(), fallback={"message": "Try the help desk."})
    outcome = await session.call("first")
    assert (outcome.status, outcome.error.message) == ("error", "Try the help desk.")


@pytest.mark.parametrize("failure", [Interrupted("lost"), Declined("no such order")])
async def test_there_is_no_fallback_for_a_write_in_doubt_or_a_business_error(pair, failure):
    _, session = await pair(Probe(failure), second := Probe())
    assert not (await session.call("first")).ok
    assert second.calls == []


async def test_a_fallback_needs_its_own_grant(pair):
    _, session = await pair(Probe(DOWN), second := Probe(), granted=["first"])
    outcome = await session.call("first")
    assert (outcome.error.code, second.calls) == ("tool_offline", [])
    assert "second" not in outcome.text


async def test_a_fallback_needs_its_own_approval(pair):
    _, session = await pair(Probe(DOWN), second := Probe(), other={"effect": "destructive"})
    held = await session.call("first")
    assert (held.approval.tool, second.calls) == ("second", [])
    assert (await session.approve(held.approval.id)).ok


async def test_a_read_never_falls_back_to_a_write(pair):
    _, session = await pair(Probe(DOWN), second := Probe(), effect="read")
    assert not (await session.call("first")).ok
    assert second.calls == []


async def test_fallbacks_cannot_loop(pair):
    _, session = await pair(
        first := Probe(DOWN, DOWN), second := Probe(DOWN, DOWN), other={"fallback": {"tool": "first"}}
    )
    assert (await session.call("first")).error.code == "tool_offline"
    assert len(first.calls) == len(second.calls) == 1


async def test_a_fallbacks_answer_is_not_cached(pair):
    _, session = await pair(Probe(DOWN), Probe(), other={"effect": "read"}, effect="read", cache=60)
    assert [(await session.call("first")).tool for _ in range(2)] == ["second", "first"]


async def test_a_key_replays_what_the_fallback_wrote(pair):
    _, session = await pair(first := Probe(DOWN), second := Probe())
    assert [(await session.call("first", idempotency_key="k")).tool for _ in range(2)] == ["second", "second"]
    assert len(first.calls) == len(second.calls) == 1


@pytest.mark.parametrize("key", [None, "k"])
async def test_a_held_fallback_and_its_recovered_tool_write_once_between_them(pair, key):
    reach, session = await pair(first := Probe(DOWN), second := Probe(), other={"confirm": True})
    held = await session.call("first", idempotency_key=key)
    assert (await session.call("first", idempotency_key=key)).approval.id == held.approval.id
    assert "fallback of first" in (await reach.engine.approvals.decide(held.approval.id, True, OPERATOR)).text
    again = await session.call("first", idempotency_key=key)
    assert (again.ok, again.tool, len(first.calls), len(second.calls)) == (True, "second", 1, 1)
    assert "second is the fallback of first" in again.text


async def test_an_approved_steps_fallback_resumes_its_plan_and_no_other_call(pair):
    _, session = await pair(Probe(DOWN, DOWN), Probe(), other={"confirm": True}, confirm=True)
    await session.approve((await session.call("first")).approval.id)
    outcome = await session.run([{"id": "x", "tool": "first", "arguments": {}}])
    for _ in ("the step", "its fallback"):
        outcome = await session.approve(outcome.approval.id)
    assert outcome.data == {"x": {"run": 1}}


async def test_a_rejected_fallback_frees_its_tool(pair):
    _, session = await pair(Probe(DOWN), Probe(), other={"confirm": True})
    await session.reject((await session.call("first")).approval.id)
    assert (await session.call("first")).data == {"run": 2}


@pytest.mark.parametrize("settings", [{"effect": "destructive"}, {"confirm": True}, {"approver": "finance"}])
async def test_going_offline_spares_no_call_its_approval(probed, settings):
    session, online = await probed(Probe(), second := Probe(), **settings)
    await online(False)
    held = (await session.call("first")).approval
    assert (held.tool, held.approver, second.calls) == ("second", settings.get("approver"), [])


async def test_a_write_in_doubt_is_not_repeated_by_the_fallback_of_its_offline_tool(probed):
    session, online = await probed(Probe(Interrupted("lost")), second := Probe())
    assert (await session.call("first")).error.code == "outcome_unknown"
    await online(False)
    assert ((await session.call("first")).status, second.calls) == ("needs_approval", [])


async def test_a_fallback_in_doubt_is_not_repeated_by_its_recovered_tool(probed):
    session, online = await probed(first := Probe(), Probe(Interrupted("lost")))
    await online(False)
    assert (await session.call("first")).error.code == "outcome_unknown"
    await online(True)
    assert ((await session.call("first")).status, first.calls) == ("needs_approval", [])


async def test_a_caller_who_left_gets_what_the_offline_tools_fallback_wrote(probed):
    session, online = await probed(Probe(), second := Probe().blocked())
    await online(False)
    leaving = asyncio.create_task(session.call("first"))
    await second.entered.wait()
    leaving.cancel()
    await asyncio.wait([leaving])
    second.release.set()
    assert ((await session.call("first")).data, len(second.calls)) == ({"run": 1}, 1)


@pytest.mark.parametrize("turns", [0, 1, 3, 10, 30])
@pytest.mark.parametrize("held_for", ["fallback", "intent"])
async def test_a_repeat_that_races_an_approval_writes_nothing_more(pair, held_for, turns):
    first, second = Probe(DOWN if held_for == "fallback" else None), Probe()
    reach, session = await pair(first, second, other={"confirm": True})
    held = await session.call("first", intent="wipe it" if held_for == "intent" else None)
    failed = len(first.calls)
    approving = asyncio.create_task(reach.engine.approvals.decide(held.approval.id, True, OPERATOR))
    for _ in range(turns):
        await reach.engine.store.unavailable()
    while (again := await session.call("first")).approval:
        assert again.approval.id == held.approval.id
    assert ((await approving).ok, again.ok, len(first.calls) + len(second.calls) - failed) == (True, True, 1)
