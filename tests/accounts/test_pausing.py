"""`needs_auth` in plans, over MCP and in `respond`."""

import pytest
from mcp_types import ElicitResult

from tests.accounts.support import NOTES, PLAN, consent
from tests.server.mcp.support import LEGACY, MODERN, connect


@pytest.mark.parametrize("steps", [PLAN, [{"tool": "saved"}]])
async def test_a_plan_pauses_and_goes_on_in_the_process_that_connects(provider, reach, ann, start, clock, steps):
    paused, again = await ann.run(steps), await ann.run(steps)
    assert (paused.status, again.status, provider.notes) == ("needs_auth", "needs_auth", NOTES[:1])
    assert again.auth.url != paused.auth.url
    stranger = await reach.session(agent="bot", user="bob")
    assert (await stranger.task(paused.auth.task)).error.code == "not_found"
    await stranger.connect("tracker", **provider.grant("bob"))
    replica = await start(**provider.settings(), clock=clock)
    await (await replica.session(agent="bot", user="ann", tenant="acme")).connect("tracker", **provider.grant("ann"))
    assert provider.notes == NOTES
    assert [(await ann.run(steps)).status, (await ann.task(paused.auth.task)).status] == ["ok", "ok"]
    assert provider.notes == NOTES


async def test_connecting_approves_nothing(provider, ann):
    paused = await ann.run([{"tool": "guarded", "arguments": {"text": "b"}}])
    await ann.connect("tracker", **provider.grant("ann"))
    held = await ann.task(paused.auth.task)
    assert (held.status, provider.notes) == ("needs_approval", [])
    assert ((await ann.approve(held.approval.id)).status, provider.notes) == ("ok", [("ann", "b")])


@pytest.mark.parametrize("cancel", [True, False])
async def test_a_plan_that_was_cancelled_or_has_expired_stays_ended(provider, ann, clock, cancel):
    task = (await ann.run(PLAN)).auth.task
    if cancel:
        await ann.cancel(task)
    else:
        clock.advance(1800)
    await ann.connect("tracker", **provider.grant("ann"))
    assert ((await ann.task(task)).status, provider.notes) == ("error", NOTES[:1])


@pytest.mark.parametrize("revision", [LEGACY, MODERN])
async def test_an_mcp_client_is_sent_to_the_link(provider, url, ann, revision):
    actions = ["decline", "accept", "accept"]

    async def browse(context, params):
        if (action := actions.pop(0)) == "accept":
            await ann.confirm_connection(await consent(url, params.url, "ann"))
        return ElicitResult(action=action)

    async with connect(url, revision, await ann.token(), elicitation_callback=browse) as client:
        declined = await client.call_tool("me")
        assert (declined.is_error, declined.meta["agentreach/auth"]["credential"]) == (True, "tracker")
        assert (await client.call_tool("me")).structured_content == {"person": "ann"}
        await ann.disconnect("tracker")
        assert not (await client.call_tool("saved")).is_error
    assert (provider.notes, actions) == (NOTES, [])


async def test_a_turn_resumes_in_order(provider, ann):
    calls = [{"type": "tool_use", "id": step["id"], "name": step["tool"], "input": step["arguments"]} for step in PLAN]
    turn = await ann.respond("anthropic", {"role": "assistant", "content": calls})
    await turn.resume()
    assert ([each.credential for each in turn.needs_auth], provider.notes) == (["tracker"], NOTES[:1])
    await ann.connect("tracker", **provider.grant("ann"))
    await turn.resume()
    await turn.resume()
    assert (turn.needs_auth, provider.notes) == ([], NOTES)
