import asyncio

import aiohttp
import pytest
from mcp_types import ElicitResult

from agentreach import ConfigError
from tests.server.mcp.support import AGENTS, connect
from tests.support.serving import serving
from tests.support.tools import Probe

ALL = ["sales", "report", "mail"]


def second_mail(steps):
    return {**steps[2], "id": "m2"}


@pytest.mark.parametrize("backing", ["sqlite", "postgres"])
async def test_approval_after_a_restart_repeats_no_step(office, steps, ran):
    first = await office()
    held = await (await first.session("one")).run(steps, idempotency_key="k")
    assert [step.status for step in held.steps] == ["ok", "ok", "needs_approval"]
    await first.close()
    session = await (await office()).session("one")
    assert (await session.run(steps, idempotency_key="k")).approval.id == held.approval.id
    assert (await session.run(steps[:2], idempotency_key="k")).error.code == "conflict"
    done = await session.approve(held.approval.id)
    assert (done.data["m"], done.trace_id) == ("2.html to bo@example.com", held.trace_id)
    assert (await session.task(held.approval.id)).text.endswith(f"again.\n{done.text}")
    assert (await session.run(steps, idempotency_key="k")).data == done.data
    assert ran == ALL


async def test_a_callback_approves_each_held_step(office, steps, ran):
    session = await (await office()).session(on_approval=lambda _: True)
    assert (await session.run([*steps, second_mail(steps)])).ok
    assert ran == [*ALL, "mail"]


async def test_steps_held_together_can_be_approved_together(office, steps, ran):
    session = await (await office()).session()
    held = await session.run([*steps, second_mail(steps)], parallel=True)
    answers = await asyncio.gather(*(session.approve(step.approval.id) for step in held.steps[2:]))
    assert sorted(answer.status for answer in answers) == ["needs_approval", "ok"]
    assert ran == [*ALL, "mail"]


async def test_a_rejection_ends_the_plan_and_withdraws_its_other_approvals(office, steps, ran):
    reach = await office()
    session = await reach.session()
    held = await session.run([*steps, second_mail(steps)], parallel=True)
    error = (await session.reject(held.approval.id)).error
    assert (error.code, error.executed, await reach.engine.approvals.pending()) == ("forbidden", "yes", [])
    assert "Ran: s, r." in error.message
    assert not (await session.approve(held.steps[3].approval.id)).ok
    assert ran == ALL[:2]


async def test_expiry_ends_the_plan_and_says_what_ran(office, steps, clock):
    session = await (await office()).session()
    held = await session.run(steps)
    clock.advance(16 * 60)
    outcome = await session.approve(held.approval.id)
    assert (outcome.error.code, outcome.error.executed) == ("not_found", "yes")
    assert [step.status for step in outcome.steps] == ["ok", "ok", "not_run"]


async def test_a_plan_whose_process_died_ends_truthfully(office, steps, monkeypatch):
    first, other, probe = await office(), await office(), Probe().blocked()
    await first.register(probe.named("archive", effect="write"))
    session = await first.session("one")
    held = await session.run([*steps, {"id": "a", "tool": "archive", "after": ["m"]}])
    approving = asyncio.create_task(session.approve(held.approval.id))
    await asyncio.wait_for(probe.entered.wait(), 20)
    monkeypatch.setattr(other.engine.store.database, "alive", lambda _: asyncio.sleep(0, False))
    outcome = await (await other.session("one")).task(held.approval.id)
    probe.release.set()
    await approving
    assert outcome.error.code == "outcome_unknown"
    assert [step.executed for step in outcome.steps] == ["yes", "yes", "yes", "unknown"]


async def test_over_rest_a_repeat_gets_the_end_that_its_caller_missed(office, steps, ran):
    reach = await office(agents={"a": {"key": "k" * 20, "host_key": "h" * 20, "grants": [{"tools": ["*"]}]}})
    async with serving(reach) as url, aiohttp.ClientSession(url) as client:

        async def post(path, key, **body):
            response = await client.post(path, json=body, headers={"Authorization": f"Bearer {key * 20}"})
            return response.status, await response.json()

        status, held = await post("/v1/run", "k", steps=steps)
        _, done = await post(f"/v1/approvals/{held['approval']['id']}", "h", approve=True)
        _, again = await post("/v1/run", "k", steps=steps)
    assert (status, done["status"], again["data"], ran) == (202, "ok", done["data"], ALL)


@pytest.fixture
def saved(steps):
    steps[2]["arguments"]["email"] = {"$from": "input.to"}
    return {"weekly": {"input": {"type": "object", "properties": {"to": {"type": "string"}}}, "plan": steps}}


async def test_a_saved_plan_is_a_tool_that_is_held_where_its_steps_are(office, saved, ran):
    reach = await office(tools=saved)
    session = await reach.session()
    assert (await session.describe("weekly")).effect == "destructive"
    assert (await session.call("weekly")).missing == ["email"]
    held = await session.call("weekly", {"to": "al@example.com"})
    assert (held.approval.tool, (await session.approve(held.approval.id)).data) == ("mail", "2.html to al@example.com")
    assert ran == ALL


async def test_a_saved_plan_can_be_a_step(office, saved, ran):
    session = await (await office(tools=saved)).session(on_approval=lambda _: True)
    last = {"id": "e", "tool": "echo", "arguments": {"value": {"$from": "w"}}}
    outcome = await session.run([{"id": "w", "tool": "weekly", "arguments": {"to": "al@example.com"}}, last])
    assert (outcome.data["e"], ran) == ("2.html to al@example.com", ALL)


async def test_a_saved_plan_grants_none_of_its_steps(office, saved, ran):
    reach = await office(tools=saved, agents={"a": {"grants": [{"tools": ["weekly", "sales", "report"]}]}})
    outcome = await (await reach.session(agent="a")).call("weekly", {"to": "al@example.com"})
    assert (outcome.error.code, outcome.error.executed, ran) == ("tool_not_found", "no", [])


async def test_a_misspelt_argument_in_a_saved_plan_is_a_config_error(office, saved):
    saved["weekly"]["plan"][2]["arguments"]["email"] = {"$from": "input.too"}
    with pytest.raises(ConfigError, match="Did you mean 'to'"):
        await office(tools=saved)


@pytest.mark.parametrize("revision", ["2025-11-25", "2026-07-28"])
async def test_an_mcp_users_yes_resumes_the_plan(office, steps, ran, revision):
    async def accept(context, params):
        return ElicitResult(action="accept")

    async with (
        serving(await office(agents=AGENTS)) as url,
        connect(url, revision, elicitation_callback=accept) as client,
    ):
        result = await client.call_tool("run_plan", {"steps": steps})
    assert (result.is_error, ran) == (False, ALL)
    assert "kettle" not in str(result)
