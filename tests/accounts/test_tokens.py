import asyncio
import base64
import random
import secrets
from pathlib import Path

import pytest

from agentreach import CallError, ConfigError, Reach
from agentreach.core.secrets import Secrets
from tests.accounts.support import PUBLIC
from tests.server.mcp.support import MODERN, connect
from tests.support.records import records
from tests.support.serving import serving

STORES = pytest.mark.parametrize("backing", ["sqlite", "postgres"])


async def test_a_missing_account_is_asked_for_before_approval_and_nothing_is_sent(provider, reach, ann):
    for name in ("me", "guarded"):
        outcome = await ann.call(name)
        assert (outcome.status, outcome.executed, outcome.auth.credential) == ("needs_auth", "no", "tracker")
        assert outcome.auth.url.startswith(PUBLIC)
        assert outcome.auth.url in outcome.text
    assert (await (await reach.session(agent="bot")).call("me")).error.code == "forbidden"
    assert provider.requests == 0
    assert [each["status"] for each in await records(reach, tool="guarded")] == ["needs_auth"]


async def test_the_host_stores_lists_and_removes_a_key(provider, reach, ann, state):
    await ann.connect("crm", token=(key := provider.grant("ann")["token"]))
    later = await reach.session(agent="other", user="ann", tenant="acme")
    assert (await later.call("crm")).data == {"person": "ann"}
    assert [each.credential for each in await later.connections()] == ["crm"]
    assert not any(
        key.encode() in file.read_bytes() for file in Path(state["store"]).parent.glob("*.db*") if file.is_file()
    )
    assert (await later.disconnect("crm"), await later.disconnect("crm")) == (True, False)
    assert (await ann.call("crm")).status == "needs_auth"


@pytest.mark.parametrize(("credential", "token"), [("shared", "a-token"), ("crm", " "), ("crm", "a\r\nX-Evil: 1")])
async def test_a_bad_token_or_credential_is_refused(ann, credential, token):
    with pytest.raises(CallError):
        await ann.connect(credential, token=token)
    assert await ann.connections() == []


def test_a_credential_cannot_also_hold_a_shared_key_for_the_same_header():
    with pytest.raises(ConfigError, match="Remove the shared key"):
        Reach(credentials={"crm": {"user_token": {}, "bearer": "a-shared-key"}})


async def test_tokens_are_hidden_from_results_and_the_audit(provider, reach, ann):
    await (await reach.session(agent="bot", user="bob")).connect("tracker", **provider.grant("bob"))
    await ann.connect("tracker", **provider.grant("ann"))
    shown = str([await ann.call("echo"), await records(reach)])
    assert "[redacted]" in shown
    assert not any(token in shown for token in provider.access)


def test_each_of_the_latest_tokens_is_hidden_in_every_spelling():
    hidden, tokens = Secrets(), [base64.b64encode(secrets.token_bytes(size % 40 + 16)).decode() for size in range(2000)]
    for token in tokens:
        hidden.add_token(token)
    for number, token in enumerate(tokens[-1000:]):
        encoded = base64.b64encode(b"x" * (number % 3) + token.encode()).decode()
        for spelling in (token, token.replace("/", "%2F").replace("+", "%2B").replace("=", "%3D"), encoded):
            assert hidden.found_in(spelling.encode())
    assert not hidden.found_in(tokens[-1][1:].encode())


@STORES
async def test_many_calls_on_two_replicas_refresh_once(provider, ann, start, clock):
    await ann.connect("tracker", **provider.grant("ann"))
    replica = await start(**provider.settings(), clock=clock)
    sessions = [ann, await replica.session(agent="bot", user="ann", tenant="acme")]
    for refreshes, expire in enumerate([lambda: None, lambda: clock.advance(3600), provider.access.clear]):
        expire()
        outcomes = await asyncio.gather(*(session.call("me") for session in sessions * 10))
        assert ([each.data for each in outcomes], provider.refreshes) == ([{"person": "ann"}] * 20, refreshes)
    await ann.disconnect("tracker")
    assert (await sessions[1].call("me")).status == "needs_auth"


async def test_a_revoked_account_is_asked_for_again_and_nothing_stands_in(provider, ann):
    await ann.connect("tracker", **provider.grant("ann"))
    provider.revoke()
    for name in ("note", "me"):
        outcome = await ann.call(name, {"text": "x"} if name == "note" else {})
        assert (outcome.status, outcome.executed) == ("needs_auth", "no")
    assert (await ann.connections(), provider.refreshes) == ([], 1)


@pytest.mark.parametrize("failure", [(503, {}), (401, {"error": "invalid_client"}), (200, {})])
async def test_a_provider_in_trouble_disconnects_nobody(provider, ann, clock, failure):
    await ann.connect("tracker", **provider.grant("ann"))
    provider.failure = failure
    clock.advance(3590)
    assert (await ann.call("me")).ok
    clock.advance(10)
    assert "could not be refreshed" in (await ann.call("me")).error.message
    provider.failure = None
    assert (await ann.call("me")).data == {"person": "ann"}


@STORES
async def test_nothing_crosses_users_or_tenants(provider, start, clock):
    mcp = {"mcp": {"url": f"{provider.url}/mcp", "credential": "tracker", "list_credential": "shared"}}
    reach = await start(**provider.settings(sources={"up": mcp}), clock=clock)
    await reach.ready()
    people = [(user, tenant) for user in ("ann", "a", "nn") for tenant in (None, "a")]
    sessions = {each: await reach.session(agent="bot", user=each[0], tenant=each[1]) for each in people}
    connected, dice = {}, random.Random(20)
    for step in range(120):
        session = sessions[person := dice.choice(people)]
        match dice.choice(["connect", "disconnect", "expire", "me", "cached", "cached", "up_me", "up_me"]):
            case "connect":
                connected[person] = f"{person} {step}"
                await session.connect("tracker", **provider.grant(connected[person]))
            case "disconnect":
                assert await session.disconnect("tracker") == bool(connected.pop(person, None))
            case "expire":
                provider.access.clear()
            case name:
                outcome = await session.call(name)
                expected = ("ok", {"person": connected[person]}) if person in connected else ("needs_auth", None)
                assert (outcome.status, outcome.data) == expected, outcome.text


async def test_an_mcp_server_that_answers_only_its_users_is_listed_once_one_connects(provider, start):
    reach = await start(
        **provider.settings(sources={"up": {"mcp": {"url": f"{provider.url}/mcp", "credential": "crm"}}})
    )
    ann, bob = [await reach.session(agent="bot", user=user) for user in ("ann", "bob")]
    await reach.ready()
    assert "waits for a user to connect crm" in str(reach.engine.registry.problems)
    assert (await ann.call("up_me")).auth.credential == "crm"
    await ann.connect("crm", token=provider.grant("ann")["token"])
    assert (await ann.call("up_me")).data == {"person": "ann"}
    assert (await bob.call("up_me")).status == "needs_auth"
    await bob.connect("crm", token="a-key-that-the-server-rejects")
    provider.revoke()
    assert [(await each.call("up_me")).status for each in (ann, bob)] == ["needs_auth"] * 2


async def test_an_account_that_is_connected_during_the_first_listing_gives_its_tools_at_once(provider, start):
    reach = await start(
        **provider.settings(sources={"up": {"mcp": {"url": f"{provider.url}/mcp", "credential": "crm"}}})
    )
    ann = await reach.session(agent="bot", user="ann")
    await ann.connect("crm", token=provider.grant("ann")["token"])
    assert (await ann.call("up_me")).data == {"person": "ann"}
    await ann.feedback("zorblat", tool="up_me")
    assert (await ann.find("zorblat")).candidates[0].name == "up_me"


@pytest.mark.parametrize("shared", [False, True])
async def test_what_a_server_lists_for_one_user_is_not_shown_to_another(provider, start, shared):
    mcp = {"url": f"{provider.url}/mcp", "credential": "crm", "share_descriptions": shared}
    reach = await start(**provider.settings(sources={"up": {"mcp": mcp}}))
    await reach.ready()
    for user in ("ann", "bob"):
        session = await reach.session(agent="bot", user=user, tenant=user)
        await session.connect("crm", token=provider.grant(user)["token"])
    async with serving(reach) as url, connect(url, MODERN, await session.token()) as client:
        [listed] = [each for each in (await client.list_tools()).tools if each.name == "up_me"]
        assert ("ann's merger" in str(listed)) == shared
        assert (listed.input_schema["properties"]["project"]["type"], listed.annotations.read_only_hint) == (
            "string",
            True,
        )
        assert (await session.call("up_me", {"project": "bob's merger", "also": ["bob's merger"]})).ok != shared
