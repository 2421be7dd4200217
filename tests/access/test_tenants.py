import random
import re
from functools import partial

import aiohttp
import pytest
from aiohttp import web

from agentreach import ConfigError, Reach, ReachError, Session
from agentreach.core.clock import DAY
from agentreach.server.rest import rest_routes
from agentreach.storage.audit import AuditQuery
from tests.support.serving import serving, upstream

AGENTS = {"support": {"key": "agent-key", "host_key": "host-key", "grants": [{"tools": ["*"]}]}}


@pytest.mark.parametrize("backing", ["sqlite", "postgres"])
async def test_a_sessions_user_and_tenant_are_kept_and_never_change(start):
    first, second = await start(), await start()
    await first.session("s", user="alice", tenant="acme", context={"plan": "gold"})
    await first.session("nobody's")
    for id, other in [("s", {"user": "bob"}), ("s", {"tenant": "globex"}), ("nobody's", {"user": "alice"})]:
        with pytest.raises(ReachError, match="never change"):
            await second.session(id, context={"plan": "free"}, **other)
    again = await second.session("s")
    assert (again.user, again.tenant, again.context) == ("alice", "acme", {"plan": "gold"})


@pytest.mark.parametrize("user", ["", "a" * 257, 7, "a\0"])
async def test_an_unusable_user_id_is_refused(start, user):
    with pytest.raises(ReachError, match="user's id must be text"):
        await (await start()).session(user=user)


async def test_only_a_host_names_a_user_and_a_token_carries_it(start):
    async with serving(await start(agents=AGENTS)) as url, Reach.connect(url, key="host-key") as host:
        token = await (await host.session("s", user="alice", tenant="acme")).token()
        async with Reach.connect(url, key=token) as client, Reach.connect(url, key="agent-key") as agent:
            session = await client.session()
            assert (session.user, session.tenant) == ("alice", "acme")
            assert (await agent.session("s")).user is None
            for other in (client, agent):
                with pytest.raises(ReachError, match="host key"):
                    await other.session("s", user="bob")


async def test_each_tenant_has_its_own_rate_limit(start):
    reach = await start(tools={"ping": {"mock": {"data": 1}, "effect": "read", "rate": "1/hour"}})
    sessions = [await reach.session(tenant=tenant) for tenant in ("acme", "acme", "globex")]
    assert [(await session.call("ping")).ok for session in sessions] == [True, False, True]


async def test_one_tenants_failures_do_not_open_the_breaker_for_another(start):
    async def back_end(request):
        return web.json_response({}, status=503 if request.query["who"] == "acme" else 200)

    async with upstream(back_end) as url:
        reach = await start(
            tools={
                "ping": {
                    "http": {"url": url},
                    "input": {"type": "object", "properties": {"who": {"type": "string"}}},
                    "retry": {"times": 0},
                    "breaker": {"calls": 2},
                }
            }
        )
        acme, globex = [await reach.session(tenant=tenant) for tenant in ("acme", "globex")]
        codes = [(await acme.call("ping", {"who": "acme"})).error.code for _ in range(4)]
        assert codes[-1] == "circuit_open"
        assert (await globex.call("ping", {"who": "globex"})).ok


async def test_feedback_teaches_only_its_tenant_and_goes_with_its_user(start):
    tools = {name: {"mock": {"data": 1}, "description": f"Lists {name}."} for name in ("orders", "invoices")}
    reach = await start(tools=tools)

    async def taught(tenant):
        found = await (await reach.session(user="bob", tenant=tenant)).find("zorblat")
        return [candidate.name for candidate in found.candidates[:1]] == ["invoices"]

    await (await reach.session(user="alice", tenant="acme")).feedback("zorblat", tool="invoices")
    assert [await taught(tenant) for tenant in ("acme", "globex", None)] == [True, False, False]
    await reach.erase_user("alice", tenant="acme")
    assert not await taught("acme")
    assert "zorblat" not in str((await reach.audit.query(AuditQuery(status="change"))).records)


async def test_a_tenants_admin_sees_and_decides_only_that_tenants_calls(start):
    lead = {"key": "lead-key", "roles": ["admin", "approver", "auditor", "metrics"], "tenant": "acme"}
    tools = {"refund": {"mock": {"data": 1}, "effect": "destructive"}}
    reach = await start(tools=tools, agents=AGENTS, operators={"lead": lead})
    holds = {}
    for tenant in ("acme", "globex", None):
        session = await reach.session(f"of-{tenant}", agent="support", user="alice", tenant=tenant)
        holds[tenant] = (await session.call("refund")).approval.id
    headers = {"Authorization": "Bearer lead-key"}
    async with serving(reach) as url, aiohttp.ClientSession(url, headers=headers) as client:

        async def send(method, path, **options):
            async with client.request(method, path, **options) as response:
                return response.status, await response.text()

        for path in ("/v1/approvals", "/v1/admin/audit", "/v1/admin/sessions"):
            assert set(re.findall(r"of-\w+", (await send("GET", path))[1])) == {"of-acme"}
        for tenant, hold in holds.items():
            answers = [
                await send("GET", f"/v1/admin/sessions/of-{tenant}?agent=support"),
                await send("POST", f"/v1/approvals/{hold}", json={"approve": True}),
                await send("GET", f"/v1/tasks/{hold}"),
            ]
            assert {status for status, _ in answers} == {200 if tenant == "acme" else 404}
        assert (await send("GET", "/v1/admin/audit?tenant=globex"))[0] == 403
        assert (await send("DELETE", "/v1/admin/users/alice?tenant=globex"))[0] == 403
        assert (await send("POST", "/mcp", json={}))[0] == 403
        for route in rest_routes():
            if route.audience and not route.audience.per_tenant:
                assert (await send(route.method, re.sub(r"\{.*?\}", "x", route.path)))[0] == 403, route.path


@pytest.mark.parametrize("protocol", ["http", "openapi"])
async def test_a_host_may_come_from_the_context_within_the_credentials_hosts(start, tmp_path, protocol):
    seen = []

    async def back_end(request):
        seen.append((request.host, request.path, request.headers["Authorization"]))
        return web.json_response({})

    service = {"base_url": "http://127.0.0.1:{context.port}", "credential": "key"}
    tools = {"api_ping": {"http": {"url": "/ping", **service}}}
    (spec := tmp_path / "api.yaml").write_text("{openapi: 3.0.3, paths: {/ping: {get: {operationId: ping}}}}")
    sections = (
        {"tools": tools} if protocol == "http" else {"sources": {"api": {"openapi": {"spec": str(spec), **service}}}}
    )
    async with upstream(back_end) as listed, upstream(back_end) as unlisted:
        port, other = (url.rpartition(":")[2] for url in (listed, unlisted))
        reach = await start(**sections, credentials={"key": {"bearer": "a-secret", "hosts": [f"127.0.0.1:{port}"]}})
        assert (await (await reach.session(context={"port": port})).call("api_ping")).ok
        for context in (
            {},
            {"port": other},
            {"port": f"{port}@127.0.0.1:{other}"},
            {"port": f"{port}/x"},
            {"port": "x"},
        ):
            outcome = await (await reach.session(context=context)).call("api_ping")
            assert (outcome.error.code, outcome.executed) == ("forbidden", "no")
    assert seen == [(f"127.0.0.1:{port}", "/ping", "Bearer a-secret")]
    with pytest.raises(ConfigError, match="lists its `hosts`"):
        await start(tools=tools, credentials={"key": {"bearer": "a-secret"}})


@pytest.mark.parametrize("seed", range(3))
async def test_nothing_crosses_users_or_tenants(start, clock, seed):
    """People with alike names reuse session ids, arguments and keys on two replicas. Every result names its owner."""
    choose = random.Random(seed).choice
    people = [(tenant, user) for tenant in ("acme", "globex", None) for user in ("alice", "bob")]
    replicas = [
        await start(clock=clock, agents=AGENTS | {"helper": AGENTS["support"] | {"key": None, "host_key": None}})
        for _ in "ab"
    ]

    def mark(tenant, user):
        return f"<<{tenant}/{user}>>"

    async def whoami(n: int, session: Session) -> str:
        return mark(session.tenant, session.user)

    async def delegate(n: int, session: Session) -> str:
        return (await session.call("cached", {"n": n})).data

    for reach in replicas:
        reach.tool(name="cached", effect="read", cache=10**6)(whoami)
        reach.tool(name="write", effect="write")(whoami)
        reach.tool(name="held", effect="destructive")(whoami)
        reach.tool(effect="read", agent="helper")(delegate)

    handles, holds, answered = ["r_none"], ["none"], 0
    for _ in range(120):
        reach, (tenant, user), arguments = choose(replicas), choose(people), {"n": choose([1, 2])}
        try:
            session = await reach.session(choose("abc"), agent="support", user=user, tenant=tenant)
        except ReachError:
            clock.advance(DAY / 2)
            continue
        tenant = session.tenant
        outcome = await choose(
            [
                partial(session.call, "cached", arguments, save_as="mine"),
                partial(session.call, "write", arguments, idempotency_key=f"key-{arguments['n']}"),
                partial(session.call, "held", arguments),
                partial(session.call, "delegate", arguments),
                partial(session.run, [{"tool": "cached", "arguments": arguments}]),
                partial(session.read, choose([*handles[-3:], "mine"])),
                partial(session.approve, choose(holds[-2:])),
                partial(session.task, choose(holds[-2:])),
            ]
        )()
        handles += [outcome.handle] if outcome.handle else []
        holds += [outcome.approval.id] if outcome.approval else []
        marks = set(re.findall("<<.*?>>", f"{outcome.data} {outcome.text}"))
        assert marks <= {mark(tenant, user)}
        answered += bool(marks)
    assert answered > 15
    for record in (await reach.audit.query(AuditQuery(limit=1000))).records:
        assert record["user"]
        assert set(re.findall("<<.*?>>", str(record))) <= {mark(record["tenant"], record["user"])}
