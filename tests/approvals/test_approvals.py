import asyncio
from unittest.mock import patch

import pytest

from agentreach import StoreError
from agentreach.approvals.approver import Approver
from agentreach.storage.sessions import SessionTable
from tests.support.records import records
from tests.support.tools import Probe, takes

INPUT = takes(amount="integer", order="string")
OPERATOR = Approver("ops", "test", roles=["approver"])


@pytest.fixture
def shop(start):
    async def shop(probe, grant=(), name="refund", clock=None, **settings):
        grants = [{"tools": ["*"], **dict(grant)}]
        reach = await start(clock=clock, agents={"a": {"grants": grants}, "b": {"grants": grants}})
        await reach.register(probe.named(name, input=INPUT, **settings))
        return reach, await reach.session("s", agent="a")

    return shop


async def test_a_held_call_runs_once_with_the_arguments_that_were_shown(shop):
    reach, session = await shop(probe := Probe())
    arguments = {"amount": "20"}
    held = await session.call("refund", arguments)
    assert (held.status, held.approval.arguments, probe.calls) == ("needs_approval", {"amount": 20}, [])
    arguments["amount"] = held.approval.arguments["amount"] = 200
    outcomes = await asyncio.gather(*(session.approve(held.approval.id, reason="asked twice") for _ in range(5)))
    assert sorted(outcome.status for outcome in outcomes) == ["error"] * 4 + ["ok"]
    assert probe.calls == [{"amount": 20}]
    decision = (await records(reach, trace_id=held.trace_id))[1]["approval"]
    assert decision.items() >= {"approved": True, "by": "host of a", "via": "sdk", "reason": "asked twice"}.items()
    assert (await session.call("refund", {"amount": 20})).status == "needs_approval"


@pytest.mark.parametrize(("approve", "executed"), [(True, "yes"), (False, "no")])
async def test_a_second_decision_is_told_whether_the_call_ran(shop, approve, executed):
    _, session = await shop(Probe())
    held = await session.call("refund")
    await (session.approve if approve else session.reject)(held.approval.id)
    error = (await session.approve(held.approval.id)).error
    assert (error.code, error.executed) == ("conflict", executed)


@pytest.mark.parametrize(("zones", "held"), [([], True), ([["test", "live"]], True), (["test"], False)])
async def test_a_list_needs_approval_unless_every_item_plainly_does_not(start, zones, held):
    reach = await start()
    await reach.register(Probe().named("save", input=takes(zones="array"), confirm={"zones": ["live"]}))
    assert (await (await reach.session()).call("save", {"zones": zones})).ok != held


async def test_an_identical_call_gets_the_same_hold_and_another_callers_does_not(shop):
    reach, session = await shop(Probe())
    other = await reach.session("t", agent="a")
    first, again, changed, theirs = [
        (await caller.call("refund", {"amount": amount})).approval.id
        for caller, amount in ((session, 1), (session, 1), (session, 2), (other, 1))
    ]
    assert first == again
    assert len({first, changed, theirs}) == 3


async def test_only_the_calls_own_session_can_approve_it(shop):
    reach, session = await shop(probe := Probe())
    held = await session.call("refund")
    for other in (await reach.session("t", agent="a"), await reach.session("s", agent="b")):
        assert (await other.approve(held.approval.id)).error.code == "not_found"
        assert (await other.task(held.approval.id)).error.code == "not_found"
    assert probe.calls == []


async def test_a_rejection_is_final_and_on_record(shop):
    reach, session = await shop(probe := Probe())
    held = await session.call("refund", {"amount": 5})
    assert (await session.reject(held.approval.id, reason="too much")).error.code == "forbidden"
    assert not (await session.approve(held.approval.id)).ok
    assert "too much" in (await session.task(held.approval.id)).text
    record = (await records(reach))[-1]
    assert (record["tool"], record["arguments"], record["approval"]["approved"]) == ("refund", {"amount": 5}, False)
    assert probe.calls == []


@pytest.mark.parametrize(("settings", "lifetime"), [({}, 15 * 60), ({"approver": "approver"}, 24 * 3600)])
async def test_a_hold_expires(shop, clock, settings, lifetime):
    reach, session = await shop(probe := Probe(), clock=clock, **settings)
    held = await session.call("refund")
    assert held.approval.expires_at.timestamp() == clock.now() + lifetime
    clock.advance(lifetime)
    assert "expired" in (await reach.engine.approvals.decide(held.approval.id, True, OPERATOR)).text
    assert (await session.call("refund")).approval.id != held.approval.id
    assert probe.calls == []


async def test_a_hold_survives_a_restart(shop):
    reach, session = await shop(probe := Probe())
    held = await session.call("refund", {"amount": 3})
    await reach.close()
    _, session = await shop(probe)
    assert (await session.approve(held.approval.id)).ok
    assert probe.calls == [{"amount": 3}]


async def test_a_hold_runs_in_the_process_that_made_it(shop, start):
    _, session = await shop(probe := Probe())
    held = await session.call("refund")
    without_the_tool = await start()
    assert (await without_the_tool.engine.approvals.decide(held.approval.id, True, OPERATOR)).data == {"run": 1}
    assert len(probe.calls) == 1


async def test_an_outcome_approved_elsewhere_goes_to_the_next_identical_call_once(shop):
    reach, session = await shop(probe := Probe())
    await reach.engine.approvals.decide((await session.call("refund")).approval.id, True, OPERATOR)
    collected = await session.call("refund")
    assert (collected.data, len(probe.calls)) == ({"run": 1}, 1)
    assert collected.text.startswith("This call already ran")
    assert (await session.call("refund")).status == "needs_approval"


async def test_an_approver_role_shuts_out_the_host_and_other_operators(shop):
    reach, session = await shop(probe := Probe(), name="set_price", approver="finance")
    id = (await session.call("set_price")).approval.id
    assert (await session.approve(id)).error.code == "forbidden"
    assert (await reach.engine.approvals.decide(id, True, OPERATOR)).error.code == "forbidden"
    assert probe.calls == []
    assert (await reach.engine.approvals.decide(id, True, Approver("cfo", "test", roles=["finance"]))).ok


async def test_an_approval_runs_the_version_that_was_held(shop):
    reach, session = await shop(probe := Probe())
    held = await session.call("refund")
    await reach.register(probe.named("refund", input=INPUT, description="Now refunds everything"))
    assert (await session.approve(held.approval.id)).version == 1


@pytest.mark.parametrize(
    "grant", [{"where": {"order": {"context": "order"}}}, {"bind": {"order": {"context": "order"}}}]
)
async def test_an_approved_call_meets_the_context_as_it_is_now(shop, grant):
    _, session = await shop(probe := Probe(), grant)
    await session.update({"order": "A1"})
    held = await session.call("refund", {"order": "A1"})
    await session.update({"order": "B2"})
    assert (await session.approve(held.approval.id)).error.code == "forbidden"
    assert probe.calls == []


@pytest.mark.parametrize(
    ("answer", "status"), [(True, "ok"), (False, "error"), (None, "needs_approval"), ("no", "error")]
)
async def test_a_callback_decides(shop, answer, status):
    reach, _ = await shop(probe := Probe())

    async def decide(approval):
        return answer

    outcome = await (await reach.session(on_approval=decide)).call("refund")
    assert (outcome.status, len(probe.calls)) == (status, status == "ok")


@pytest.mark.parametrize(
    ("name", "settings", "grant", "call", "held"),
    [
        ("save", {}, {}, {}, False),
        ("save", {"confirm": True}, {}, {}, True),
        ("save", {}, {"confirm": True}, {}, True),
        ("refund", {"confirm": False}, {}, {}, False),
        ("refund", {"confirm": True}, {"confirm": False}, {}, False),
        ("refund", {"confirm": {"amount": {"min": 100}}}, {}, {"arguments": {"amount": 99}}, False),
        ("refund", {"confirm": {"amount": {"min": 100}}}, {}, {"arguments": {"amount": 100}}, True),
        ("refund", {"confirm": {"amount": {"min": 100}}}, {}, {}, True),
        ("save", {}, {}, {"intent": "Please DELETE my notes"}, True),
        ("save", {}, {}, {"intent": "帮我清空购物车"}, True),
        ("save", {}, {}, {"intent": "start deleting my notes"}, True),
        ("save", {}, {}, {"intent": "go on wiping them"}, True),
        ("save", {}, {}, {"intent": "confirm the deletion"}, True),
        ("save", {}, {}, {"intent": "\uff57\uff49\uff50\uff45 it"}, True),
        ("save", {}, {}, {"intent": "order a wiper"}, False),
        ("save", {}, {}, {"intent": "swipe left"}, False),
        ("look", {"effect": "read"}, {}, {"intent": "what did I delete?"}, False),
    ],
)
async def test_what_needs_approval(shop, name, settings, grant, call, held):
    _, session = await shop(Probe(), grant, name, **settings)
    assert (await session.call(name, **call)).status == ("needs_approval" if held else "ok")


async def test_an_idempotency_key_replays_an_approved_call_without_a_second_approval(shop):
    _, session = await shop(probe := Probe())
    await session.approve((await session.call("refund", idempotency_key="k")).approval.id)
    assert (await session.call("refund", idempotency_key="k")).data == {"run": 1}
    assert len(probe.calls) == 1


async def test_an_approved_call_that_the_store_fails_does_not_seem_to_run_for_ever(shop):
    _, session = await shop(probe := Probe())
    held = await session.call("refund")
    with patch.object(SessionTable, "context", side_effect=StoreError("down")):
        await session.approve(held.approval.id)
    error = (await session.task(held.approval.id)).error
    assert (error.code, error.executed, probe.calls) == ("internal", "no", [])


@pytest.mark.parametrize("settings", [{}, {"fallback": {"message": "Later."}}])
async def test_a_write_held_for_its_intent_stays_held_when_asked_again_without_it(shop, settings):
    _, session = await shop(probe := Probe(), name="save", **settings)
    held = await session.call("save", intent="delete my notes")
    assert (await session.call("save")).approval.id == held.approval.id
    assert (await session.approve(held.approval.id)).ok
    assert len(probe.calls) == 1
    assert (await session.call("save")).ok
