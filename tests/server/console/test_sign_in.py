"""People sign in with a real Gitea, in a real browser."""

from contextlib import asynccontextmanager

import aiohttp
import pytest

from agentreach import ConfigError, Reach
from agentreach.storage.audit import AuditQuery
from tests.support.browser import browser_page
from tests.support.gitea import PASSWORD
from tests.support.serving import listener, serving, url_of


@asynccontextmanager
async def company(gitea, start, team):
    """Serves a Reach whose approvers are the members of a Gitea team, and whose users connect Gitea accounts."""
    url = url_of(sock := listener())
    callbacks = [f"{url}/login/callback", f"{url}/oauth/callback"]
    registration = {"name": "Reach", "redirect_uris": callbacks, "confidential_client": True}
    api = gitea.user().api

    def client():
        registered = api.post("/user/applications/oauth2", json=registration).json()
        return {key: registered[key] for key in ("client_id", "client_secret")}

    issuer = api.get(f"{gitea.url}/.well-known/openid-configuration").json()["issuer"]
    sign_in = client() | {"scope": ["groups"]}
    reach = await start(
        server={"public_url": url},
        jwt={
            "issuer": issuer,
            "audience": "reach",
            "roles_claim": "groups",
            "roles": {team: "approver"},
            "sign_in": sign_in,
        },
        credentials={"gitea": {"user_oauth": {"issuer": issuer, **client()}}},
        tools={
            "refund": {"confirm": True, "mock": {"data": "paid"}},
            "me": {"http": {"url": f"{gitea.url}/api/v1/user", "credential": "gitea"}},
        },
    )
    async with serving(reach, sock):
        yield reach, url


async def sign_in_to_gitea(page, account):
    await page.locator("[name=user_name]").fill(account.name)
    await page.locator("[name=password]").fill(PASSWORD)
    await page.keyboard.press("Enter")
    await page.locator("#authorize-app").click()


async def test_an_approver_signs_in_from_a_link_and_decides(gitea, start):
    lead = gitea.user("lead")
    lead.api.post("/orgs", json={"username": f"{lead.name}-org"})
    subject = lead.api.get("/user").json()["id"]
    async with company(gitea, start, f"{lead.name}-org:owners") as (reach, url):
        held = (await (await reach.session()).call("refund")).approval
        async with browser_page(url) as page:
            await page.goto(f"/#/approvals/{held.id}")
            await page.reload()
            await page.get_by_text("Sign in with your company account").click()
            await sign_in_to_gitea(page, lead)
            await page.get_by_role("button", name="Approve").click()
            await page.get_by_text("paid").first.wait_for()
            assert page.url == f"{url}/#/approvals/{held.id}"
        assert (await reach.audit.query(AuditQuery())).records[0]["approval"]["by"] == f"jwt→{subject}"


async def test_a_user_without_a_role_confirms_only_their_own_account_and_gets_no_console(gitea, start):
    ann = gitea.user("ann")
    async with company(gitea, start, "leads") as (reach, url):
        own, other = await reach.session(user=str(ann.api.get("/user").json()["id"])), await reach.session(user="bob")
        async with browser_page(url) as page:
            await page.goto((await other.call("me")).auth.url)
            await sign_in_to_gitea(page, ann)
            await page.get_by_text("groups").wait_for()
            await page.locator("#authorize-app").click()
            await page.get_by_text("made for another user").wait_for()
            await page.goto((await own.call("me")).auth.url)
            await page.get_by_text("Your account is connected").wait_for()
            await page.goto(f"{url}/login/start")
            await page.get_by_text("no operator role").wait_for()
        assert (await own.call("me")).data["login"] == ann.name
        assert (await other.call("me")).status == "needs_auth"

        async with aiohttp.ClientSession(url) as client:
            started = await client.get("/login/start", allow_redirects=False)
            state = aiohttp.client.URL(started.headers["Location"]).query["state"]
            answer = await client.get("/login/callback", params={"state": state, "code": "any"})
            assert (answer.status, "another browser" in await answer.text()) == (403, True)


def test_sign_in_needs_a_public_url():
    jwt = {
        "issuer": "https://id.example.com",
        "audience": "reach",
        "roles": {"a": "admin"},
        "sign_in": {"client_id": "a"},
    }
    with pytest.raises(ConfigError, match="public_url"):
        Reach(jwt=jwt)
