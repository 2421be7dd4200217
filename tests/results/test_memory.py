"""Handles, variables and references."""

import asyncio
from ast import PyCF_ALLOW_TOP_LEVEL_AWAIT

import pytest

from agentreach.core.caller import Caller
from agentreach.core.clock import HOUR, MINUTE
from agentreach.sessions.session import Session
from tests.support.docs import examples
from tests.support.results import canned, orders

SHOP = {
    "tools": {"orders": {"effect": "read", "mock": {"data": orders(100)}}},
    "agents": {name: {"grants": [{"tools": ["orders"]}]} for name in ("ann", "bob")},
}


async def test_a_handle_survives_a_restart_and_says_when_it_has_expired(start, clock):
    first = await start(clock=clock, **SHOP)
    handle = (await (await first.session("s", agent="ann")).call("orders")).handle
    await first.close()
    clock.advance(20 * MINUTE)
    reach = await start(clock=clock, **SHOP)
    session = await reach.session("s", agent="ann")
    assert (await session.use("read_result", {"handle": handle, "limit": 1})).data == orders(1)
    clock.advance(24 * HOUR)
    for _ in ("before the sweep", "after it"):
        error = (await session.read(handle)).error
        assert (error.code, "expired" in error.message) == ("not_found", True)
        await reach.engine.store.sweep()


async def test_results_belong_to_one_agents_session(start):
    reach = await start(**SHOP)
    handle = (await (await reach.session("s", agent="ann")).call("orders")).handle
    strangers = [Caller("bob", "s"), Caller("ann", "t"), Caller("ann"), Caller("ann", "s", hosted=False)]
    for caller in strangers:
        for name in (handle, "orders_1"):
            assert (await Session(reach.engine, caller).read(name)).error.code == "not_found"


async def test_without_a_session_there_are_handles_but_no_variables(reach):
    await reach.register(canned("orders", orders()))
    bare = Session(reach.engine, Caller())
    handle = (await bare.call("orders")).handle
    assert (await bare.call("echo", {"value": {"$from": f"{handle}[5].id"}})).data == "A1005"
    assert (await bare.call("echo", {"value": {"$from": "orders_1"}})).error.code == "not_found"
    assert (await bare.call("orders", save_as="mine")).error.code == "invalid_params"


@pytest.mark.parametrize("backing", ["sqlite"])
async def test_stored_results_are_encrypted(answer, reach, tmp_path):
    await answer([*orders(), "a-private-word"])
    await reach.close()
    assert not any(
        b"a-private-word" in file.read_bytes() for file in (tmp_path / "store").glob("reach.db*") if file.is_file()
    )


async def test_each_result_is_a_variable_by_tool_and_number(session):
    await session.call("echo", {"value": {"n": "first"}})
    await session.call("echo", {"wrong": 1})
    await session.call("echo", {"value": {"n": "second"}})
    references = [{"$from": "echo_1.n"}, {"deep": {"$from": "echo_2"}}, {"$from": "echo.n"}]
    assert (await session.call("echo", {"value": references})).data == ["first", {"deep": {"n": "second"}}, "second"]
    assert [variable.name for variable in await session.variables()] == ["echo_1", "echo_2", "echo_3"]
    assert [call.status for call in await session.calls()] == ["ok", "error", "ok", "ok"]


async def test_numbers_are_shared_between_processes(start):
    sessions = []
    for reach in (await start(), await start()):

        @reach.tool(effect="read")
        async def same(n: int) -> int:
            """Answers with its argument."""
            return n

        sessions.append(await reach.session("shared"))
    await asyncio.gather(*(sessions[n % 2].call("same", {"n": n}) for n in range(20)))
    seen = [[await session.get(f"same_{n}") for n in range(1, 21)] for session in sessions]
    assert seen[0] == seen[1]
    assert sorted(seen[0]) == list(range(20))


async def test_numbers_and_totals_outlast_expired_results_and_end_with_the_session(reach, session, clock):
    for value in ("one", "two", "three"):
        await session.call("echo", {"value": value})
        clock.advance(13 * HOUR)
        await reach.engine.store.sweep()
    assert await session.get("echo_3") == "three"
    assert [variable.name for variable in await session.variables()] == ["echo_3"]
    assert (await session.usage()).calls == 3
    clock.advance(13 * HOUR)
    await reach.engine.store.sweep()
    assert (await session.usage()).calls == 0


async def test_a_result_can_be_named_and_overwriting_warns(session):
    assert (await session.call("echo", {"value": "a"}, save_as="订单")).warnings == []
    assert "overwritten" in (await session.call("echo", {"value": "b"}, save_as="订单")).text
    assert await session.get("订单") == "b"
    assert "overwritten" in (await session.set("订单", "c"))[0]
    assert await session.get("订单") == "c"
    assert (await session.call("echo", {"value": "d"}, save_as="a.b")).error.executed == "no"


async def test_a_session_counts_raw_and_shown_tokens(answer, session):
    await answer(orders())
    usage = await session.usage()
    assert 500 < usage.shown_tokens <= 800
    assert 50_000 < usage.raw_tokens < 100_000


async def test_a_query_passes_to_a_tool_by_name_or_within_the_reference(answer, session):
    handle, query = (await answer(orders())).handle, {"group": "status", "limit": 1}
    await session.use("read_result", {"handle": handle, **query, "save_as": "top"})
    for reference in ({"$from": "top"}, {"$from": "read_result_1"}, {"$from": handle, **query}):
        assert (await session.call("echo", {"value": reference})).data == [{"status": "paid", "count": 598}]


async def test_a_reference_inside_a_result_is_only_data(answer, session):
    await session.set("secret", "s3")
    await answer({"$from": "secret"})
    assert (await session.call("echo", {"value": {"$from": "tool0_1"}})).data == {"$from": "secret"}


@pytest.mark.parametrize(
    ("reference", "code", "advice"),
    [
        ("nothing", "not_found", "echo_1"),
        ("echo_1.b", "invalid_params", "Choose from: a"),
        (5, "invalid_params", "text"),
    ],
)
async def test_a_reference_to_nothing_stops_the_call(session, reference, code, advice):
    await session.call("echo", {"value": {"a": 1}})
    error = (await session.call("echo", {"value": {"$from": reference}})).error
    assert (error.code, error.executed) == (code, "no")
    assert advice in error.message


async def test_constraints_and_approvers_see_the_value_and_later_changes_do_not_count(start):
    grant = {"tools": ["refund"], "where": {"amount": {"context": "allowed"}}}
    reach = await start(agents={"ann": {"grants": [grant]}})

    @reach.tool(effect="destructive")
    async def refund(amount: int) -> int:
        """Refunds."""
        return amount

    session, arguments = await reach.session(agent="ann", context={"allowed": [20]}), {"amount": {"$from": "total"}}
    await session.set("total", 20)
    held = await session.call("refund", arguments)
    assert held.approval.arguments == {"amount": 20}
    await session.set("total", 200)
    assert (await session.approve(held.approval.id)).data == 20
    assert (await session.call("refund", arguments)).error.code == "forbidden"


async def test_the_manuals_example_runs(reach, session):
    await reach.register(canned("list_orders", {"orders": orders()}))

    @reach.tool(effect="read")
    async def report(rows: list[dict]) -> int:
        """Counts rows."""
        return len(rows)

    scope = {"session": session}
    await eval(
        compile(examples("docs/results.md", "python")[0], "results.md", "exec", PyCF_ALLOW_TOP_LEVEL_AWAIT), scope
    )
    assert (scope["page"].data, scope["report"].data) == (orders()[20:40], 3)


async def test_a_reference_cannot_nest_arguments_past_the_limit(session):
    def nested(value):
        for _ in range(60):
            value = [value]
        return value

    await session.call("echo", {"value": nested(1)})
    error = (await session.call("echo", {"value": nested({"$from": "echo_1"})})).error
    assert (error.code, error.executed) == ("too_large", "no")
