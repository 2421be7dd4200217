import json
import re
from importlib.resources import files
from pathlib import Path
from urllib.parse import quote

from aiohttp import web
from playwright.async_api import expect

from tests.server.console.controls import enter, press
from tests.support.browser import browser_page, log_in, visit
from tests.support.records import records
from tests.support.serving import upstream

HOSTILE = '<img src=x onerror="alert(1)"><script>alert(2)</script>'
SECTIONS = ["overview", "tools", "register", "approvals", "calls", "sessions", "agents", "playground"]
SECTIONS += ["sources", "users"]


async def echo(request):
    return web.json_response({"asked": request.path})


async def test_an_api_description_is_imported_and_its_later_change_is_reviewed(serve):
    operation = {"operationId": "bills", "summary": "The open bills", "responses": {}}
    description = {"openapi": "3.0.0", "paths": {"/bills": {"get": operation}}}

    async def billing(request):
        return web.json_response(description) if request.path == "/spec" else await echo(request)

    server = await serve()
    async with upstream(billing) as url, browser_page(server.url) as page:
        await log_in(page, "admin-key")
        for name, spec in {
            "bad": "not a description",
            "pasted": json.dumps(description),
            "live": f"{url}/spec",
        }.items():
            await visit(page, "register?kind=openapi")
            await enter(page, name=name, base_url=url, spec=spec)
            await press(page, "Import")
            shown = page.get_by_role("alert") if name == "bad" else page.get_by_role("link", name=f"{name}_bills")
            await expect(shown).to_be_visible()

        operation["summary"] = HOSTILE
        await server.reach.engine.registry.feeds["live"].refresh()
        await visit(page, "tools?q=live")
        await expect(page.locator(".diff")).to_contain_text("<script>")
        await press(page, "Accept")
        await expect(page.locator("td .clipped")).to_contain_text("<script>")
        await page.get_by_role("link", name="live_bills").click()
        await press(page, "Call")
        await expect(page.locator("main")).to_contain_text('{"asked":"/bills"}')


async def test_an_approver_decides_by_keyboard_on_exact_arguments_as_they_arrive(serve):
    server = await serve()
    session = await server.reach.session("s", agent="support")
    async with browser_page(server.url) as page:
        await page.locator("[name=key]").press_sequentially("wrong\n")
        await expect(page.get_by_role("alert")).to_contain_text("not an operator's key")
        await log_in(page, "approver-key")
        await expect(page.locator(".menu a")).to_have_text(["Approvals"])

        held = await session.call("delete_order", {"id": 2**63 + 1, "to": "a\u202eb"}, intent="It is a duplicate")
        await session.set("ids", [1, 2, "none"])
        await session.read("ids", filter="value > 1", save_as="late")
        other = await session.call("delete_order", {"id": {"$from": "late[0]"}})
        await session.call("restock")
        first, second, unknown = (page.locator("article").nth(n) for n in range(3))
        await expect(page.locator("article")).to_have_count(3)
        await expect(first.locator("pre")).to_have_text(f'{{ "id": {2**63 + 1}, "to": "a\\u202eb" }}')
        await expect(first).to_contain_text("It is a duplicate")
        await expect(second.locator(".warning")).to_contain_text("is not a number")
        await first.get_by_label("Reason").press_sequentially("checked")
        await page.keyboard.press("Tab")
        await page.keyboard.press("Enter")
        await expect(first).to_contain_text("gone")
        decision = (await records(server.reach, trace_id=held.trace_id))[-1]["approval"]
        assert (decision["by"], decision["via"], decision["reason"]) == ("approver", "console", "checked")

        await press(unknown, "It did not")
        await expect(unknown).to_contain_text("did not take effect")
        await session.reject(other.approval.id)
        await expect(second).to_contain_text("rejected")
        await server.reach.identity.revoke("operator", "approver")
        await expect(page.get_by_label("Operator's key")).to_be_visible()


async def test_hostile_markup_is_text_on_every_page(serve):
    server = await serve()
    tool = {"name": "get_page", "description": HOSTILE, "effect": "read", "mock": {"data": HOSTILE}}
    await server.reach.register(tool)
    session = await server.reach.session(HOSTILE, agent="support", context={HOSTILE: 1})
    read, missed = await session.call("get_page", intent=HOSTILE), await session.call(HOSTILE)
    await session.call("delete_order", {HOSTILE: HOSTILE}, intent=HOSTILE)
    await session.feedback(HOSTILE, tool="get_page")
    addresses = [
        "tools",
        "tools/get_page",
        "approvals",
        "calls",
        "sessions",
        f"sessions/{quote(HOSTILE, '')}?agent=support",
    ]
    async with browser_page(server.url) as page:
        await log_in(page, "admin-key")
        for address in [*addresses, f"calls/{read.trace_id}", f"calls/{missed.trace_id}", "playground"]:
            await visit(page, address)
            if address == "playground":
                await page.get_by_label("As agent").select_option("support")
            await expect(page.locator("main")).to_contain_text(HOSTILE)
            assert await page.locator("main img, main script").count() == 0, address


async def test_a_failure_is_a_few_clicks_from_the_overview(serve):
    server = await serve()
    flaky = {"effect": "read", "retry": {"times": 1, "backoff": 0.001}, "mock": {"error_rate": 1}}
    await server.reach.register(
        {"name": "flaky", **flaky}, {"name": "backed", "fallback": {"tool": "get_stock"}, **flaky}
    )
    session = await server.reach.session("chat", agent="support")
    await session.call("flaky")
    backed = await session.call("backed")
    await server.reach.engine.stats.count()
    async with browser_page(server.url) as page:
        await log_in(page, "auditor-key")
        await expect(page.locator(".lead .figure")).to_have_text(["66.7%", "0%"])
        await page.get_by_role("link", name="1 failed").click()
        await page.locator("td.tight a").click()
        await expect(page.get_by_role("alert")).to_contain_text("The mock failed")
        await expect(page.locator(".waterfall")).to_contain_text(re.compile("Attempt 1.*Wait to retry.*Attempt 2"))
        await page.get_by_role("link", name="chat").click()
        await expect(page.locator(".timeline li")).to_have_count(3)

        await visit(page, f"calls/{backed.trace_id}")
        await expect(page.locator("section", has_text="Related calls")).to_contain_text("↳get_stock")
        await expect(page.locator("section", has_text="What the model saw")).to_contain_text(backed.handle)
        await visit(page, "agents")
        await expect(page.locator("main")).to_contain_text("id is in the session's orders")
        await visit(page, "tools/flaky")
        await expect(page.locator("main button")).to_have_count(0)


async def test_every_empty_page_fits_a_phone_in_chinese_and_the_choices_last(serve):
    server = await serve(tools={}, agents={})
    async with browser_page(server.url, locale="zh-CN", viewport={"width": 360, "height": 700}) as page:
        await log_in(page, "admin-key")
        for section in SECTIONS:
            await visit(page, section)
            await expect(page.locator("h1")).to_have_text(re.compile("^[一-鿿]+$"))
            await expect(page.get_by_role("alert")).to_have_count(0)
            assert await page.evaluate("document.documentElement.scrollWidth") == 360, section
        await press(page, "深色")
        await press(page, "English")
        await page.reload()
        await expect(page.locator("body")).to_have_css("background-color", "rgb(15, 19, 23)")
        await press(page, "Log out")
        await expect(page.locator("h1")).to_have_text("Log in")


def test_every_text_has_its_chinese_and_no_more():
    static = Path(files("agentreach.server.console") / "static")
    used = {text for path in static.rglob("*.js") for text in re.findall(r'\bt\("(.+?)"', path.read_text("utf-8"))}
    chinese = dict(re.findall(r'"(.+)": "(.+)",', (static / "chinese.js").read_text("utf-8")))
    assert set(chinese) == used
    assert all({*re.findall("{.+?}", text)} == {*re.findall("{.+?}", chinese[text])} for text in used)


async def test_a_plan_is_drawn_as_a_tree_that_leads_to_each_step(serve):
    server = await serve()
    steps = [
        {"tool": "get_order", "arguments": {"id": "A1"}},
        {"tool": "get_order", "after": ["step1"], "arguments": {"id": "B2"}},
    ]
    _, outcome = await server.api("admin", "POST", "/v1/run", {"steps": steps})
    async with browser_page(server.url) as page:
        await log_in(page, "auditor-key")
        await visit(page, f"calls/{outcome['trace_id']}")
        tree = page.locator("ol.waterfall").first
        await expect(tree.locator(".row")).to_have_text(
            [re.compile(name) for name in ("^run_plan", *["^↳get_order"] * 2)]
        )
        await tree.get_by_role("link").last.click()
        await expect(page.locator("h1")).to_contain_text("get_order")
        await expect(page.locator("main")).to_contain_text('"B2"')
        await expect(tree.get_by_role("link")).to_have_text(["run_plan", "get_order"])
