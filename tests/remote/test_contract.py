"""What a session promises, whether it is embedded or on a server."""

import inspect
import math
from decimal import Decimal

import pytest

from agentreach import CallError, HostSession, Outcome, Progress, ReachError
from agentreach.core.clock import DAY, HOUR
from agentreach.remote import RemoteSession


@pytest.fixture(params=["embedded", "host-key", "admin-key"])
async def reach(request, shop, connect):
    return shop.reach if request.param == "embedded" else await connect(request.param)


@pytest.fixture
async def session(reach):
    return await reach.session(" 用户/42 ", agent="support", context={"orders": ["A1"]})


def test_a_remote_session_has_every_method_that_a_host_uses():
    for name, method in inspect.getmembers(HostSession, inspect.isfunction):
        if not name.startswith("_") and name not in ("submit", "record", "decider"):
            theirs = inspect.signature(getattr(RemoteSession, name)).parameters
            assert "options" in theirs or list(theirs) == list(inspect.signature(method).parameters), name


async def test_context_limits_calls_and_belongs_to_the_session(shop, reach, session):
    assert (await session.call("query_order", {"order_id": "A1"})).data["status"] == "shipped"
    assert (await session.call("query_order", {"order_id": "B2"})).error.code == "forbidden"
    await session.update({"orders": ["B2"], "n": 10**30})
    assert (await session.call("query_order", {"order_id": "B2"})).ok
    for same in (reach, shop.reach):
        again = await same.session(" 用户/42 ", agent="support")
        assert (again.id, again.agent, again.context) == (" 用户/42 ", "support", {"orders": ["B2"], "n": 10**30})
    assert (await reach.session("用户/42", agent="support")).context == {}


@pytest.mark.parametrize("pauses", [[20 * HOUR] * 3, [2 * DAY]])
async def test_a_session_object_keeps_its_context_as_long_as_it_is_used(session, clock, pauses):
    for pause in pauses:
        clock.advance(pause)
        assert (await session.call("query_order", {"order_id": "A1"})).ok


async def test_numbers_stay_exact(session):
    value = [2**70 + 1, Decimal("0.1234567890123456789012"), 0.1]
    assert (await session.call("echo", {"value": value})).data == value
    await session.set("kept", value)
    assert await session.get("kept") == value


async def test_a_failed_call_returns_and_is_on_record(session):
    for tool, arguments, code in [
        ("ecko", {}, "tool_not_found"),
        ("refund", {}, "invalid_params"),
        ("echo", {"value": float("nan")}, "invalid_params"),
        ("echo", {"value": object()}, "invalid_params"),
        ("echo", {"value": "x" * 5_000_000}, "too_large"),
    ]:
        outcome = await session.call(tool, arguments)
        assert (outcome.error.code, outcome.executed, bool(outcome.trace_id)) == (code, "no", True)
    assert (await session.read("r_none")).error.code == "not_found"
    assert (await session.read("r_none", ofset=1)).error.code == "invalid_params"
    assert (await session.task("../tools")).error.code == "not_found"


async def test_a_programmers_mistake_raises(reach, session):
    with pytest.raises(ReachError):
        await reach.session(agent="nobody")
    with pytest.raises(ReachError, match="Did you mean 'echo'"):
        await session.feedback("say it", tool="ecko")
    with pytest.raises(TypeError):
        await session.call("echo", {"value": 1}, intnet="typo")
    with pytest.raises(CallError):
        await session.get("unset")


async def test_a_held_call_runs_once_and_only_for_its_own_session(shop, reach, session):
    id = (await session.call("refund", {"amount": 5})).approval.id
    assert (await (await reach.session(agent="support")).approve(id)).error.code == "not_found"
    assert (await session.approve(id)).data == (await session.task(id)).data == "refunded"
    assert (await session.approve(id)).error.code == "conflict"
    id = (await session.call("refund", {"amount": 5})).approval.id
    assert "too much" in (await session.reject(id, reason="too much")).text
    assert shop.refunds == [5]


async def test_on_approval_is_asked_whichever_way_the_call_is_made(shop, reach):
    session = await reach.session(agent="support", on_approval=lambda held: held.arguments.get("amount") != 9)
    await session.call("refund", {"amount": 1})
    await session.use("call_tool", {"tool": "refund", "arguments": {"amount": 2}})
    await session.run([{"id": "r", "tool": "refund", "arguments": {"amount": 3}}])
    assert [event.data async for event in session.stream("refund", {"amount": 4})] == ["refunded"]
    assert (await session.call("refund", {"amount": 9})).error.code == "forbidden"
    assert shop.refunds == [1, 2, 3, 4]


async def test_an_idempotency_key_replays(shop, session):
    shop.release.set()
    for _ in range(2):
        assert (await session.call("note", {"text": "a"}, idempotency_key='"键 1"')).data == "noted"
    assert shop.notes == ["a"]


async def test_results_are_read_named_and_counted(session):
    outcome = await session.call("rows", budget=200, save_as="ledger")
    assert len(outcome.data) == 3000
    assert (await session.read(outcome.handle, offset=20, limit=1)).data == outcome.data[20:21]
    assert "ledger" in [variable.name for variable in await session.variables()]
    assert (await session.calls())[0].tool == "rows"
    assert (usage := await session.usage()).shown_tokens < usage.raw_tokens


async def test_tools_are_listed_found_taught_and_asked_for(reach, session):
    names = [tool.name for tool in await session.catalog()]
    assert {spec.name: spec.effect for spec in await reach.tools()}["refund"] == "destructive"
    assert [tool.name for tool in await session.catalog(after=names[0], limit=2)] == names[1:3]
    assert ((await session.describe("echo")).effect, await session.describe("..")) == ("read", None)
    await session.feedback("zorp the blim", tool="rows")
    await reach.ready()
    assert (await session.find("zorp the blim", limit=1)).candidates[0].name == "rows"
    assert (await session.ask("tracking number of order A1")).data["id"] == "A1"
    assert "shipped" not in (await session.ask("tracking number of order A1", preview=True)).text


async def test_a_models_reply_is_answered(shop, session):
    assert {"echo", "read_result"} <= {tool["function"]["name"] for tool in await session.tools("openai")}
    calls = [("echo", '{"value": 7}'), ("echo", '{"value'), ("refund", '{"amount": 1}')]
    reply = [
        {"id": f"c{n}", "type": "function", "function": {"name": c[0], "arguments": c[1]}} for n, c in enumerate(calls)
    ]
    turn = await session.respond("openai", {"role": "assistant", "tool_calls": reply})
    assert [outcome.status for outcome in turn.outcomes] == ["ok", "error", "needs_approval"]
    (held,) = turn.held
    for _ in range(2):
        assert (await turn.decide(held.id, True)).data == "refunded"
    assert shop.refunds == [1]


async def test_tasks_are_followed_cancelled_and_answered(shop, session):
    assert (await session.cancel((await session.call("export")).task.id)).error.code == "cancelled"
    asking = (await session.call("book")).task
    assert (await session.task(asking.id, wait=None)).task.questions
    await session.answer(asking.id, {key: {"action": "accept", "content": {"floor": 2}} for key in asking.questions})
    assert (await session.task(asking.id, wait=None)).data == {"floor": 2}


async def test_a_stream_gives_progress_before_the_outcome(shop, session):
    events = []
    async for event in session.stream("export"):
        events.append(event)
        shop.release.set()
    assert events[0] == Progress(1, 2, "half")
    assert (type(events[-1]), events[-1].data) == (Outcome, "exported")


async def test_a_token_is_the_session_without_the_hosts_powers(session, connect):
    limited = await (await connect(await session.token())).session()
    assert (limited.id, limited.context) == (session.id, {})
    assert (await limited.call("query_order", {"order_id": "A1"})).ok
    id = (await limited.call("refund", {"amount": 1})).approval.id
    assert (await limited.approve(id)).error.code == "forbidden"
    assert (await session.approve(id)).ok


async def test_a_refused_request_for_a_list_raises_with_its_cause(session):
    with pytest.raises((CallError, ReachError), match="cannot name a result"):
        await session.set("no spaces", 1)


async def test_what_json_cannot_hold_is_refused_in_the_same_words(session):
    await session.set("rows", [{"n": None}])
    for outcome in (
        await session.call("echo", {"value": math.nan}),
        await session.read("rows", filter={"n": math.nan}),
    ):
        assert outcome.text == "Error (invalid_params): The arguments are not JSON: they hold NaN or infinity"
