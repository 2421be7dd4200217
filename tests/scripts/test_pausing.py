import asyncio
import json
from pathlib import Path

import httpx
import pytest

from agentreach.audit.webhook import events_of
from tests.accounts.support import Provider
from tests.support.records import records
from tests.support.serving import serving, upstream

ONE_BY_ONE = """
await call("close", {"id": 1})
print("closed")
kept = "a value in the script's memory".upper()
[(await call("purge", {"id": n}))["id"] for n in (2, 3)]
"""


def together(*calls):
    return f"await asyncio.gather(*[call(name, {{'id': id}}) for name, id in {list(calls)}])"


def shown(approval):
    return [(each["tool"], each["arguments"]["id"]) for each in approval.arguments["calls"]]


@pytest.mark.parametrize("backing", ["sqlite", "postgres"])
async def test_a_script_goes_on_after_a_restart(start, desk):
    first = await start(**desk.settings())
    held = await (await first.session("s", agent="bot")).run_code(ONE_BY_ONE)
    await first.close()
    assert (held.status, held.approval.tool, held.approval.arguments) == ("needs_approval", "purge", {"id": 2})
    session = await (await start(**desk.settings())).session("s", agent="bot")
    done = await session.approve((await session.approve(held.approval.id)).approval.id)
    assert (done.data, done.trace_id, "closed" in done.text) == ([2, 3], held.trace_id, True)
    assert ((await session.task(held.approval.id)).data, desk.log) == ([2, 3], ["close 1", "purge 2", "purge 3"])


@pytest.mark.parametrize("backing", ["sqlite"])
async def test_a_paused_script_is_stored_encrypted(session, state):
    await session.run_code(ONE_BY_ONE)
    stored = b"".join(file.read_bytes() for file in Path(state["store"]).parent.glob("reach.db*") if file.is_file())
    assert (b"run_code" in stored, b"A VALUE IN" in stored, b'"snapshot"' in stored) == (True, False, False)


@pytest.mark.parametrize("key", [None, "k"])
async def test_the_repeat_of_a_paused_script_runs_nothing(session, desk, key):
    first, again = [await session.run_code(ONE_BY_ONE, idempotency_key=key) for _ in range(2)]
    assert (again.approval.id, desk.log) == (first.approval.id, ["close 1"])


async def test_two_replicas_that_approve_at_once_run_each_call_once(start, session, desk, clock):
    held = await session.run_code(together(("purge", 1), ("purge", 2)))
    other = await (await start(**desk.settings(), clock=clock)).session("s", agent="bot")
    outcomes = await asyncio.gather(session.approve(held.approval.id), other.approve(held.approval.id))
    assert (sorted(each.status for each in outcomes), desk.log) == (["error", "ok"], ["purge 1", "purge 2"])


async def test_calls_made_together_are_shown_together_and_decided_once(reach, session, desk):
    held = await session.run_code(together(("close", 1), ("purge", "2"), ("close", 3), ("purge", 4)))
    assert (shown(held.approval), desk.log) == ([("purge", 2), ("close", 3), ("purge", 4)], ["close 1"])
    assert "Ran: step1 close. Held: step2 purge, step3 close, step4 purge." in held.text
    (event,) = [event for record in await records(reach) for event in events_of(record)]
    assert (event.data["id"], event.data["arguments"]) == (held.approval.id, held.approval.arguments)
    async with (
        serving(reach) as url,
        httpx.AsyncClient(base_url=url, headers={"Authorization": "Bearer host-key"}) as http,
    ):
        (listed,) = (await http.get("/v1/approvals")).json()["approvals"]
        done = (await http.post(f"/v1/approvals/{listed['id']}", json={"approve": True})).json()
        trace = await records(reach, trace_id=held.trace_id)
    assert listed["arguments"] == held.approval.arguments
    assert (done["data"], desk.log) == ([{"id": n} for n in (1, 2, 3, 4)], ["close 1", "purge 2", "close 3", "purge 4"])
    approved = [each for each in trace if each["attempts"]][1:]
    assert [each["approval"]["approval"] for each in approved] == [held.approval.id] * 3


async def test_workers_that_each_read_and_then_write_share_one_approval(session, desk):
    code = """
async def work(index):
    return await call("purge", {"id": (await call("tickets"))[index % 5]["id"] + 10 * index})
len(await asyncio.gather(*[work(index) for index in range(40)]))
"""
    held = await session.run_code(code)
    assert (len(shown(held.approval)), (await session.approve(held.approval.id)).data) == (40, 40)
    assert desk.log[40:] == [f"purge {id}" for _, id in shown(held.approval)]


async def test_a_call_for_another_approver_is_not_decided_with_the_rest(session, desk):
    held = await session.run_code(together(("purge", 1), ("purge", 2), ("refund", 3), ("close", 4), ("purge", 5)))
    assert (shown(held.approval), held.approval.approver) == ([("purge", 1), ("purge", 2)], None)
    second = (await session.approve(held.approval.id)).approval
    assert (shown(second), second.approver) == ([("refund", 3), ("close", 4)], "finance")
    assert ((await session.approve(second.id)).error.code, desk.log) == ("forbidden", ["purge 1", "purge 2"])


async def test_an_approved_write_that_fails_stops_the_rest(session, desk):
    held = await session.run_code(together(("purge", 1), ("purge", 404), ("purge", 3)))
    outcome = await session.approve(held.approval.id)
    assert ([step.status for step in outcome.steps], desk.log) == (["ok", "error", "not_run"], ["purge 1"])


@pytest.mark.parametrize("expires", [False, True])
async def test_after_a_rejection_or_an_expiry_the_outcome_says_what_ran(session, desk, clock, expires):
    calls = together(("close", 1), ("purge", 2), ("purge", 3))
    code = f"try:\n    {calls}\nfinally:\n    await call('close', {{'id': 9}})"
    held = await session.run_code(code)
    clock.advance(3600 if expires else 0)
    outcome = await (session.approve if expires else session.reject)(held.approval.id)
    assert ([step.executed for step in outcome.steps], desk.log) == (["yes", "no", "no"], ["close 1"])
    assert (outcome.executed, "ended the script.\nRan: step1 close." in outcome.text) == ("yes", True)


async def test_a_held_step_of_a_saved_plan_resumes_the_script(start, desk):
    steps = [{"tool": "close", "arguments": {"id": 1}}, {"tool": "purge", "arguments": {"id": 2}}]
    reach = await start(**desk.settings({"name": "tidy", "plan": steps, "effect": "write"}))
    session = await reach.session(agent="bot")
    held = await session.run_code('await asyncio.gather(call("tidy"), call("close", {"id": 3}))')
    assert (await session.approve(held.approval.id)).ok
    assert desk.log == ["close 1", "purge 2", "close 3"]


@pytest.mark.parametrize("change", [{"grants": ["purge"]}, {"mask": [{"fields": ["email"]}]}])
async def test_data_that_has_since_been_masked_or_withdrawn_does_not_come_out(start, desk, change):
    code = 'who = (await call("tickets"))[0]["email"]\nprint(who)\nawait call("purge", {"id": 1})\nwho.upper()'
    first = await start(**desk.settings())
    held = await (await first.session("s", agent="bot")).run_code(code)
    await first.close()
    outcome = await (await (await start(**desk.settings(**change))).session("s", agent="bot")).approve(held.approval.id)
    assert (outcome.error.code, "example" in repr(outcome).lower()) == ("forbidden", False)


async def test_a_script_too_large_to_store_ends_and_leaves_nothing_held(reach, session):
    outcome = await session.run_code('kept = "x" * 40_000_000\nawait call("purge", {"id": 1})')
    assert (outcome.error.code, await reach.engine.approvals.pending()) == ("too_large", [])
    assert [step.status for step in outcome.steps] == ["not_run"]


async def test_a_script_waits_for_an_account(start):
    async with upstream(provider := Provider()) as provider.url:
        ann = await (await start(**provider.settings())).session(agent="bot", user="ann")
        paused = await ann.run_code(f'[(await call("me"))["person"] for _ in {json.dumps([1, 2])}]')
        assert (paused.status, paused.auth.credential) == ("needs_auth", "tracker")
        await ann.connect("tracker", **provider.grant("ann"))
        assert (await ann.task(paused.auth.task)).data == ["ann", "ann"]
