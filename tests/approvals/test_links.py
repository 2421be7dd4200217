import re
from contextlib import AsyncExitStack
from types import SimpleNamespace

import aiohttp
import pytest
from playwright.async_api import expect

from agentreach import ConfigError, Reach
from tests.support.browser import browser_page, log_in
from tests.support.recorder import recording
from tests.support.serving import serving

PUBLIC = "https://reach.example.com"
DAY = 86400
HELD = {
    "input": {"type": "object", "properties": {"to": {"type": "string"}}},
    "confirm": True,
    "mock": {"data": "paid"},
}
GRANTS = [{"tools": ["*"]}, {"tools": ["refund"], "bind": {"to": {"context": "account"}}}]


@pytest.fixture
def approvals():
    return {"lifetime": 3 * DAY, "link_without_sign_in": True}


@pytest.fixture
async def site(start, clock, approvals):
    async with AsyncExitStack() as stack:
        receiver, chat = await stack.enter_async_context(recording()), await stack.enter_async_context(recording())
        sections = {
            "clock": clock,
            "server": {"public_url": PUBLIC},
            "approvals": approvals,
            "webhook": {"url": receiver.url, "secret": "webhook-secret"},
            "tools": {"refund": HELD, "wire": HELD | {"approver": "finance"}, "chat": {"http": {"url": chat.url}}},
            "agents": {"support": {"host_key": "host-key", "grants": GRANTS}},
            "operators": {"lead": {"key": "lead-key", "roles": ["approver"]}},
        }
        reach = await start(**sections)
        url = await stack.enter_async_context(serving(reach))
        client = await stack.enter_async_context(aiohttp.ClientSession(url))
        session = await reach.session(agent="support", user="ann", context={"account": "<b>A1</b>"})

        async def events(type):
            await reach.engine.observability.flush()
            return [seen.json["data"] for seen in receiver.seen if seen.json["type"] == type]

        async def hold(tool="refund"):
            await session.call(tool)
            return (await events("approval.pending"))[-1]

        yield SimpleNamespace(**locals())


async def test_a_person_decides_once_on_the_page_of_either_link(site):
    event = await site.hold()
    async with browser_page(site.url) as page:
        await page.goto(event["url"].replace(PUBLIC, site.url))
        await log_in(page, "lead-key")
        assert "<b>A1</b>" in await page.locator("article").inner_text()
        assert (await site.session.task(event["id"])).status == "needs_approval"
        await page.get_by_role("button", name="Reject").click()
        await expect(page.locator("article")).to_contain_text(re.compile("rejected.*It did not run", re.DOTALL))
        await page.get_by_role("button", name="Log out").click()
        await page.locator("[name=key]").wait_for()

        event = await site.hold()
        await page.goto(event["decide_url"].replace(PUBLIC, site.url))
        await page.get_by_role("button", name="Approve").click()
        await page.get_by_text("Approved.").wait_for()
        await page.reload()
        await page.get_by_text("has been decided").wait_for()
    assert (await site.session.task(event["id"])).data == "paid"
    assert [each["by"] for each in await site.events("approval.decided")] == ["lead", "holder of the link"]


async def test_a_token_serves_one_call_and_none_that_needs_a_role(site):
    refund, wire = await site.hold(), await site.hold("wire")
    assert "decide_url" not in wire
    token = refund["decide_url"].rpartition("/")[2]
    for wrong in (token.replace(refund["id"], wire["id"]), token[:-1], refund["id"], "é"):
        assert (await site.client.post("/approval-link/decide", json={"token": wrong, "approve": True})).status == 404


@pytest.mark.parametrize("approvals", [{}])
async def test_by_default_a_link_needs_sign_in(site):
    event = await site.hold()
    assert (event["url"], "decide_url" in event) == (f"{PUBLIC}/#/approvals/{event['id']}", False)


async def test_a_tool_cannot_read_a_token_back_on_any_replica(site, start):
    link = (await site.hold())["decide_url"]
    site.chat.answer = lambda _: {"message": f"Please decide: {link}"}
    for reach in (site.reach, await start(**site.sections)):
        text = (await (await reach.session(agent="support")).call("chat")).text
        assert "Please decide" in text
        assert not any(part in text for part in link.split(".")[-2:])


@pytest.mark.parametrize("backing", ["sqlite", "postgres"])
async def test_a_hold_and_its_context_last_for_the_lifetime_and_then_expiry_is_an_event(site, clock):
    refund, wire = await site.hold(), await site.hold("wire")
    clock.advance(3 * DAY - 1)
    await site.reach.engine.store.sweep()
    body, headers = {"approve": True, "by": "dana"}, {"Authorization": "Bearer host-key"}
    answer = await (await site.client.post(f"/v1/approvals/{refund['id']}", json=body, headers=headers)).json()
    assert answer["data"] == "paid"
    [decided] = await site.events("approval.decided")
    assert (decided["by"], decided["on_behalf_of"]) == ("host of support", "dana")
    assert await site.events("approval.expired") == []
    for _ in range(2):
        clock.advance(1)
        assert [(each["id"], each["user"]) for each in await site.events("approval.expired")] == [(wire["id"], "ann")]


def test_links_without_sign_in_need_a_public_url():
    with pytest.raises(ConfigError, match="public_url"):
        Reach(approvals={"link_without_sign_in": True})
