from urllib.parse import parse_qs, urlsplit

import pytest

from agentreach import Reach
from tests.accounts.support import HOST, PUBLIC, RETURN, consent

ANN = {"user": "ann", "tenant": "acme"}


@pytest.mark.parametrize("signed_in", [ANN, {"user": "ann"}])
async def test_tokens_work_only_once_the_links_own_host_confirms_its_user(url, http, ann, signed_in):
    token = {"Authorization": f"Bearer {await ann.token()}"}
    asked = await http.post("/v1/call", json={"tool": "me"}, headers=token)
    assert (asked.status_code, asked.json()["status"]) == (403, "needs_auth")
    path = f"/v1/connections/{await consent(url, asked.json()['auth']['url'], 'ann')}"
    for headers in (token, {"Authorization": "Bearer bot-key"}, {"Authorization": "Bearer other-host-key"}):
        assert (await http.post(path, json=signed_in, headers=headers)).status_code == 403
    assert (await ann.call("me")).status == "needs_auth"
    assert [(await http.post(path, json=signed_in, headers=HOST)).status_code for _ in range(2)] == [200, 404]
    assert (await ann.call("me")).data == {"person": "ann"}


@pytest.mark.parametrize("victim", [{"user": "bob", "tenant": "acme"}, {"user": "ann", "tenant": "globex"}])
async def test_a_forwarded_link_attaches_nothing(reach, url, http, ann, victim):
    path = f"/v1/connections/{await consent(url, (await ann.call('me')).auth.url, 'victim')}"
    assert (await http.post(path, json=victim, headers=HOST)).status_code == 403
    assert (await http.post(path, json=ANN, headers=HOST)).status_code == 404
    assert await ann.connections() == await (await reach.session(agent="bot", **victim)).connections() == []


async def test_an_id_that_two_tenants_have_is_not_enough(reach, url, http, ann):
    await reach.session(agent="bot", user="ann", tenant="globex")
    path = f"/v1/connections/{await consent(url, (await ann.call('me')).auth.url, 'the other ann')}"
    assert "Send `tenant`" in (await http.post(path, json={"user": "ann"}, headers=HOST)).text
    assert await ann.connections() == []


async def test_a_link_works_once_and_for_ten_minutes(http, ann, clock):
    first, second = [(await ann.connect_link("tracker")).url.removeprefix(PUBLIC) for _ in range(2)]
    clock.advance(599)
    asked = parse_qs(urlsplit((await http.get(first)).headers["location"]).query)
    assert (asked["code_challenge_method"], asked["redirect_uri"]) == (["S256"], [f"{PUBLIC}/oauth/callback"])
    assert (await http.get(first)).status_code == 404
    clock.advance(1)
    assert (await http.get(second)).status_code == 404
    denied = {"state": asked["state"][0], "error": "access_denied"}
    assert (await http.get("/oauth/callback", params=denied)).headers["location"] == f"{RETURN}&error=access_denied"
    assert (await http.get("/oauth/callback", params=denied)).status_code == 404


async def test_a_remote_host_manages_accounts_and_a_session_token_cannot(provider, url, http):
    async with Reach.connect(url, key="bot-host-key") as remote:
        session = await remote.session(**ANN)
        await session.confirm_connection(await consent(url, (await session.connect_link("tracker")).url, "ann"))
        await session.connect("crm", token=provider.grant("ann")["token"])
        assert [each.credential for each in await session.connections()] == ["crm", "tracker"]
        token = {"Authorization": f"Bearer {await session.token()}"}
        assert (await http.put("/v1/session/connections/crm", json={"token": "x"}, headers=token)).status_code == 403
        assert await session.disconnect("crm")
        assert [(await session.call(name)).status for name in ("me", "crm")] == ["ok", "needs_auth"]
