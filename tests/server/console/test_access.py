import asyncio

import pytest

from agentreach.core.caller import Caller
from tests.support.records import records
from tests.support.serving import until

GRANTS = "/v1/admin/agents/intern/grants"
SECTIONS = {
    "agents": {"intern": {"roles": ["reader"]}, "support": {"grants": [{"tools": ["get_*", "gone"], "tags": ["x"]}]}},
    "roles": {"reader": {"grants": [{"tools": ["get_stock"]}]}},
}


@pytest.mark.parametrize("backing", ["sqlite", "postgres"])
async def test_a_grant_is_enforced_on_every_replica_versioned_audited_and_withdrawn(serve):
    one, other = await serve(**SECTIONS), await serve(**SECTIONS)
    grant = {"tools": ["get_order"], "where": {"id": {"enum": ["A1"]}}}

    async def codes(server):
        session = await server.reach.session(agent="intern")
        outcomes = [await session.call("get_order", {"id": id}) for id in ("A1", "B2")]
        return [outcome.error and outcome.error.code for outcome in outcomes]

    def is_visible():
        return "get_order" in other.reach.engine.grants.visible(Caller("intern"))

    assert await codes(one) == ["tool_not_found"] * 2
    assert (await one.api("auditor", "POST", GRANTS, grant))[0] == 403
    (_, given), (_, again) = [await one.api("admin", "POST", GRANTS, grant) for _ in range(2)]
    assert given == again
    await until(is_visible)
    assert await codes(one) == await codes(other) == await codes(await serve(**SECTIONS)) == [None, "forbidden"]
    _, callers = await other.api("auditor", "GET", "/v1/admin/callers?tool=get_order")
    assert [(each["agent"], each["home"], each["unmatched"]) for each in callers["grants"]] == [
        ("intern", "api", []),
        ("support", "config", ["gone", "#x"]),
    ]

    assert [(await one.api("admin", "DELETE", f"{GRANTS}/{given['id']}"))[0] for _ in range(2)] == [200, 404]
    await until(lambda: not is_visible())
    assert await codes(one) == await codes(other) == ["tool_not_found"] * 2
    changes = await records(one.reach, status="change")
    assert [(each["operator"], each["action"], each["target"], each["detail"]["grant"]) for each in changes] == [
        ("admin", action, "intern", grant) for action in ("grant.add", "grant.withdraw")
    ]
    _, access = await other.api("auditor", "GET", GRANTS)
    assert [each["role"] for each in access["grants"]] == ["reader"]
    assert [(each["version"], each["added"], each["withdrawn"]) for each in access["versions"]] == [
        (2, [], [grant]),
        (1, [grant], []),
    ]

    racing = [[one, other][n % 2].api("admin", "POST", GRANTS, {"tools": f"later_{n}"}) for n in range(6)]
    await asyncio.gather(*racing)
    _, access = await one.api("auditor", "GET", GRANTS)
    assert sorted(name for each in access["grants"] for name in each["unmatched"]) == [f"later_{n}" for n in range(6)]


async def test_a_bad_grant_is_refused_with_its_cause(serve):
    server = await serve(**SECTIONS)
    for path, grant, status, cause in [
        (GRANTS.replace("intern", "intren"), {"tools": "get_order"}, 404, "Did you mean 'intern'?"),
        (GRANTS, {}, 422, "needs tools or tags"),
        (GRANTS, {"tools": "get_order", "rate": "often"}, 422, "is not a rate"),
        (GRANTS, {"tools": "get_order", "wher": {}}, 422, "where"),
        (GRANTS, {"tools": "get_order", "where": {"idd": {"enum": ["A1"]}}}, 422, "idd"),
        (GRANTS, {"tools": ["x" * 70_000]}, 413, "too large"),
    ]:
        answered, refusal = await server.api("admin", "POST", path, grant)
        assert (answered, cause in refusal["text"]) == (status, True), refusal
    assert (await server.api("admin", "GET", GRANTS))[1]["versions"] == []


@pytest.mark.parametrize("backing", ["sqlite", "postgres"])
async def test_a_tenants_operator_gets_only_that_tenants_figures_agents_and_accounts(serve):
    server = await serve(
        agents={name: {"grants": [{"tools": ["*"]}]} for name in ("support", "globex_bot")},
        operators={"lead": {"key": "lead-key", "roles": ["auditor"], "tenant": "acme"}},
        credentials={"crm": {"user_token": {}}},
    )
    for tenant, agent, tool, calls in [("acme", "support", "get_order", 2), ("globex", "globex_bot", "get_stock", 3)]:
        session = await server.reach.session(agent=agent, user=f"{tenant}_user", tenant=tenant)
        await session.connect("crm", token="a-users-token")
        for _ in range(calls):
            assert (await session.call(tool, {"id": "A1"} if tenant == "acme" else {})).ok
    await server.reach.engine.stats.count()

    async def seen(who):
        parts = ("figures", "figures?tool=get_stock", "overview", "agents", "connections")
        whole, stock, overview, agents, accounts = [(await server.api(who, "GET", f"/v1/admin/{p}"))[1] for p in parts]
        assert "a-users-token" not in str(accounts)
        return (
            [whole["totals"]["calls"], stock["totals"]["calls"]],
            [tool["name"] for tool in overview["busiest"]],
            {agent["name"]: agent["week"]["calls"] for agent in agents["agents"]},
            sorted(account["user"] for account in accounts["connections"]),
        )

    assert await seen("lead") == ([2, 0], ["get_order"], {"support": 2}, ["acme_user"])
    everyones = [5, 3], ["get_stock", "get_order"], {"support": 2, "globex_bot": 3}, ["acme_user", "globex_user"]
    assert await seen("admin") == everyones
    assert (await server.api("lead", "GET", "/v1/admin/connections?tenant=globex"))[0] == 403
