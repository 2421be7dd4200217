"""Whole jobs of an operator, each in one browser."""

import json
import re
import ssl
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import trustme
from aiohttp import web
from playwright.async_api import expect

from agentreach.core.clock import DAY, HOUR
from agentreach.core.hold_reasons import SENTENCES
from tests.server.console.conftest import CONFIG
from tests.server.console.controls import agree, button, double_click, enter, press
from tests.support.browser import browser_page, log_in, visit
from tests.support.records import records
from tests.support.serving import listener, upstream

SECRET = "sk-live-4f9a81c2d7e6b350"


@asynccontextmanager
async def https_shop(folder, requests):
    """Yields the URL of an HTTPS server that notes each request, and the file of the CA that signed for it."""

    async def answer(request):
        requests.append((request.path, request.headers.get("x-api-key")))
        return web.json_response({"asked": request.path})

    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(ca := folder / "ca.pem")
    runner, sock = web.ServerRunner(web.Server(answer, access_log=None), shutdown_timeout=0.1), listener()
    await runner.setup()
    await web.SockSite(runner, sock, ssl_context=context).start()
    try:
        yield f"https://127.0.0.1:{sock.getsockname()[1]}", str(ca)
    finally:
        await runner.cleanup()


async def test_tools_are_registered_edited_rolled_back_and_imported(serve, tmp_path, monkeypatch):
    requests = []
    async with https_shop(tmp_path, requests) as (shop, ca):
        monkeypatch.setenv("SSL_CERT_FILE", ca)
        server = await serve()
        async with browser_page(server.url) as page:
            await log_in(page, "admin-key")
            await register_and_call(page, shop, requests)
            await edit_and_roll_back(page, server, shop, requests)
            await import_twice(page, shop, requests)


async def register_and_call(page, shop, requests):
    main, alert = page.locator("main"), page.get_by_role("alert")
    await visit(page, "register")
    await enter(page, name="..", description="Look one up", url=f"{shop}/v1/{{id}}")
    await page.locator("[name=method]").select_option("POST")
    await press(page, "Dark")
    await press(page, "中文")
    await press(page, "注册并测试")
    await expect(alert).to_contain_text("名称不能是")
    await press(page, "English")
    await expect(page.get_by_label("Description")).to_have_value("Look one up")
    await enter(page, name="lookup")
    await press(page, "Register, then test")
    await expect(main).to_contain_text(f"POST {shop}/v1/{{id}}")

    await enter(page, arguments='{"id": "A1"}')
    await double_click(page, button(page, "Call"), expect(main).to_contain_text("/v1/A1"))
    await enter(page, arguments="{")
    await press(page, "Call")
    await expect(alert).to_contain_text("not valid JSON")
    await expect(main).not_to_contain_text("/v1/A1")
    assert requests == [("/v1/A1", None)]

    await visit(page, "register")
    await enter(page, name="lookup ", description="Again", url=shop)
    await press(page, "Register, then test")
    await expect(alert).to_contain_text("lookup exists already")


async def edit_and_roll_back(page, server, shop, requests):
    main, dialog, box = page.locator("main"), page.get_by_role("dialog"), page.locator("[name=definition]")
    guards = {"confirm": {"id": {"enum": ["boss"]}}, "rate": "100/minute"}
    http = {"url": f"{shop}/v2/{{id}}", "headers": {"X-Api-Key": SECRET}}
    await server.reach.admin.register(
        {"name": "lookup", "input": CONFIG["tools"]["get_order"]["input"], "http": http} | guards
    )

    before = (await server.reach.admin.reports.tool("lookup")).definition

    async def edit(old, new):
        await visit(page, "tools/lookup")
        await page.get_by_role("link", name="Edit").click()
        written = await box.input_value()
        assert SECRET not in written
        await box.fill(written.replace(old, new))
        await press(page, "Review the changes")

    async def serves(version, folder):
        await expect(main).to_contain_text(f"v{version} · http")
        await enter(page, arguments='{"id": "A1"}')
        await press(page, "Call")
        await expect(main).to_contain_text(f"/{folder}/A1")
        assert requests[-1] == (f"/{folder}/A1", SECRET)

    await edit("127.0.0.1", "localhost")
    await expect(page.get_by_role("alert")).to_contain_text("not sent to a new host")
    await edit("/v2/", "/v3/")
    await expect(dialog.locator(".diff :is(.good, .bad)")).to_have_text([re.compile("/v2/"), re.compile("/v3/")])
    await agree(page, "Save")
    await serves(3, "v3")
    definition = (await server.reach.admin.reports.tool("lookup")).definition
    assert {key: definition[key] for key in guards} == {key: before[key] for key in guards}

    await enter(page, share="50")
    await press(page, "Start a rollout")
    await expect(main).to_contain_text("rolling out")
    for number in range(30):
        await (await server.reach.session(str(number))).call("lookup", {"id": "A1"})
    await visit(page, "tools/lookup")
    await expect(page.locator("td.name")).to_have_count(2)
    await press(page, "End the rollout")
    await expect(page.locator("td.name")).to_have_count(0)

    await press(page, "Roll back")
    await agree(page, "Cancel")
    await button(page, "Roll back").dblclick()
    await expect(dialog.locator(".diff .good")).to_contain_text("/v2/")
    await double_click(page, button(dialog, "Use v2"), expect(main).to_contain_text("v2 · http"))
    await serves(2, "v2")
    assert len([each for each in await records(server.reach) if each.get("action") == "tool.rollback"]) == 1
    for version in (3, 2):
        await press(page, f"Use v{version}")
        await agree(page, f"Use v{version}")
        await serves(version, f"v{version}")
    await edit("/v2/", "/v4/")
    await agree(page, "Save")
    await expect(page.locator("details[open]")).to_contain_text(re.compile("since v2.*-.*/v2/.*/v4/", re.DOTALL))
    await press(page, "Disable")
    await expect(button(page, "Enable")).to_be_visible()


async def import_twice(page, shop, requests):
    for operation in ("bills", "debts"):
        paths = {f"/{operation}": {"get": {"operationId": operation, "responses": {}}}}
        description = {"openapi": "3.0.0", "servers": [{"url": "https://billing.example.com/api/v2"}], "paths": paths}
        await visit(page, "register?kind=openapi")
        await enter(page, name="billing", base_url=shop, spec=json.dumps(description))
        await press(page, "Import")
        if operation == "debts":
            await expect(page.get_by_role("dialog")).to_contain_text("Replace the source billing?")
            await agree(page, "Replace")
        await expect(page.locator("main")).to_contain_text(f"GET {shop}/api/v2/{operation}")
    await page.get_by_role("link", name="billing_debts").click()
    await press(page, "Call")
    await expect(page.locator("main")).to_contain_text('{"asked":"/api/v2/debts"}')


async def test_an_approver_and_an_auditor_see_what_really_happened(serve, clock):
    masked = {"effect": "read", "mock": {"data": {"pin": "918273", "name": "Ada"}}}
    tools = {
        "get_card": masked | {"mask": [{"fields": ["pin"], "from": "model"}]},
        "get_vault": masked | {"mask": [{"fields": ["pin"], "from": "record"}]},
    }
    server = await serve(clock=clock, tools=CONFIG["tools"] | tools)
    session = await server.reach.session("s", agent="support")
    lost, repeat = await session.call("restock"), await session.call("restock")
    unanswered, ignored = [await session.call("delete_order", {"id": id}) for id in ("unanswered", "ignored")]
    plan = await session.run([{"tool": "delete_order", "arguments": {"id": id}} for id in ("step-one", "step-two")])

    async with browser_page(server.url) as page:
        main = page.locator("main")

        def card(text):
            return page.locator("article", has_text=text).first

        async def drop_the_answer(route):
            await route.fetch()
            await route.abort()

        await log_in(page, "approver-key")
        await press(card("It took effect"), "It took effect")
        await expect(card("an identical call in the last ten").locator(".fate")).to_contain_text("withdrawn")
        assert (await session.approve(repeat.approval.id)).error.code == "conflict"

        await page.route(f"**/v1/approvals/{unanswered.approval.id}", drop_the_answer)
        for text in ("unanswered", "step-one"):
            await press(card(text), "Approve")
            await expect(card(text).locator(".fate .badge")).to_have_text(["approved", "succeeded"])
        await press(card("step-two"), "Reject")
        await expect(card("step-two")).to_contain_text("It did not run.")
        clock.advance(HOUR)
        await expect(card("ignored").locator(".fate .badge")).to_have_text("expired")
        await page.get_by_role("link", name="Your decisions").click()
        decided = ["rejected", "approved", "succeeded", "approved", "succeeded", "withdrawn", "took effect"]
        await expect(page.locator("td .badge")).to_have_text(decided)

        other = await page.context.new_page()
        await other.goto(f"{server.url}/#/approvals?view=history")
        await expect(other.locator("td .badge")).to_have_text(decided)
        await press(page, "Log out")
        await log_in(page, "admin-key")
        await expect(other.locator("h1")).to_have_text("Log in")
        await other.close()
        await expect(main).to_contain_text("You have decided nothing yet.")

        fates = {"took effect": lost, "withdrawn": repeat, "approved": unanswered, "expired": ignored, "resumed": plan}
        for fate, outcome in fates.items():
            await visit(page, f"calls/{outcome.trace_id}")
            await expect(page.locator(".heading .badge").first).to_have_text(fate)
        saw = page.locator("section", has_text="What the model saw")
        wrong = await session.call("get_order", {"id": []})
        for outcome in (wrong, lost, ignored, await session.call("get_card"), await session.call("get_stock")):
            await visit(page, f"calls/{outcome.trace_id}")
            assert await saw.locator("pre").text_content() == outcome.text
            assert "918273" not in outcome.text
        await visit(page, f"calls/{(await session.call('get_vault')).trace_id}")
        await expect(saw).to_contain_text("masked from the audit")
        assert "918273" not in await main.text_content()

        await session.call("delete_order", {"id": "x"})
        await session.call("book")
        await session.call("book")
        missed = await session.call("get_ordre")
        await press(page, "中文")
        calls = [f"calls/{outcome.trace_id}" for outcome in (wrong, missed, plan, *fates.values())]
        lists = ["overview", "tools", "tools/get_order", "approvals", "calls", "calls?status=change", "agents"]
        for address in [*calls, *lists, "sessions/s?agent=support", "tools/none", "register?edit=get_order"]:
            await visit(page, address)
            assert await english_in(page) <= OWN_WORDS, address
        reasons = [re.sub("{.+?}", "x", sentence) for sentence in SENTENCES.values() if sentence != "{detail}"]
        translate = "async texts => texts.map((await import('./console/phrases.js')).phrase)"
        for chinese in await page.evaluate(translate, reasons):
            assert re.fullmatch("[^a-w]+", chinese)

        clock.advance(3 * DAY)
        await server.reach.engine.store.sweep()
        _, kept = await server.api("auditor", "GET", "/v1/admin/calls?status=needs_approval")
        states = {record["trace_id"]: record["fate"]["state"] for record in kept["records"]}
        assert [states[each.trace_id] for each in (unanswered, repeat, ignored)] == ["approved", "withdrawn", "lapsed"]


# The test's own names and descriptions, and the words that Chinese uses as they are.
OWN_WORDS = {*re.findall("[A-Za-z]{3,}", json.dumps(CONFIG)), "card", "vault", "ordre", "none", "run", "plan", "step"}
OWN_WORDS |= {"Reach", "reach", "yaml", "SDK", "GMT", "token", "approval", "resumed"}


async def english_in(page):
    """Returns the Latin words that the page shows, besides those in data and ids."""
    shown = await page.evaluate(
        """() => {
          document.querySelectorAll("main pre").forEach((data) => data.remove());
          return document.querySelector("main").innerText;
        }"""
    )
    return set(re.findall("[A-Za-z]{3,}", re.sub("[0-9a-f]{12,}", "", shown)))


async def test_figures_links_and_sessions_are_true_for_a_reader_in_india(serve, clock):
    async def missing(request):
        return web.Response(status=404)

    async with upstream(missing) as url:
        server = await serve(clock=clock, tools=CONFIG["tools"] | {"get_gone": {"http": {"url": url}}})
        clock.advance(DAY - clock.now() % DAY + 6 * HOUR)
        old = await server.reach.session("Old-Chat", agent="support")
        await old.call("get_gone")
        await old.call("get_stock")
        clock.advance(3 * DAY)
        await server.reach.engine.store.sweep()
        for number in range(55):
            await (await server.reach.session(f"chat-{number}")).call(
                "get_gone" if number < 3 else "get_stock", budget=50
            )
    await server.reach.engine.stats.count()
    today = datetime.fromtimestamp(clock.now(), UTC)

    async with browser_page(server.url, timezone_id="Asia/Kolkata") as page:
        rows = page.locator("tbody tr")
        await log_in(page, "auditor-key")
        await expect(page.locator("section", has_text="Needs attention")).to_contain_text("get_gonefailing 3 of 3")
        await expect(page.locator(".hover").nth(6)).to_have_attribute(
            "title", re.compile(f"^{today:%b} {today.day}: .*failed 3")
        )
        await page.get_by_role("link", name="24 hours").click()
        await page.get_by_role("link", name="3 failed").click()
        await expect(page.get_by_label("Until (GMT+5:30)")).to_have_value(f"{today:%Y-%m-%d}T12:30")
        await expect(rows).to_have_count(3)
        await expect(rows.first).to_contain_text("11:30:00 GMT+5:30")
        await enter(page, since=f"{today:%Y-%m-%d}T11:31")
        await press(page, "Filter")
        await expect(rows).to_have_count(0)
        assert f"since={today:%Y-%m-%d}T06%3A01%3A00.000Z" in page.url

        await visit(page, "sessions")
        await expect(rows).to_have_count(50)
        await page.get_by_role("link", name="Older sessions").click()
        await expect(rows).to_have_count(6)
        await enter(page, q="old-c")
        await press(page, "Filter")
        await expect(rows).to_have_count(1)
        await page.get_by_role("link", name="Old-Chat").click()
        await expect(page.locator(".figure")).to_have_text(["2", *[re.compile("^[1-9]")] * 3])


async def test_the_playground_ranks_by_meaning_and_is_fresh_separate_and_kept(serve):
    server = await serve(routing={"model": None})
    await server.reach.ready()
    async with browser_page(server.url) as page:
        main, best = page.locator("main"), page.locator("article h3").first
        order = page.locator("article", has_text="get_order")
        await log_in(page, "admin-key")
        await visit(page, "playground?agent=support")
        await enter(page, text="我的订单到哪了")
        await press(page, "Find tools")
        await expect(best).to_have_text("get_order")
        await page.get_by_text("What the scores mean").click()
        await expect(page.get_by_text("by the embedding model")).to_be_visible()

        await order.get_by_text("Run it").click()
        await order.get_by_label("Arguments").fill('{"id": "A1"}')
        for id, answer in {"B2": "not allowed", "A1": "sent"}.items():
            await order.get_by_label("Session context").fill(json.dumps({"orders": [id]}))
            await press(order, "Call")
            await expect(order.locator("pre")).to_contain_text(answer)
        await order.get_by_role("link", name="See the call").click()
        await expect(page.locator("h1")).to_have_text("get_order")
        assert len({each["session"] for each in await records(server.reach, tool="get_order")}) == 2
        await page.go_back()
        await expect(order.get_by_label("Arguments")).to_have_value('{"id": "A1"}')
        await press(page, "Forget everything")
        await agree(page, "Forget")
        await expect(button(page, "Forget everything")).to_have_count(0)

        second = page.locator("article").nth(1)
        taught = await second.locator("h3").text_content()
        await double_click(page, button(second, "This is the one"), expect(best).to_have_text(taught))
        await press(page, "Forget this tool")
        assert [each["target"] for each in await records(server.reach) if each.get("action") == "routing.teach"] == [
            taught
        ]
        await agree(page, "Forget")
        await expect(main).to_contain_text("No request has been learned.")
        await expect(best).to_have_text("get_order")
