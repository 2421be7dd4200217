"""The pages for access, sources, users, scripts, caveats and the request guard, and what a tenant's operator sees."""

import re
import sys

from playwright.async_api import expect

from tests.server.console.controls import agree, enter, press
from tests.support.browser import browser_page, log_in, visit

REFUND = {"type": "object", "properties": {"amount": {"type": "number"}}}
FAILING = "import sys; print('no database', sys.argv[1], file=sys.stderr); open(sys.argv[2], 'a').write('x'); exit(1)"


async def test_an_admin_grants_a_tool_sees_it_spent_withdraws_it_and_restarts_a_source(serve, tmp_path):
    command = [sys.executable, "-c", FAILING, "a-secret-password", str(tmp_path / "starts")]
    server = await serve(
        tools={"refund": {"effect": "write", "input": REFUND, "mock": {"data": "done"}}},
        agents={"intern": {}},
        sources={"crm": {"mcp": {"command": command}}},
        credentials={"tracker": {"user_token": {}}, "db": {"bearer": "a-secret-password"}},
    )
    session = await server.reach.session(agent="intern", user="alice")
    await session.connect("tracker", token="alices-token")
    async with browser_page(server.url) as page:
        main = page.locator("main")
        await log_in(page, "admin-key")
        await visit(page, "tools/refund")
        await expect(main).to_contain_text("No agent can call it.")
        for name in ("Give it to an agent", "Grant or withdraw"):
            await page.get_by_role("link", name=name).click()
        await expect(page.locator("[name=tools]")).to_have_value("refund")
        for constraints, cause in [("[1", "must be a JSON object"), ('{"where": {"amuont": {"max": 1}}}', "amuont")]:
            await enter(page, constraints=constraints)
            await press(page, "Grant")
            await expect(page.get_by_role("alert")).to_contain_text(cause)
        terms = '{"where": {"amount": {"max": 50}}, "limits": [{"sum": "amount", "max": "40/day", "per": "user"}]}'
        await enter(page, tools="refund, later_*", constraints=terms)
        await page.get_by_role("button", name="Grant", exact=True).dblclick()
        grants = page.locator("table").first
        await expect(grants.locator("td:first-child p")).to_have_text(["refund", "later_* matches no tool"])

        outcomes = [await session.call("refund", {"amount": amount}) for amount in (51, 40, 1)]
        assert [outcome.error and outcome.error.code for outcome in outcomes] == ["forbidden", None, "rate_limited"]
        await visit(page, "users?user=alice")
        await expect(page.locator("tbody tr")).to_have_text(
            [re.compile("alice.*tracker"), re.compile("40 / 40 used up")]
        )
        await visit(page, "tools/refund")
        await expect(page.get_by_role("row").filter(has_text="intern")).to_contain_text("amount ≤ 50")
        await page.get_by_role("link", name="intern").click()
        await press(page, "Withdraw")
        await agree(page, "Withdraw")
        await expect(main).to_contain_text("Nothing is granted.")
        await expect(page.locator("tbody tr")).to_have_text([re.compile("v2.*withdrawn"), re.compile("v1.*granted")])
        assert (await session.call("refund", {"amount": 1})).error.code == "tool_not_found"

        await visit(page, "sources")
        await page.get_by_role("link", name="crm").click()
        await expect(page.locator("pre")).to_contain_text("no database")
        await expect(page.locator(".badge")).to_have_text("failed")
        await expect(main).not_to_contain_text("a-secret-password")
        await press(page, "Restart")
        await agree(page, "Restart")
        await expect(main).to_contain_text("The restart was requested.")
        await visit(page, "calls?status=change")
        await expect(page.locator("td.name").first).to_have_text("source.restart crm")


async def test_a_tenants_admin_sees_only_that_tenant_with_its_scripts_caveats_and_guarded_calls(serve):
    server = await serve(
        tools={
            "get_order": {"effect": "read", "mock": {"error_rate": 1}, "retry": 0, "fallback": {"tool": "old_order"}},
            "old_order": {"effect": "read", "mock": {"data": "sent"}},
            "wipe": {"effect": "destructive", "confirm": "unrequested", "mock": {"data": "gone"}},
            "globex_stock": {"effect": "read", "mock": {"data": 1}},
        },
        agents={name: {"grants": [{"tools": ["*"]}]} for name in ("support", "globex_bot")},
        operators={"lead": {"key": "lead-key", "roles": ["admin"], "tenant": "acme"}},
        credentials={"tracker": {"user_token": {}}},
    )
    ours = await server.reach.session("acme_chat", agent="support", user="acme_user", tenant="acme")
    theirs = await server.reach.session("globex_chat", agent="globex_bot", user="globex_user", tenant="globex")
    for session, tool in [(theirs, "globex_stock"), (ours, "get_order")]:
        await session.connect("tracker", token="a-users-token")
        await session.user_message("Where is my order?")
        answered, held = await session.call(tool), await session.call("wipe")
    script = await ours.run_code("for _ in range(2):\n    await call('old_order', {})")
    await server.reach.engine.stats.count()
    async with browser_page(server.url) as page:
        main, menu = page.locator("main"), page.locator("nav.menu a")
        await log_in(page, "lead-key")
        shown = {"overview": "old_order", "approvals": "wipe", "calls": "acme_chat", "sessions": "acme_chat"}
        shown |= {"agents": "support", "users": "acme_user"}
        assert [await link.get_attribute("href") for link in await menu.all()] == [f"#/{name}" for name in shown]
        for section, own in shown.items():
            await visit(page, section)
            await expect(main).to_contain_text(own)
            await expect(main).not_to_contain_text("globex")
            await expect(page.get_by_role("alert")).to_have_count(0)

        await visit(page, f"calls/{script.trace_id}")
        await expect(page.locator("pre").first).to_have_text(re.compile(r"range\(2\):\n    await"))
        await expect(page.locator("ol.waterfall").first.get_by_role("link")).to_have_text(["old_order"] * 2)
        await expect(page.locator("ol.waterfall .note")).to_have_text(["line 2"] * 2)
        await visit(page, f"calls/{answered.trace_id}")
        await expect(page.locator(".card", has_text="Caveats").locator(".badge")).to_have_text("from a fallback")
        await visit(page, f"calls/{held.trace_id}")
        guard = page.locator(".card", has_text="Held by the request guard")
        await expect(guard).to_contain_text("the user's messages do not ask for wipe")
        await page.get_by_role("link", name="wipe", exact=True).click()
        await expect(page.locator("[name=tool]")).to_have_value("wipe")
        await expect(page.locator("td.name")).to_have_count(1)
