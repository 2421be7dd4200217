import asyncio

import pytest

from agentreach import Reach
from agentreach.core.errors import ConfigError
from tests.support.mcp_upstream import READ, Upstream, command, tool
from tests.support.serving import until

SEVEN = [tool(f"t{number}") for number in range(7)]


@pytest.fixture
def listing(connect, serve):
    async def listing(*arguments, **options):
        return await connect({"url": await serve(Upstream(*arguments, **options).over_http)})

    return listing


@pytest.mark.parametrize("last", [{}, {"nextCursor": ""}])
async def test_every_page_is_listed(listing, last):
    reach = await listing(SEVEN, page=3, last=last)
    assert (len(await reach.tools()), reach.engine.registry.problems) == (7, [])


async def test_a_repeating_cursor_stops_and_is_reported(listing):
    reach = await listing(SEVEN, page=3, stuck=True)
    [problem] = reach.engine.registry.problems
    assert "repeats a cursor" in problem
    assert len(await reach.tools()) == 3


async def test_a_malformed_tool_spoils_no_other(listing):
    reach = await listing([tool("good"), {"name": "bare"}, {"name": "bad", "inputSchema": "?"}, {}])
    assert [spec.name for spec in await reach.tools()] == ["up_good", "up_bare"]
    assert len(reach.engine.registry.problems) == 2


async def test_a_schema_that_is_too_deep_spoils_no_other(listing):
    deep = {}
    for _ in range(300):
        deep = {"items": deep}
    reach = await listing(
        [tool("good"), {"name": "deep", "inputSchema": {"type": "object", "properties": {"a": deep}}}]
    )
    assert [spec.name for spec in await reach.tools()] == ["up_good"]
    assert len(reach.engine.registry.problems) == 1


async def test_hints_give_the_effect(listing):
    reach = await listing([tool("a", annotations=READ), tool("b", annotations={"destructiveHint": True}), tool("c")])
    assert [spec.effect for spec in await reach.tools()] == ["read", "destructive", "write"]


async def test_awkward_names_get_portable_ones_that_map_back(connect, serve):
    server = Upstream([tool(name) for name in ("crm.v2:查询", "x" * 79 + "a", "x" * 79 + "b")])
    reach = await connect({"url": await serve(server.over_http)})
    session = await reach.session()
    for offered in reach.engine.registry.tools.values():
        assert offered.wire_name.isascii()
        assert len(offered.wire_name) <= 64
        await session.call(offered.wire_name)
    assert server.calls == [listed["name"] for listed in server.tools]


async def test_same_named_tools_of_two_sources_are_granted_apart(serve, start):
    servers = {"a": Upstream([tool("lookup")]), "b": Upstream([tool("lookup")])}
    sources = {name: {"mcp": {"url": await serve(server.over_http)}} for name, server in servers.items()}
    reach = await start(sources=sources, agents={"clerk": {"grants": [{"tools": ["b_*"]}]}})
    session = await reach.session(agent="clerk")
    assert [(await session.call(name)).ok for name in ("a_lookup", "b_lookup")] == [False, True]
    assert [server.calls for server in servers.values()] == [[], ["lookup"]]


async def test_an_announced_change_is_followed(connect, anywhere):
    reach = await connect(anywhere, follow_changes=True)
    await (await reach.session()).call("up_grow")
    assert await until(lambda: "up_new" in reach.engine.registry.tools)


async def test_an_unannounced_change_is_found_over_the_same_session(connect, serve, clock):
    server = Upstream()
    reach = await connect({"url": await serve(server.over_http)}, clock=clock, follow_changes=True)
    server.tools.append(tool("new"))
    await until(lambda: clock.advance(60) or "up_new" in reach.engine.registry.tools)
    assert len(server.sessions) == 1


async def test_a_hanging_source_holds_up_no_other_and_joins_on_recovery(serve, start):
    recovered, late = asyncio.Event(), Upstream()

    async def hanging(request):
        await recovered.wait()
        return await late.over_http(request)

    sources = {"late": {"url": await serve(hanging)}, "dead": {"command": ["false"]}, "up": {"command": command()}}
    reach = await start(sources={name: {"mcp": mcp} for name, mcp in sources.items()})
    assert (await (await reach.session()).call("up_echo")).ok
    assert "late_echo" not in reach.engine.registry.tools
    recovered.set()
    await until(lambda: "late_echo" in reach.engine.registry.tools)


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({}, "either command or url"),
        ({"command": ["x"], "headers": {"A": "b"}}, "only to a server with a `url`"),
        ({"url": "http://127.0.0.1:9", "credential": "shop"}, "no credential is named"),
        ({"url": "localhost:9"}, "http://"),
        ({"url": "http://127.0.0.1:9", "oauth": {"client_id": "a"}}, "issuer"),
    ],
)
def test_settings_that_cannot_work_are_refused_with_advice(settings, advice):
    with pytest.raises(ConfigError, match=advice):
        Reach(store="memory", sources={"up": {"mcp": settings}})


async def test_a_tool_with_no_hints_is_not_reached_as_a_harmless_one(listing):
    hints = {"both": READ | {"destructiveHint": True}, "adds": {"destructiveHint": False}, "silent": {}}
    reach = await listing([tool(name, annotations=said) for name, said in hints.items()])
    session = await reach.session()
    assert [spec.effect for spec in await reach.tools()] == ["read", "write", "write"]
    assert [each.name for each in await session.tools() if each.hints.get("destructiveHint")] == ["up_silent"]
    ran = [(await session.use("call_write_tool", {"tool": f"up_{name}"})).ok for name in hints]
    assert ran == [True, True, False]
