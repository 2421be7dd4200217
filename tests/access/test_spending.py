import asyncio
import random

import aiohttp
import pytest

from agentreach import ConfigError, Reach, Session, tool
from agentreach.core.errors import CallError
from tests.support.serving import free_port, serving

INPUT = {"type": "object", "properties": {"amount": {"type": ["number", "string"]}, "note": {"type": "string"}}}
REFUND = {"input": INPUT, "effect": "write", "mock": {"data": "paid"}}
HUNDRED = {"sum": "amount", "max": "100/day", "per": "user"}
BOTH = pytest.mark.parametrize("backing", ["sqlite", "postgres"])


@pytest.fixture
def shop(start, clock):
    async def shop(*limits, tools=(), agents=(), **sections):
        grants = [{"tools": ["refund"], "limits": list(limits)}, {"tools": ["*"]}]
        tools, agents = {"refund": REFUND, **dict(tools)}, {"support": {"grants": grants}, **dict(agents)}
        specs = {name: spec for name, spec in tools.items() if not callable(spec)}
        reach = await start(clock=clock, tools=specs, agents=agents, **sections)
        for function in filter(callable, tools.values()):
            await reach.register(function)
        return reach

    return shop


def ann(reach, id=None, user="ann", tenant="acme"):
    return reach.session(id, agent="support", user=user, tenant=tenant)


async def ends(session, *amounts):
    """How a refund of each amount ends. Each has its own note, so that none is a repeat."""
    outcomes = [await session.call("refund", {"amount": each, "note": str(n)}) for n, each in enumerate(amounts)]
    return [outcome.error.code if outcome.error else outcome.status for outcome in outcomes]


@BOTH
async def test_exactly_the_maximum_passes_and_the_window_slides(shop, clock):
    reach = await shop(HUNDRED | {"max": "1.3/day"})
    session = await ann(reach)
    assert await ends(session, 0.1, "0.2", -5, 0.9999999999, 1e-10, 1e-18) == [*["ok"] * 5, "rate_limited"]
    assert await ends(await ann(reach, tenant="globex"), 1.3) == ["ok"]
    clock.advance(86399)
    refused = await (await ann(reach)).call("refund", {"amount": 1})
    assert (refused.executed, refused.error.retry_after) == ("no", 1)
    clock.advance(1)
    assert await ends(await ann(reach), 1e300, 1.3) == ["rate_limited", "ok"]


@BOTH
async def test_a_limit_agrees_with_a_plain_list_of_charges_as_time_passes(shop, clock):
    async def refund(amount: int, note: str):
        if amount % 5 == 0:
            raise CallError("conflict", "No.")

    reach = await shop(HUNDRED | {"max": "100/hour"}, tools={"refund": tool(refund, effect="write")})
    choose, charges = random.Random(7), []
    for note in range(150):
        clock.advance(choose.choice([0, 1, 59, 119, 120, 121, 600]))
        amount, now = choose.randint(1, 19), clock.now()
        charges = [(expires, spent) for expires, spent in charges if expires > now]
        outcome = await (await ann(reach)).call("refund", {"amount": amount, "note": str(note)})
        if sum(spent for _, spent in charges) + amount > 100:
            fits_at = next(at for at, _ in charges if sum(n for end, n in charges if end > at) + amount <= 100)
            assert (outcome.error.code, outcome.error.retry_after) == ("rate_limited", pytest.approx(fits_at - now))
        elif amount % 5 == 0:
            assert outcome.error.code == "conflict"
        else:
            assert outcome.ok
            charges.append((now + 3600, amount))


@BOTH
async def test_charges_from_before_there_were_buckets_still_count(shop):
    earlier = await shop(HUNDRED)
    assert await ends(await ann(earlier), 60, 30.5) == ["ok", "ok"]
    unmigrate = "DROP TABLE spending_buckets", "DELETE FROM migrations WHERE name = '0028_spending_buckets'"
    await earlier.engine.store.database.write(*((sql, ()) for sql in unmigrate))
    assert await ends(await ann(await shop(HUNDRED)), 9.6, 9.5) == ["rate_limited", "ok"]


@BOTH
async def test_replicas_share_limits_and_a_refused_call_spends_none_of_them(shop):
    limits = HUNDRED, {"calls": "15/hour", "per": "tenant"}
    replicas = [await shop(*limits), await shop(*limits)]
    sessions = [await ann(replicas[n % 2]) for n in range(30)]
    results = await asyncio.gather(*(ends(session, 7) for session in sessions))
    assert sorted(results) == [["ok"]] * 14 + [["rate_limited"]] * 16
    assert await ends(await ann(replicas[0], user="bob"), 1, 1) == ["ok", "rate_limited"]


async def test_a_call_without_what_the_limit_needs_is_refused(shop):
    reach = await shop(HUNDRED)
    assert await ends(await ann(reach, user=None), 1) == ["forbidden"]
    session = await ann(reach)
    assert await ends(session, "1,000", "NaN") == ["forbidden"] * 2
    assert "'amount' must be given" in (await session.call("refund", {})).text


async def test_only_a_call_that_may_have_run_is_charged_and_only_once(shop):
    async def refund(amount: int, note: str):
        if amount > 50:
            raise CallError("outcome_unknown" if amount == 60 else "conflict", "No.", executed=failing[amount])

    failing = {60: "unknown", 99: "no"}
    session = await ann(await shop(HUNDRED, tools={"refund": tool(refund, effect="write")}))
    assert await ends(session, 99, 60) == ["conflict", "outcome_unknown"]
    for _ in range(3):
        assert (await session.call("refund", {"amount": 40, "note": ""}, idempotency_key="once")).ok
    assert await ends(session, 1) == ["rate_limited"]


async def test_held_calls_cannot_add_up_past_the_limit(shop):
    session = await ann(await shop(HUNDRED, tools={"refund": REFUND | {"confirm": True}}))
    held = [(await session.call("refund", {"amount": 49, "note": note})).approval.id for note in "abcd"]
    await session.reject(held.pop())
    assert sorted(each.executed for each in await asyncio.gather(*map(session.approve, held))) == ["no", "yes", "yes"]
    assert await ends(session, 3, 2) == ["rate_limited", "needs_approval"]


@pytest.mark.parametrize("confirm", [False, True])
async def test_a_fallback_is_charged_to_the_first_tools_limit(shop, confirm):
    down = {"method": "POST", "url": f"http://127.0.0.1:{free_port()}/"}
    first = {"input": INPUT, "http": down, "effect": "write", "retry": {"times": 0}, "fallback": {"tool": "spare"}}
    session = await ann(await shop(HUNDRED, tools={"refund": first, "spare": REFUND | {"confirm": confirm}}))
    outcomes = [await session.call("refund", {"amount": 49, "note": note}) for note in "abc"]
    if confirm:
        outcomes = [await session.approve(outcome.approval.id) for outcome in outcomes]
    assert [each.error.code if each.error else each.data for each in outcomes] == ["paid", "paid", "rate_limited"]


async def test_a_plans_steps_are_charged(shop):
    steps = [{"id": note, "tool": "refund", "arguments": {"amount": 49, "note": note}} for note in "abc"]
    outcome = await (await ann(await shop(HUNDRED))).run(steps)
    assert [step.status for step in outcome.steps] == ["ok", "ok", "error"]


@pytest.mark.parametrize("limited", ["support", "clerk"])
async def test_delegating_buys_no_room(shop, limited):
    async def delegate(note: str, session: Session):
        return await ends(session, 49)

    limits = {"support": [], "clerk": [], limited: [HUNDRED | {"per": "session"}]}
    reach = await shop(
        *limits["support"],
        tools={"delegate": tool(delegate, agent="clerk")},
        agents={"clerk": {"grants": [{"tools": ["refund"], "limits": limits["clerk"]}]}},
    )
    session = await ann(reach)
    results = [(await session.call("delegate", {"note": note})).data for note in "abc"]
    assert results == [["ok"], ["ok"], ["rate_limited"]]


@pytest.mark.parametrize(("path", "told"), [("amout", "the tool's argument is 'amount'"), ("urgent", "boolean")])
async def test_a_limit_that_cannot_be_applied_is_reported_and_refuses_calls(shop, path, told):
    schema = {"type": "object", "properties": INPUT["properties"] | {"urgent": {"type": "boolean"}}}
    reach = await shop(HUNDRED | {"sum": path}, tools={"refund": REFUND | {"input": schema}})
    assert told in next(reach.engine.grants.problems())
    assert await ends(await ann(reach), 1) == ["forbidden"]


@pytest.mark.parametrize("limit", [{"sum": "amount"}, HUNDRED | {"calls": "1/day"}, HUNDRED | {"max": 100}, {}])
def test_an_incomplete_limit_is_a_config_error(limit):
    with pytest.raises(ConfigError, match="limits"):
        Reach(agents={"support": {"grants": [{"tools": ["refund"], "limits": [limit]}]}})


@BOTH
async def test_a_tenants_operator_sees_its_own_counts_and_erasure_keeps_the_tenants(shop):
    lead = {"key": "lead-key", "roles": ["auditor"], "tenant": "acme"}
    reach = await shop(HUNDRED, {"calls": "5/hour", "per": "tenant"}, {"calls": "9/day"}, operators={"lead": lead})
    for tenant in ("acme", "globex"):
        await ends(await ann(reach, tenant=tenant), 0.1, 0.2)
    async with (
        serving(reach) as url,
        aiohttp.ClientSession(url, headers={"Authorization": "Bearer lead-key"}) as client,
    ):

        async def listed():
            counts = (await (await client.get("/v1/admin/limits")).json())["limits"]
            return {(each["per"], each["tenant"], each["user"], each["spent"], each["max"]) for each in counts}

        assert await listed() == {("user", "acme", "ann", "0.3", "100"), ("tenant", "acme", None, "2", "5")}
        assert (await client.get("/v1/admin/limits?tenant=globex")).status == 403
        await reach.erase_user("ann", tenant="acme")
        assert await listed() == {("tenant", "acme", None, "2", "5")}
