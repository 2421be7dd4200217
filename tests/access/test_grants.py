import pytest

from agentreach import ReachError
from tests.support.records import records
from tests.support.tools import Probe, takes

INPUT = takes(id="string", amount="number", user="string", ids="array", filter="object")


@pytest.fixture
def granted(start):
    async def granted(*grants, context=None, **sections):
        reach, probe = (
            await start(agents={"a": {"grants": list(grants), **sections.pop("agent", {})}}, **sections),
            Probe(),
        )
        await reach.register(
            probe.named("get_order", effect="read", input=INPUT, tags=["orders"]),
            probe.named("get_salary", effect="read", input=takes()),
        )
        return await reach.session("s", agent="a", context=context), probe

    return granted


@pytest.mark.parametrize("grant", [{"tools": ["get_order"]}, {"tools": "get_o*"}, {"tags": ["orders"]}])
async def test_a_tool_that_is_not_granted_does_not_exist(granted, grant):
    session, probe = await granted(grant)
    assert (await session.call("get_order")).ok
    hidden, invented = await session.call("get_salary"), await session.call("get_salery")
    assert hidden.error.code == invented.error.code == "tool_not_found"
    assert hidden.tool is None
    assert "get_salary" not in [each.name for each in invented.candidates + await session.catalog()]
    assert len(probe.calls) == 1


async def test_a_role_lends_its_grants(granted):
    session, _ = await granted(agent={"roles": ["clerk"]}, roles={"clerk": {"grants": [{"tools": ["get_salary"]}]}})
    assert [tool.name for tool in await session.catalog()] == ["get_salary"]


@pytest.mark.parametrize(
    ("where", "arguments", "allowed"),
    [
        ({"id": {"context": "orders"}}, {"id": "A1"}, True),
        ({"id": {"context": "orders"}}, {"id": "B2"}, False),
        ({"id": {"context": "orders"}}, {}, False),
        ({"id": {"context": "unset"}}, {"id": "A1"}, False),
        ({"id": {"context": "user"}}, {"id": "ann"}, True),
        ({"id": {"context": "user"}}, {"id": "an"}, False),
        ({"ids": {"context": "orders"}}, {"ids": ["A1", "A2"]}, True),
        ({"ids": {"context": "orders"}}, {"ids": ["A1", "B2"]}, False),
        ({"ids": {"context": "orders"}}, {"ids": []}, False),
        ({"ids": {"enum": [1]}}, {"ids": [True]}, False),
        ({"id": ["x", "y"]}, {"id": "y"}, True),
        ({"id": "x"}, {"id": "y"}, False),
        ({"amount": {"min": 1, "max": 99.99}}, {"amount": 99.99}, True),
        ({"amount": {"min": 1, "max": 99.99}}, {"amount": 100}, False),
        ({"amount": {"min": 1}}, {"amount": 0}, False),
        ({"id": {"max": 5}}, {"id": "NaN"}, False),
        ({"id": {"pattern": r"A\d"}}, {"id": "A1"}, True),
        ({"id": {"pattern": r"A\d"}}, {"id": "A1\n"}, False),
        ({"filter.owner": {"context": "user"}}, {"filter": {"owner": "ann"}}, True),
        ({"filter.owner": {"context": "user"}}, {"filter": {"owner": "bob"}}, False),
    ],
)
async def test_a_grant_constrains_arguments(granted, where, arguments, allowed):
    session, probe = await granted(
        {"tools": ["get_order"], "where": where}, context={"orders": ["A1", "A2"], "user": "ann"}
    )
    outcome = await session.call("get_order", arguments)
    assert (outcome.ok, len(probe.calls)) == (allowed, allowed)
    assert allowed or outcome.error.code == "forbidden"


async def test_only_the_listed_arguments_are_shown_and_allowed(granted):
    session, _ = await granted({"tools": ["get_order"], "only": ["id"]})
    assert list((await session.describe("get_order")).input["properties"]) == ["id"]
    assert (await session.call("get_order", {"id": "A1"})).ok
    assert (await session.call("get_order", {"id": "A1", "amount": 1})).error.code == "forbidden"


async def test_a_bound_argument_is_neither_seen_nor_set_by_the_model(granted):
    session, probe = await granted({"tools": ["*"], "bind": {"user": {"context": "user"}}}, context={"user": "ann"})
    assert "user" not in (await session.describe("get_order")).input["properties"]
    outcome = await session.call("get_order", {"user": "bob"})
    assert (await session.call("get_salary")).ok
    assert probe.calls == [{"user": "ann"}, {}]
    assert "set by the host" in outcome.warnings[0]
    await session.update({"user": None})
    assert (await session.call("get_order")).error.code == "forbidden"


async def test_a_broad_grant_does_not_loosen_a_narrow_one(granted):
    session, _ = await granted(
        {"tools": ["*"]},
        {"tools": ["get_order"], "where": {"id": "A1"}},
        {"tools": ["get_order"], "where": {"id": "A2"}},
    )
    assert [(await session.call("get_order", {"id": id})).ok for id in ("A1", "A2", "A3")] == [True, True, False]


async def test_a_sessions_context_survives_a_restart_and_belongs_to_its_agent(start):
    agents = {"a": {}, "b": {}}
    first = await start(agents=agents)
    await first.session("s", agent="a", context={"user": "ann"})
    await first.close()
    second = await start(agents=agents)
    assert (await second.session("s", agent="a")).context == {"user": "ann"}
    assert (await second.session("s", agent="b")).context == {}


async def test_abandoned_sessions_leave_the_store(start, clock):
    reach = await start(clock=clock)
    for number in range(30):
        await (await reach.session(f"s{number}", context={"n": number})).token()
    clock.advance(25 * 3600)
    assert (await reach.session("s1")).context == {}
    await reach.engine.store.sweep()
    assert await reach.engine.store.database.read(
        "SELECT (SELECT COUNT(*) FROM sessions), (SELECT COUNT(*) FROM tokens)"
    ) == [(1, 0)]


async def test_an_unknown_agent_is_the_programmers_mistake(start):
    with pytest.raises(ReachError, match="Did you mean 'support'"):
        await (await start(agents={"support": {}})).session(agent="suport")


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ([1], "invalid_params"),
        ({"amount": float("nan")}, "invalid_params"),
        ({"id": object()}, "invalid_params"),
        ({"id": "\ud800"}, "invalid_params"),
        ({"id": "x" * 5_000_000}, "too_large"),
        ({"ids": eval("[" * 101 + "]" * 101)}, "too_large"),
    ],
)
async def test_what_is_not_json_or_is_past_a_limit_is_refused_on_record(start, arguments, code):
    reach, probe = await start(), Probe()
    await reach.register(probe.named("save", input=INPUT))
    outcome = await (await reach.session()).call("save", arguments)
    assert (outcome.error.code, probe.calls) == (code, [])
    assert [record["code"] for record in await records(reach)] == [code]


@pytest.mark.parametrize("nested", [{"filter": {"owner": "bob"}}, {}])
@pytest.mark.parametrize(("rule", "status"), [("where", "error"), ("confirm", "needs_approval")])
async def test_a_key_with_dots_stands_for_a_nested_value_only_where_the_tool_declares_it(start, rule, status, nested):
    grant = {"tools": ["*"], rule: {"filter.owner": "ann" if rule == "where" else "bob"}}
    inputs = {"open": {"additionalProperties": True}, "flat": takes(**{"filter.owner": "string"})}
    tools = {name: {"effect": "read", "input": input, "mock": {}} for name, input in inputs.items()}
    session = await (await start(tools=tools, agents={"a": {"grants": [grant]}})).session(agent="a")
    assert (await session.call("open", {"filter.owner": "ann", **nested})).status == status
    assert (await session.call("open", {"filter": {"owner": "ann"}})).ok
    assert (await session.call("flat", {"filter.owner": "ann"})).ok
