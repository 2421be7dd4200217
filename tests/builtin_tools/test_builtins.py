import json

import pytest

from agentreach.storage.audit import AuditQuery
from agentreach.testing import huge_tool

ORDER = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}


@pytest.fixture
async def reach(start):
    reach = await start(agents={"support": {"grants": [{"tools": ["query_order"]}]}})
    await reach.register(
        {"name": "query_order", "description": "Status of one order", "input": ORDER, "category": "orders"}
        | {"effect": "read", "mock": {"data": "shipped"}},
        {"name": "delete_order", "description": "Removes an order", "input": ORDER, "category": "orders"}
        | {"mock": {"data": "gone"}},
        huge_tool(rows=500),
    )
    return reach


@pytest.fixture
async def session(reach):
    return await reach.session()


async def last_record(reach):
    return (await reach.audit.query(AuditQuery(limit=1))).records[0]


async def described(session, tool, **more):
    outcome = await session.use("describe_tool", {"tool": tool, **more})
    return json.loads(outcome.text.splitlines()[0])["input"]


async def test_find_tools_answers_with_cards(session):
    outcome = await session.use("find_tools", {"query": "order status"})
    assert outcome.text.splitlines()[1] == "query_order(order_id): Status of one order"
    assert "No tool matches these words" in (await session.use("find_tools", {"query": "zebra"})).text
    assert "`offset` was ignored" in (await session.use("find_tools", {"query": "order", "offset": 5})).text


async def test_a_blank_query_lists_as_no_query_does(session):
    assert (await session.use("find_tools", {"query": " "})).data == {"orders": 2, "other": 1}
    assert len((await session.use("find_tools", {"query": "", "category": "orders"})).candidates) == 2


async def test_categories_can_be_listed_and_paged(session):
    categories = await session.use("find_tools", {})
    assert (categories.data, categories.text) == ({"orders": 2, "other": 1}, "orders: 2 tools\nother: 1 tool")
    first = await session.use("find_tools", {"category": "orders", "limit": 1})
    assert first.text == "delete_order(order_id): Removes an order\n1 more: repeat with offset 1."
    assert (await session.use("find_tools", {"category": "orders", "offset": 1})).text.startswith("query_order")
    assert "Did you mean 'orders'?" in (await session.use("find_tools", {"category": "order"})).text


@pytest.mark.parametrize(
    ("description", "summary"),
    [
        ("Lists **all**\n  the <b>pods</b>", "Lists all the pods"),
        (
            "Gives the weather of a place, e.g. Oslo. " + "More on this. " * 9,
            "Gives the weather of a place, e.g. Oslo.",
        ),
        ("查询商品在各个仓库的库存数量，包括在途的和已经被订单锁定的数量。" + "另有说明" * 30, "锁定的数量。"),
        ("word " * 50, "word…"),
    ],
)
async def test_a_summary_is_one_short_line_that_ends_at_a_boundary(reach, session, description, summary):
    await reach.register({"name": "wordy", "description": description, "category": "wordy", "mock": {}})
    (card,) = (await session.use("find_tools", {"category": "wordy"})).candidates
    assert summary in card.summary
    assert len(card.summary) <= 100


async def test_call_tool_reads_arguments_sent_as_text_and_says_so(session):
    outcome = await session.use("call_tool", {"name": "query_order", "arguments": '{"order_id": "A1"}', "intent": None})
    assert (outcome.data, outcome.tool) == ("shipped", "query_order")
    assert outcome.warnings == ["'arguments' was read as a JSON object."]


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        [],
        {"tool": "query_order", "order_id": "A1"},
        {"tool": "huge", "arguments": "{"},
        {"tool": "huge", "budget": -1},
    ],
)
async def test_a_bad_call_to_a_built_in_tool_is_refused_on_the_record(reach, session, arguments):
    outcome = await session.use("call_tool", arguments)
    assert outcome.error.code == "invalid_params"
    assert outcome.error.message in outcome.text
    assert (await last_record(reach))["trace_id"] == outcome.trace_id


async def test_call_read_tool_runs_only_reads(session):
    arguments = {"order_id": "A1"}
    assert (await session.use("call_read_tool", {"tool": "query_order", "arguments": arguments})).ok
    refused = await session.use("call_read_tool", {"tool": "delete_order", "arguments": arguments})
    assert refused.error.code == "forbidden"


async def test_get_task_follows_a_held_call(session):
    held = await session.use("call_tool", {"tool": "delete_order", "arguments": {"order_id": "A1"}})
    assert (await session.use("get_task", {"id": held.approval.id})).status == "needs_approval"
    await session.approve(held.approval.id)
    assert "gone" in (await session.use("get_task", {"id": held.approval.id})).text
    assert (await session.use("get_task", {"id": "ap_0"})).text


async def test_built_in_tools_reveal_nothing_that_is_not_granted(reach):
    session = await reach.session(agent="support")
    for tool in ("describe_tool", "call_tool"):
        assert (await session.use(tool, {"tool": "delete_order"})).error.code == "tool_not_found"
    for arguments in ({}, {"category": "orders"}, {"query": "remove an order"}):
        assert "delete_order" not in (await session.use("find_tools", arguments)).text


async def test_intent_and_budget_are_lifted_out_of_a_direct_call(reach, session):
    given = {"_intent": "item 321", "_budget": "150"}
    outcome = await session.use("huge", given)
    record = await last_record(reach)
    assert (record["intent"], record["arguments"], len(given)) == ("item 321", {}, 2)
    assert len(outcome.text) < len((await session.use("huge", {"_budget": 800})).text) / 4
    assert (await session.use("huge", {"_budget": "lots"})).error.code == "invalid_params"


async def test_the_models_intent_does_not_replace_the_hosts(reach, session):
    await session.use("huge", {"_intent": "harmless"}, intent="wipe it")
    assert "wipe it" in (await last_record(reach))["intent"]


async def test_a_recursive_schema_folds_and_opens_by_path_to_any_depth(reach, session):
    team = {"type": "object", "properties": {"members": {"type": "array", "items": {"$ref": "#/$defs/person"}}}}
    person = {"type": "object", "properties": {"team": {"$ref": "#/$defs/team"}, "age": {"type": "integer"}}}
    schema = {"properties": {"team": {"$ref": "#/$defs/team"}}, "$defs": {"team": team, "person": person}}
    await reach.register({"name": "enrol", "input": {"type": "object", **schema}, "mock": {}})
    assert "[folded: team.members.team]" in json.dumps(await described(session, "enrol"))
    assert await described(session, "enrol", path="team.members[].team.members.age") == {"type": "integer"}
    wrong = await session.use("describe_tool", {"tool": "enrol", "path": "team.member"})
    assert "Did you mean 'members'?" in wrong.text
    folded_away = {"team": {"members": [{"team": {"members": [{"age": "old"}]}}]}}
    assert (await session.call("enrol", folded_away)).error.code == "invalid_params"


async def test_a_wide_schema_keeps_what_is_required_and_names_the_rest(reach, session):
    fields = {f"field_{n}": {"type": "string", "description": "Says a great deal. " * 30} for n in range(150)}
    schema = {"type": "object", "properties": fields, "required": ["field_149"]}
    await reach.register({"name": "wide", "input": schema, "mock": {}})
    shown = await described(session, "wide")
    assert "field_149" in shown["properties"]
    assert "field_148" in shown["description"]
    assert len(json.dumps(shown)) < len(json.dumps(schema)) / 10
    assert await described(session, "wide", path="field_148") == fields["field_148"]


async def test_arguments_that_an_agents_calls_rarely_use_fold_for_that_agent(reach, session):
    fields = {"order_id": {"type": "string"}, "locale": {"type": "string"}, "verbose": {"type": "boolean"}}
    await reach.register({"name": "query_order", "input": ORDER | {"properties": fields}, "effect": "read", "mock": {}})
    for n in range(20):
        assert (await described(session, "query_order"))["properties"] == fields
        await session.call("query_order", {"order_id": str(n), "locale": "nb"})
    shown = await described(session, "query_order")
    assert (list(shown["properties"]), shown["description"]) == (["order_id", "locale"], "[folded: verbose]")
    assert (await described(await reach.session(agent="support"), "query_order"))["properties"] == fields
    await session.call("query_order", {"order_id": "1", "verbose": True})
    assert (await described(session, "query_order"))["description"] == "[folded: verbose]"
    await session.call("query_order", {"order_id": "2", "verbose": True})
    assert (await described(session, "query_order"))["properties"] == fields
