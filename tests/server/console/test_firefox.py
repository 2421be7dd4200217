"""The console's main paths as a company deploys it: two replicas on PostgreSQL, behind nginx with TLS, in Firefox."""

import pytest
from aiohttp import web

from agentreach.core.caller import Caller
from tests.support.firefox import firefox_tab
from tests.support.nginx import load_balancer
from tests.support.serving import until, upstream


@pytest.mark.parametrize("backing", ["postgres"])
async def test_a_tool_is_registered_granted_approved_audited_and_withdrawn(serve, tmp_path):
    requests = []

    async def shop(request):
        requests.append(request.path)
        return web.json_response({"asked": request.path})

    replicas = [await serve(agents={"intern": {}}) for _ in range(2)]

    def everywhere(is_granted):
        views = (replica.reach.engine.grants for replica in replicas)
        return all(("lookup" in view.visible(Caller("intern"))) is is_granted for view in views)

    with load_balancer([replica.url for replica in replicas], tmp_path) as url:
        async with upstream(shop) as back_end, firefox_tab(url, tmp_path / "profile") as tab:

            async def visit(section):
                await tab.click(f"nav.menu a[href='#/{section.lower()}']")
                await tab.find("main h1", section)

            await tab.enter(key="admin-key")
            await tab.click("button.primary")
            await tab.find(".shell h1")
            (cookie,) = (await tab.send("storage.getCookies"))["cookies"]
            assert (cookie["secure"], cookie["httpOnly"]) == (True, True)

            await visit("Tools")
            await tab.click("a", "Add tools")
            await tab.find("button", "Register, then test")
            await tab.enter(name="lookup", description="Look one up", url=f"{back_end}/orders/{{id}}")
            await tab.click("button", "Register, then test")
            await tab.click("a", "Give it to an agent")
            await tab.click("a", "Grant or withdraw")
            await tab.enter(constraints='{"confirm": true}')
            await tab.click("button", "Grant")
            await tab.shows("the console or API")
            await until(lambda: everywhere(True))

            session = await replicas[1].reach.session("s", agent="intern")
            held = await session.call("lookup", {"id": "A1"})
            await visit("Approvals")
            await tab.shows('"A1"')
            assert (held.status, requests) == ("needs_approval", [])
            await tab.click("button", "Approve")
            await tab.shows("/orders/A1")

            for section in ("Overview", "Sources", "Sessions", "Users", "Playground", "Calls"):
                await visit(section)
                assert (await tab.run("() => document.querySelector('[role=alert]')"))["type"] == "null", section
            await tab.click(f"a[href='#/calls/{held.trace_id}']")
            await tab.shows("What happened later")
            await visit("Agents")
            await tab.click("a", "Grant or withdraw")
            await tab.click("button", "Withdraw")
            await tab.click("dialog button", "Withdraw")
            await tab.shows("Nothing is granted.")
            await until(lambda: everywhere(False))
            await tab.click("button", "Log out")
            await tab.find("h1", "Log in")
    assert requests == ["/orders/A1"]
    assert {f"http://{each}" for each in (tmp_path / "access.log").read_text().split()} >= {r.url for r in replicas}
