import json

import bpe_openai
import msgspec
import pytest

GATEWAY = {"find_tools", "describe_tool", "call_tool", "call_read_tool", "read_result", "run_plan", "get_task"}


def catalogue(count, **settings):
    return [
        {
            "name": f"tool_{n}",
            "description": f"Gives the figures of ledger number {n}, for one account and one month",
            "input": {"type": "object", "properties": {"account": {"type": "string"}}},
            "category": f"department {n % 400}",
            "effect": "read",
            "mock": {"data": n},
            **settings,
        }
        for n in range(count)
    ]


def tokens(tools):
    shown = [{"name": tool.name, "description": tool.description, "parameters": tool.input} for tool in tools]
    shown = [{"type": "function", "function": tool} for tool in shown]
    return len(bpe_openai.get_encoding("o200k_base").encode(json.dumps(shown, separators=(",", ":"))))


def names(tools):
    return [tool.name for tool in tools]


async def test_a_few_tools_are_shown_directly_under_names_that_vendors_accept(start):
    reach = await start()
    await reach.register(*catalogue(2), {"name": "crm.v2:查询", "mock": {"data": "found"}})
    session = await reach.session()
    odd, *rest = names(await session.tools())
    assert rest == ["tool_0", "tool_1", "read_result"]
    assert odd.isascii()
    assert (await session.use(odd, {})).data == "found"


async def test_ten_thousand_tools_cost_the_model_under_800_tokens_or_900_with_scripts(start):
    reach = await start()
    await reach.register(*catalogue(10_000))
    tools = await (await reach.session()).tools()
    assert set(names(tools)) >= GATEWAY
    assert "department 0" in tools[0].description
    assert tokens([tool for tool in tools if tool.name != "run_code"]) < 800
    assert tokens(tools) < 900
    offered = await (await reach.session()).tools("openai")
    definitions = [each for each in offered if each["function"]["name"] != "run_code"]
    for_openai = json.dumps(definitions, separators=(",", ":"))
    assert len(bpe_openai.get_encoding("o200k_base").encode(for_openai)) < 800


async def test_an_agent_sees_neither_tools_nor_categories_nor_arguments_that_are_not_its_own(start):
    grants = [{"tools": ["tool_*"], "bind": {"account": {"context": "account"}}}]
    reach = await start(agents={"clerk": {"grants": grants, "pin": ["tool_7", "payroll"]}})
    await reach.register(*catalogue(200, category="ledgers"), {"name": "payroll", "category": "pay", "mock": {}})
    tools = await (await reach.session(agent="clerk")).tools()
    assert (tools[-1].name, tools[-1].input["properties"]) == ("tool_7", {})
    assert "Categories: ledgers." in tools[0].description
    assert "payroll" not in names(tools)


async def test_expose_ask_shows_ask_and_read_result_alone(start):
    reach = await start(agents={"kiosk": {"grants": [{"tools": "*"}], "expose": "ask"}})
    await reach.register(*catalogue(3))
    assert names(await (await reach.session(agent="kiosk")).tools()) == ["ask", "read_result"]


async def test_spare_room_goes_to_the_highest_priority_within_the_budget(start):
    reach = await start()
    await reach.register(*(tool | {"priority": n} for n, tool in enumerate(catalogue(300))))
    tools = await (await reach.session()).tools()
    assert [name for name in names(tools) if name.startswith("tool_")][:2] == ["tool_299", "tool_298"]
    assert 3000 < tokens(tools) <= 4000


async def test_use_changes_the_next_sessions_tools_and_not_this_ones_on_any_replica(start):
    reach, replica = await start(), await start()
    for each in (reach, replica):
        await each.register(*catalogue(200))
    session = await reach.session("one")
    before = await session.tools()
    for _ in range(3):
        await session.call("tool_42")
    await reach.register({"name": "late", "category": "aaa", "priority": 9, "mock": {}})
    assert await session.tools() == before == await (await replica.session("one")).tools()
    assert names(await (await reach.session("two")).tools())[-2:] == ["tool_42", "late"]


async def test_a_withdrawn_tool_leaves_a_sessions_list(start):
    reach = await start()
    await reach.register(*catalogue(200), {"name": "old", "priority": 1, "mock": {}})
    session = await reach.session()
    assert "old" in names(await session.tools())
    await reach.register({"name": "old", "enabled": False, "mock": {}})
    assert "old" not in names(await session.tools())


@pytest.mark.parametrize("count", [3, 200])
async def test_the_reserved_arguments_are_mentioned_once(start, count):
    reach = await start()
    await reach.register(*catalogue(count, priority=1))
    assert msgspec.json.encode(await (await reach.session()).tools()).count(b"_intent") == 1
