"""What a coding agent's MCP client gets from Reach, compared with what it would get from the servers themselves."""

import asyncio
import json

from agentreach import tool
from tests.server.mcp.support import LEGACY, connect
from tests.support.serving import until

TOOLS = {
    "get_order": {"effect": "read", "confirm": "client", "mock": {"data": "one"}},
    "add_note": {"effect": "write", "mock": {"data": "noted"}},
    "delete_order": {"confirm": "client", "mock": {"data": "gone"}},
    "drop_table": {"confirm": "client", "approver": "dba", "mock": {"data": "gone"}},
}


def agents(expose, **more):
    return {"bot": {"key": "bot-key", "grants": [{"tools": ["*"]}], "expose": expose, **more}}


def status(result):
    return result.meta["agentreach/status"]


async def test_all_lists_any_number_of_tools_each_with_an_intent(serve):
    many = {f"tool_{n}": {"description": "Gives figures. " * 40, "mock": {"data": n}} for n in range(60)}
    _, url = await serve(tools=many, agents=agents("all"))
    async with connect(url, LEGACY) as client:
        *listed, last = (await client.list_tools()).tools
    assert ({one.name for one in listed}, last.name) == (set(many), "read_result")
    assert all(one.input_schema["properties"] == {"_intent": {"type": "string"}} for one in listed)


async def test_search_has_true_hints_and_cards_that_are_enough_to_call(serve):
    edit = {"type": "object", "properties": {"old": {"type": "string"}}, "required": ["old"]}
    shapes = {"edits": {"type": "array", "items": edit}, "mode": {"enum": ["a", "b"]}}
    schema = {"type": "object", "properties": shapes, "required": ["edits"]}
    tools = TOOLS | {"edit_file": {"description": "Edits a file", "input": schema, "mock": {"data": "done"}}}
    _, url = await serve(tools=tools, agents=agents("search"))
    async with connect(url, LEGACY) as client:
        hints = {one.name: one.annotations for one in (await client.list_tools()).tools}
        found = await client.call_tool("find_tools", {"query": "edit a file"})
        ran = await client.call_tool("call_write_tool", {"tool": "add_note"})
        refused = await client.call_tool("call_write_tool", {"tool": "delete_order"})
    assert "add_note" not in hints
    assert {name for name, said in hints.items() if said.destructive_hint} == {"call_tool", "run_plan", "run_code"}
    assert (hints["call_read_tool"].read_only_hint, hints["call_write_tool"].read_only_hint) == (True, False)
    assert 'edit_file(edits: [{old: string}], mode?: "a"|"b") [write]: Edits a file' in found.content[0].text
    assert (status(ran), refused.meta["agentreach/error"]["code"]) == ("ok", "forbidden")


async def test_the_clients_prompt_decides_only_for_a_call_by_name(serve, revision):
    reach, url = await serve(tools=TOOLS, agents=agents("all"))
    async with connect(url, revision) as client:
        assert status(await client.call_tool("delete_order", {"_intent": "delete it"})) == "ok"
        assert status(await client.call_tool("call_tool", {"tool": "get_order"})) == "ok"
        assert status(await client.call_tool("drop_table")) == "needs_approval"
        assert status(await client.call_tool("call_tool", {"tool": "delete_order"})) == "needs_approval"
        assert status(await client.call_tool("run_plan", {"steps": [{"tool": "delete_order"}]})) == "needs_approval"
    assert (await (await reach.session(agent="bot")).call("delete_order")).status == "needs_approval"


async def test_an_explicit_confirm_wins_over_the_intent(start):
    reach = await start(tools={"edit": {"confirm": False, "mock": {"data": 1}}, "note": {"mock": {"data": 1}}})
    session = await reach.session()
    assert (await session.call("edit", intent="delete the stale number")).ok
    assert (await session.call("note", intent="delete the stale number")).status == "needs_approval"


async def test_a_schema_that_clients_refuse_is_listed_in_the_portable_form(serve):
    given = []
    shapes = {"page[size]": {"type": "integer"}, "ids": {"type": "array"}}

    @tool(effect="read", input={"type": "object", "oneOf": [{"properties": shapes}]})
    async def search(**arguments):
        given.append(arguments)

    _, url = await serve(search)
    async with connect(url, LEGACY) as client:
        [schema] = [one.input_schema for one in (await client.list_tools()).tools if one.name == "search"]
        [alias] = schema["properties"].keys() - {"ids"}
        await client.call_tool("search", {alias: 5})
    assert ("oneOf" in schema, schema["properties"]["ids"]["items"], alias.isidentifier()) == (False, {}, True)
    assert given == [{"page[size]": 5}]


async def test_a_file_past_the_whole_budget_is_quoted_verbatim_in_a_tenth_of_it(start):
    def text(count):
        return json.dumps({f"package-{n}": {"version": f"1.{n}.0"} for n in range(count)}, indent=4)

    @tool(effect="read")
    async def read_file(path: str, count: int):
        return text(count)

    reach = await start(results={"whole": 25_000})
    await reach.register(read_file)
    session = await reach.session()
    small, large = [
        await session.call("read_file", {"path": "lock.json", "count": count}, intent="version of package-777")
        for count in (900, 5000)
    ]
    assert small.text == text(900)
    quoted = [line.partition(": ")[2].partition("  [×")[0] for line in large.text.splitlines() if line[0].isdigit()]
    assert '        "version": "1.777.0"' in quoted
    assert set(quoted) <= set(text(5000).splitlines())
    assert len(large.text) < len(small.text) / 5


async def test_with_repeats_run_a_cancellation_is_passed_on_and_the_repeat_runs(serve, revision):
    events = []

    @tool(repeats="run")
    async def build():
        events.append("started")
        try:
            await (asyncio.Future() if len(events) == 1 else asyncio.sleep(0))
        except asyncio.CancelledError:
            events.append("cancelled")
            raise
        return "built"

    _, url = await serve(build)
    async with connect(url, revision) as client:
        first = asyncio.create_task(client.call_tool("build"))
        await until(lambda: events)
        first.cancel()
        await until(lambda: "cancelled" in events)
        assert (await client.call_tool("build")).content[0].text == "built"
    assert events == ["started", "cancelled", "started"]


async def test_a_required_argument_that_is_left_out_gets_its_default(start):
    depth = {"type": "object", "properties": {"n": {"type": "integer", "default": 3}}, "required": ["n"]}
    shapes = {"kind": {"type": "string", "default": "png"}, "depth": depth}

    @tool(effect="read", input={"type": "object", "properties": shapes, "required": ["kind", "depth"]})
    async def shot(**arguments):
        return arguments

    reach = await start()
    await reach.register(shot)
    session = await reach.session()
    assert (await session.call("shot", {"depth": {}})).data == {"kind": "png", "depth": {"n": 3}}
    assert (await session.call("shot")).error.code == "invalid_params"
