"""Two users of two tenants connect real Gitea accounts in a real browser, through the example application."""

import asyncio
import runpy
from contextlib import asynccontextmanager, nullcontext

import pytest
import uvicorn
from playwright.async_api import async_playwright

from agentreach import Reach
from tests.server.mcp.support import MODERN, connect
from tests.support.docs import ROOT
from tests.support.gitea import PASSWORD
from tests.support.programs import program
from tests.support.serving import free_port, serving, until

EXAMPLE = ROOT / "examples/accounts"


@asynccontextmanager
async def example(reach, port):
    app = runpy.run_path(str(EXAMPLE / "app.py"))["application"](reach)
    server = uvicorn.Server(uvicorn.Config(app, port=port, log_config=None))
    server.capture_signals = nullcontext
    task = asyncio.create_task(server.serve())
    try:
        await until(lambda: server.started)
        yield
    finally:
        server.should_exit = True
        await task


async def connect_in_browser(browser, url, tenant, account):
    """Signs in to the application as the tenant's `ann` and to Gitea as `account`, and returns what she is shown."""
    page = await browser.new_page()
    await page.goto(f"{url}/sign-in?user=ann&tenant={tenant}")
    await page.get_by_text("Connect Gitea").click()
    await page.locator("[name=user_name]").fill(account.name)
    await page.locator("[name=password]").fill(PASSWORD)
    await page.keyboard.press("Enter")
    await page.locator("#authorize-app").click()
    await page.get_by_text("Your repositories").wait_for()
    return await page.locator("li").all_inner_texts()


async def seen_by(reach, url, tenant):
    """The repositories that the tenant's `ann` gets through the SDK, and through an MCP client."""
    session = await reach.session(agent="assistant", user="ann", tenant=tenant)
    async with connect(url, MODERN, await session.token()) as client:
        outcome, result = await asyncio.gather(session.call("my_repositories"), client.call_tool("my_repositories"))
    return [[each["full_name"] for each in data] for data in (outcome.data, result.structured_content)]


@pytest.mark.parametrize("backing", ["postgres"])
async def test_each_user_sees_only_their_own_repositories(gitea, state, clock, monkeypatch):
    url = f"http://127.0.0.1:{(port := free_port())}"
    accounts = {tenant: gitea.user(tenant) for tenant in ("acme", "globex")}
    own = {
        tenant: [account.api.post("/user/repos", json={"name": "plans", "private": True}).json()["full_name"]]
        for tenant, account in accounts.items()
    }
    registration = {"name": "Reach", "redirect_uris": [f"{url}/reach/oauth/callback"], "confidential_client": True}
    client = gitea.user().api.post("/user/applications/oauth2", json=registration).json()
    given = {"GITEA_URL": gitea.url, "APP_URL": url, "CLIENT_ID": client["client_id"]}
    for name, value in (given | {"CLIENT_SECRET": client["client_secret"]}).items():
        monkeypatch.setenv(name, value)

    def replica():
        return Reach.from_file(EXAMPLE / "reach.yaml", **state, clock=clock, routing={"model": "none"})

    async with example(replica(), port), async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program("chromium", "apt-get install chromium"))
        assert {tenant: await connect_in_browser(browser, url, tenant, accounts[tenant]) for tenant in own} == own
        await browser.close()

    first, second = replica(), replica()
    async with serving(first) as first_url, serving(second) as second_url:
        # Gitea takes each refresh token once, so a second refresh with the same token would disconnect its user.
        for refreshes in range(3):
            routes = [(reach, at, tenant) for reach, at in ((first, second_url), (second, first_url)) for tenant in own]
            assert await asyncio.gather(*(seen_by(*route) for route in routes)) == [
                [own[each[2]]] * 2 for each in routes
            ]
            assert [row[0] for row in await first.engine.store.database.read("SELECT serial FROM accounts")] == [
                refreshes
            ] * 2
            clock.advance(3600)


async def test_an_openapi_source_calls_with_each_users_own_account(gitea, start):
    source = {"spec": gitea.description, "base_url": f"{gitea.url}/api/v1", "credential": "gitea", "paths": ["/user"]}
    reach = await start(credentials={"gitea": {"user_token": {}}}, sources={"git": {"openapi": source}})
    await reach.ready()
    accounts = {tenant: gitea.user(tenant) for tenant in ("acme", "globex")}
    sessions = {tenant: await reach.session(user="alice", tenant=tenant) for tenant in accounts}
    for tenant, session in sessions.items():
        assert (await session.call("git_userGetCurrent")).status == "needs_auth"
        await session.connect("gitea", token=accounts[tenant].token)
    for tenant, session in sessions.items():
        assert (await session.call("git_userGetCurrent")).data["login"] == accounts[tenant].name

    await reach.erase_user("alice", tenant="acme")
    later = [await reach.session(user="alice", tenant=tenant) for tenant in accounts]
    assert [(await session.call("git_userGetCurrent")).status for session in later] == ["needs_auth", "ok"]
