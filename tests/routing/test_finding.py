import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentreach import BlockingReach, ConfigError, Reach, ReachError
from tests.routing.shop import TOOLS, TWINS, first, names, opened, tool
from tests.support.docs import examples, run_example


@pytest.fixture
async def session(start):
    return await (await opened(start)).session()


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("tracked orders", "query_order"),
        ("查库存", "inventory_query"),
        ("weather", "getWeatherForecast"),
        ("forcast", "getWeatherForecast"),
        ("ＳＥＮＤ ＳＭＳ", "send_sms"),
        ("which currency", "convert"),
        ("where is my parcel", "query_order"),
        ("outdoors", "getWeatherForecast"),
        ("取消我的订单", "cancel_order"),
        ("how much stock is left", "inventory_query"),
    ],
)
async def test_words_find_a_tool_in_either_language_with_no_model(session, text, meant):
    assert await first(session, text) == meant


async def test_a_clear_match_is_confident_and_comes_as_a_card(session):
    found = await session.find("status and tracking number of order A1001", limit=2)
    best, other = found.candidates
    assert (best.name, best.summary, best.required) == ("query_order", TOOLS[0]["description"], ["order_id"])
    assert found.confident
    assert 1 >= best.score > other.score >= 0


@pytest.mark.parametrize("text", ["compose a symphony", "讲个笑话", "", "  ", "the", "\ud800"])
async def test_nothing_is_offered_when_nothing_fits(session, text):
    found = await session.find(text)
    assert (found.candidates, found.confident) == ([], False)


async def test_a_tie_is_not_confident(start):
    found = await (await (await opened(start, *TWINS)).session()).find("monthly sales report")
    assert (len(found.candidates), found.confident) == (2, False)


async def test_the_only_tool_is_not_confident_on_a_passing_word(start):
    session = await (await opened(start, TOOLS[0])).session()
    assert not (await session.find("what is the atomic number of gold")).confident


@pytest.mark.parametrize(
    ("half", "whole"),
    [
        ("write a poem", "write a file"),
        ("create a pull request", "merge a pull request"),
        ("修改密码", "修改收货地址"),
    ],
)
async def test_a_verb_alone_or_a_subject_under_another_verb_is_not_confident(start, half, whole):
    tools = (
        tool("write_file", "Write a file"),
        tool("merge_pull_request", "Merge a pull request"),
        tool("address_update", "修改收货地址"),
    )
    session = await (await opened(start, *tools)).session()
    assert [(await session.find(text)).confident for text in (half, whole)] == [False, True]


async def test_the_operator_can_make_confident_stricter(start):
    session = await (await opened(start, routing={"confidence": 1})).session()
    assert not (await session.find("status and tracking number of order A1001")).confident


async def test_each_part_of_a_request_finds_its_tool(start):
    refunds = [tool(f"refund_{kind}", f"Refund a damaged {kind} order to the card") for kind in "abcdef"]
    session = await (await opened(start, *TOOLS, *refunds)).session()
    for text in (
        "Refund the damaged order to my card, and then is there wind or rain?",
        "damaged order 退款 card，然后看天气",
    ):
        assert "getWeatherForecast" in await names(session, text, limit=2)


async def test_only_granted_enabled_and_online_tools_are_found(start, monkeypatch):
    agents = {"clerk": {"grants": [{"tools": ["*_order"]}]}}
    rules = [{"keywords": ["order"], "tool": name} for name in ("order_export", "old_order", "cancel_order")]
    extra = [tool("order_export", "Export orders"), tool("old_order", "An order", enabled=False)]
    reach = await opened(start, *TOOLS, *extra, agents=agents, routing={"rules": rules})
    monkeypatch.setattr(reach.engine.registry, "online", lambda tool: tool.name != "cancel_order")
    session = await reach.session(agent="clerk")
    assert await names(session, "cancel or export an order", hint="send_sms") == ["query_order"]
    assert [each.name for each in (await session.call("order_exprt")).candidates] == ["query_order"]


async def test_an_agent_with_no_grants_finds_nothing(start):
    session = await (await opened(start, agents={"idle": {}})).session(agent="idle")
    assert await names(session, "cancel my order and send a text", hint="messaging") == []


async def test_a_new_or_changed_tool_is_found_at_once(start):
    reach = await opened(start)
    session = await reach.session()
    for example in ("water the roses", "mow the lawn"):
        assert await first(session, example) is None
        await reach.register(tool("garden", "", examples=[example]))
        assert await first(session, example) == "garden"


async def test_priority_settles_a_tie_and_not_a_clear_match(start):
    session = await (await opened(start, *TOOLS, TWINS[0], {**TWINS[1], "priority": 10**400})).session()
    assert await first(session, "sales report") == "south_report"
    assert await first(session, "north sales report") == "north_report"


@pytest.mark.parametrize(
    ("text", "hint", "meant"),
    [
        ("Chase my ORDER status", None, "send_sms"),
        ("请催单", None, "send_sms"),
        ("purchase order status and tracking number", None, "query_order"),
        ("chase FX-204", None, "convert"),
        ("chase FX-204", "undo", "cancel_order"),
        ("undo", None, "cancel_order"),
        ("chase FX-204", "inventory_query", "inventory_query"),
    ],
)
async def test_rules_come_before_search_and_a_hint_before_rules(start, text, hint, meant):
    rules = [
        {"keywords": ["chase", "催单"], "tool": "send_sms"},
        {"pattern": r"FX-\d+", "tool": "convert", "priority": 1},
        {"intent": "undo", "tool": "cancel_order"},
    ]
    found = await (await (await opened(start, routing={"rules": rules})).session()).find(text, hint=hint)
    assert (found.candidates[0].name, found.confident) == (meant, True)


async def test_rules_that_disagree_are_not_confident(start):
    rules = [{"keywords": ["urgent"], "tool": name} for name in ("send_sms", "cancel_order", "gone")]
    reach = await opened(start, routing={"rules": rules})
    found = await (await reach.session()).find("urgent: cancel it")
    assert ([each.name for each in found.candidates], found.confident) == (["cancel_order", "send_sms"], False)
    assert "'gone'" in reach.engine.router.problems[0]


@pytest.mark.parametrize(("hint", "meant"), [("Messaging", "send_sms"), ("cancel", "cancel_order")])
async def test_a_hint_may_be_a_group_or_more_words(session, hint, meant):
    assert await first(session, "about an order", hint=hint) == meant


@pytest.mark.parametrize(
    ("name", "meant"),
    [("stock_management", "inventory_query"), ("sned_sms", "send_sms"), ("get_weather", "getWeatherForecast")],
)
async def test_an_invented_name_gets_candidates_and_runs_nothing(start, name, meant):
    tools = [each for each in TOOLS if each["name"] != "inventory_query"]
    session = await (await opened(start, *tools, tool("inventory_query", "Units on hand"))).session()
    outcome = await session.call(name)
    assert (outcome.error.code, outcome.executed) == ("tool_not_found", "no")
    assert outcome.candidates[0].name == meant
    assert len(outcome.candidates) <= 3


async def test_an_explanation_names_the_rule_and_the_part(start):
    reach = await opened(start, routing={"rules": [{"keywords": ["chase"], "tool": "send_sms"}]})
    caller = (await reach.session()).caller
    explained = await reach.engine.router.explain(caller, "chase the order status number; is there wind")
    ruled, found, part = explained.reasons[:3]
    assert (ruled.rule, found.rule, part.part) == ("keyword 'chase'", None, "is there wind")
    assert found.lexical > 0 == found.dense == found.learned


async def test_a_limit_below_one_is_refused(session):
    with pytest.raises(ReachError, match="at least 1"):
        await session.find("order", limit=0)


@pytest.mark.parametrize(
    ("routing", "complaint"),
    [
        ({"rules": [{"tool": "a"}]}, "at least one of"),
        ({"rules": [{"tool": "a", "pattern": "("}]}, "regular expression"),
        ({"model": "./absent"}, "no folder"),
        ({"model": "a/b", "endpoint": {"base_url": "http://127.0.0.1:1", "model": "m"}}, "either model or endpoint"),
        ({"write_examples": True}, "needs an `llm`"),
    ],
)
def test_a_mistake_in_the_section_says_what_to_do(routing, complaint):
    with pytest.raises(ConfigError, match=complaint):
        Reach(store="memory", routing=routing)


def test_any_text_gives_distinct_candidates_in_falling_order():
    pieces = st.one_of(st.text(max_size=8), st.sampled_from(["order", "库存", "and", ". ", "send text", "rain"]))
    with BlockingReach(store="memory", routing={"model": "none"}) as reach:
        reach.register(*TOOLS, tool("_", ""))
        session = reach.session()

        @settings(max_examples=100)
        @given(st.lists(pieces).map(" ".join), st.none() | pieces, st.integers(1, 8))
        def check(text, hint, limit):
            candidates = session.find(text, limit=limit, hint=hint).candidates
            scores = [1, *(each.score for each in candidates), 0]
            assert len({each.name for each in candidates}) == len(candidates) <= limit
            assert scores == sorted(scores, reverse=True)

        check()


async def test_the_manuals_example_finds_the_order_tool():
    found = (await run_example(examples("docs/routing.md", "python")[0]))["found"]
    assert found.candidates[0].name == "query_order"
