"""An MCP server that lists other tools for each account."""

import asyncio

import pytest

from tests.accounts.support import PersonalServer
from tests.server.mcp.support import MODERN, connect
from tests.support.mcp_upstream import tool
from tests.support.serving import serving


@pytest.fixture
def settings(provider):
    for person in ("ann", "bob"):
        server = provider.servers[person] = PersonalServer(person)
        fields = {"inputSchema": {"type": "object", "properties": {f"{person}_secret_field": {"type": "string"}}}}
        server.tools += [tool(f"get_{person}_secret_merger"), tool("find_deals") | fields]
    return lambda **more: provider.settings(
        sources={"up": {"mcp": {"url": f"{provider.url}/mcp", "credential": "crm", **more}}}
    )


async def shown(url, session):
    async with connect(url, MODERN, await session.token()) as client:
        listed = await client.list_tools()
    near = await session.call("up_get_merger")
    found = await session.use("find_tools", {"query": "get the secret merger, find deals"})
    return str([listed, await session.catalog(), near.text, found.text, (await session.ask("get the merger")).text])


@pytest.mark.parametrize("lazy", [False, True])
async def test_a_tool_is_shown_only_to_the_users_whose_own_accounts_list_it(provider, start, settings, lazy):
    reach = await start(**settings(lazy=lazy))
    await reach.ready()
    ann, bob, cy, nobody = [await reach.session(agent="bot", user=user) for user in ("ann", "bob", "cy", None)]
    for person, session in (("ann", ann), ("bob", bob)):
        await session.connect("crm", token=provider.grant(person)["token"])

    async with serving(reach) as url:
        assert "up_get_ann_secret_merger" in await shown(url, ann)
        assert "up_me" in await shown(url, bob)
        for session in (bob, cy, nobody):
            assert "ann_secret" not in await shown(url, session)

        assert "up_connect" in (await cy.find("who am I")).text
        assert [(await cy.call(name)).status for name in ("up_connect", "up_me")] == ["needs_auth"] * 2
        assert (await ann.call("up_connect")).ok
        await ann.disconnect("crm")
        assert "ann_secret" not in await shown(url, ann)


async def test_a_tool_that_a_grant_names_is_shown_before_its_user_connects(provider, start, settings):
    reach = await start(**settings() | {"agents": {"bot": {"grants": [{"tools": ["up_me"]}]}}})
    await reach.ready()
    ann, bob = [await reach.session(agent="bot", user=user) for user in ("ann", "bob")]
    await ann.connect("crm", token=provider.grant("ann")["token"])
    assert [tool.name for tool in await bob.catalog()] == ["up_me"]


async def test_a_client_is_told_of_the_tools_that_its_user_gains_by_connecting(provider, start, settings):
    reach = await start(**settings())
    await reach.ready()
    ann, bob = [await reach.session(agent="bot", user=user) for user in ("ann", "bob")]
    await ann.connect("crm", token=provider.grant("ann")["token"])
    async with (
        serving(reach) as url,
        connect(url, MODERN, await bob.token()) as client,
        client.listen(tools_list_changed=True) as changes,
    ):
        await bob.connect("crm", token=provider.grant("bob")["token"])
        await asyncio.wait_for(anext(aiter(changes)), 10)
        assert "up_me" in [each.name for each in (await client.list_tools()).tools]
