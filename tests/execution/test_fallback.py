import pytest

from agentreach.core.errors import Declined, Interrupted, Unreachable
from tests.support.records import records
from tests.support.tools import Probe

DOWN = Unreachable("down")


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
