import aiohttp
import pytest

from agentreach.storage.audit import AuditQuery
from agentreach.testing import Reply, ScriptedLlm
from tests.support.docs import examples, run_example
from tests.support.serving import serving


@pytest.fixture
def shop(start, clock):
    """Opens a Reach whose tools answer with their arguments."""

    async def shop(**sections):
        reach = await start(clock=clock, **sections)

        @reach.tool(effect="read", examples=["查一下订单的物流"])
        async def track_order(order_id: str):
            """Track the parcel of an order. 查询订单物流"""
            return {"order_id": order_id}

        @reach.tool(effect="read")
        async def weather(city: str, days: int = 1):
            """Weather forecast for a city"""
            return {"city": city, "days": days}

        @reach.tool(effect="write")
        async def book_table(guests: int, email: str):
            """Book a restaurant table"""
            return {"guests": guests, "email": email}

        return reach

    return shop


@pytest.fixture
async def session(shop):
    return await (await shop()).session("one")


@pytest.fixture
def llm():
    with ScriptedLlm() as llm:
        yield llm


@pytest.fixture
async def helped(shop, llm):
    return await (await shop(llm=llm.settings)).session()


@pytest.mark.parametrize("text", ["track order A1", "查一下订单 A1 的物流", "查一下订单Ａ１的物流"])
async def test_a_sentence_becomes_a_call(session, text):
    outcome = await session.ask(text)
    assert (outcome.tool, outcome.data) == ("track_order", {"order_id": "A1"})


async def test_the_manuals_examples_run(session):
    asking, testing = examples("docs/asking.md", "python")
    assert (await run_example(asking, session=session))["outcome"].data == {"order_id": "A1"}
    assert len((await run_example(testing))["llm"].requests) == 1


async def test_a_write_from_a_sentence_waits_for_approval(session):
    held = await session.ask("book a table for 4 guests, confirm to li@example.com")
    assert held.status == "needs_approval"
    assert (await session.approve(held.approval.id)).data == {"guests": 4, "email": "li@example.com"}


async def test_missing_arguments_are_asked_for_and_supplied_one_by_one_on_any_replica(shop):
    reach, replica = await shop(), await shop()
    asked = await (await reach.session("one")).ask("book a restaurant table")
    assert (asked.status, asked.tool, asked.missing) == ("needs_input", "book_table", ["guests", "email"])
    assert (await reach.audit.query(AuditQuery(trace_id=asked.trace_id))).records[0]["status"] == "needs_input"
    assert (await (await replica.session("one")).ask("4")).missing == ["email"]
    held = await (await reach.session("one")).ask("it's li@example.com")
    assert held.approval.arguments == {"guests": 4, "email": "li@example.com"}


@pytest.mark.parametrize(("answer", "city"), [("San José", "San José"), ("in new york.", "new york"), ("北京", "北京")])
async def test_a_bare_answer_fills_the_one_missing_argument(session, answer, city):
    await session.ask("weather forecast for 3 days")
    assert (await session.ask(answer)).data == {"city": city, "days": 3}


@pytest.mark.parametrize(
    "reply", ["I don't know", "what do you mean?", "不知道", "weather forecast", "weather tomorrow"]
)
async def test_a_reply_that_is_no_answer_is_not_taken_for_one(session, reply):
    await session.ask("weather forecast")
    assert (await session.ask(reply)).missing == ["city"]


async def test_an_awaited_message_is_taken_whole_and_changes_no_other_argument(start):
    reach = await start()

    @reach.tool(effect="write")
    async def add_note(order_id: str, note: str):
        """Adds a note to an order"""

    session = await reach.session()
    await session.ask("add a note to order A1")
    held = await session.ask("Ship it with order B2, please.")
    assert held.approval.arguments == {"order_id": "A1", "note": "Ship it with order B2, please."}


@pytest.mark.parametrize("interruption", ["track order A1", "never mind"])
async def test_a_new_request_ends_the_question(session, interruption):
    await session.ask("weather forecast")
    assert (await session.ask(interruption)).ok
    assert (await session.ask("Oslo")).error.code == "tool_not_found"


async def test_a_question_belongs_to_one_session_and_expires(shop, clock):
    reach = await shop()
    session = await reach.session("one")
    await session.ask("weather forecast")
    assert (await (await reach.session("two")).ask("Oslo")).status == "error"
    clock.advance(16 * 60)
    assert (await session.ask("Oslo")).status == "error"


async def test_callers_who_share_a_bare_key_never_answer_each_others_questions(shop):
    reach = await shop(agents={"kiosk": {"key": "made-up-kiosk-key-0123456789", "grants": [{"tools": "*"}]}})
    bearer = {"Authorization": "Bearer made-up-kiosk-key-0123456789"}
    async with serving(reach) as url, aiohttp.ClientSession(url, headers=bearer) as http:

        async def statuses(headers):
            replies = [
                await http.post("/v1/ask", json={"text": text}, headers=headers)
                for text in ("weather forecast", "Oslo")
            ]
            return [(await reply.json())["status"] for reply in replies]

        assert await statuses({}) == ["needs_input", "error"]
        assert await statuses({"Reach-Session": "one"}) == ["needs_input", "ok"]


async def test_when_unsure_nothing_runs_and_a_hint_settles_it(start):
    reach = await start()
    await reach.register(
        *(
            {"name": f"{side}_stock", "description": "Units in stock", "effect": "read", "mock": {"data": side}}
            for side in ("east", "west")
        )
    )
    session = await reach.session()
    unsure = await session.ask("units in stock")
    assert (unsure.status, {tool.name for tool in unsure.candidates}) == ("candidates", {"east_stock", "west_stock"})
    assert (await session.use("ask", {"text": "units in stock", "hint": "west_stock"})).data == "west"


@pytest.mark.parametrize(("routing", "status"), [({}, "ok"), ({"confidence": 0.999}, "candidates")])
async def test_fitting_values_settle_a_likely_tool_unless_the_operator_is_stricter(start, routing, status):
    reach = await start(routing={"model": "none", **routing})
    order = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
    tools = {"query_order": "Status and tracking number of one order", "cancel_order": "Cancel an order"}
    await reach.register(
        *(
            {"name": name, "description": text, "input": order, "effect": "read", "mock": {}}
            for name, text in tools.items()
        )
    )
    assert (await (await reach.session()).ask("what is the status of order A1?")).status == status


async def test_the_gate_applies_to_what_a_sentence_asks_for(shop):
    grants = [{"tools": ["track_order"], "where": {"order_id": {"context": "orders"}}}]
    reach = await shop(agents={"support": {"grants": grants}})
    session = await reach.session(agent="support", context={"orders": ["A1"]})
    assert (await session.ask("track order B2")).error.code == "forbidden"
    assert (await session.ask("weather forecast in Oslo", hint="weather")).error.code == "tool_not_found"


@pytest.mark.parametrize(("text", "code"), [(" ", "invalid_params"), ("x" * 5000, "too_large")], ids=["empty", "long"])
async def test_a_request_that_is_empty_or_too_long_is_refused(session, text, code):
    assert (await session.ask(text)).error.code == code


async def test_the_llm_picks_and_fills_what_rules_cannot(helped, llm):
    llm.replies.append({"tool": "weather", "arguments": {"city": "杭州", "days": 3}})
    assert (await helped.ask("杭州这三天会下雨吗")).data == {"city": "杭州", "days": 3}


@pytest.mark.parametrize("invented", ["A1", "12345", "unknown", "", None])
async def test_a_value_that_the_llm_invents_is_asked_for_instead(helped, llm, invented):
    llm.replies.append({"tool": "track_order", "arguments": {"order_id": invented}})
    assert (await helped.ask("track my parcel from shop A12")).data != {"order_id": invented}
    llm.replies.append({"tool": "track_order", "arguments": {"order_id": invented}})
    assert (await helped.ask("track my parcel")).missing == ["order_id"]


async def test_an_invented_optional_value_is_left_out_with_a_warning(helped, llm):
    llm.replies.append({"tool": "weather", "arguments": {"city": "Oslo", "days": 7}})
    outcome = await helped.ask("weather in Oslo")
    assert outcome.data == {"city": "Oslo", "days": 1}
    assert "days" in outcome.warnings[0]


@pytest.mark.parametrize(
    ("schema", "text", "value", "kept"),
    [
        ({"enum": ["standard", "urgent"]}, "send it", "urgent", False),
        ({"enum": ["standard", "urgent"]}, "加急寄出", "urgent", True),
        ({"type": "string"}, "send it on 2026-03-01", "2026-03-02", False),
        ({"type": "string"}, "send it on 1 March 2026", "2026-03-01", True),
        ({"type": "string"}, "send it to Bo", "bo@example.com", False),
        ({"type": "string"}, "send it to Austin", "Austin, TX", True),
        ({"type": "number"}, "insure it for 三百五十元", 350, True),
        ({"type": "number"}, "insure it", 100, False),
    ],
)
async def test_the_llms_value_must_be_a_reading_of_the_request(start, llm, schema, text, value, kept):
    reach = await start(llm=llm.settings)
    await reach.register(
        {"name": "ship", "input": {"type": "object", "properties": {"x": schema}, "required": ["x"]}, "mock": {}}
    )
    llm.replies.append({"tool": "ship", "arguments": {"x": value}})
    held = (await (await reach.session()).ask(text)).approval
    assert (held is not None and held.arguments == {"x": value}) == kept


async def test_the_llm_completes_a_waiting_call(helped, llm):
    llm.replies += [{"tool": "weather", "arguments": given} for given in ({"days": 3}, {"city": "oslo"})]
    assert (await helped.ask("weather for 3 days")).missing == ["city"]
    assert (await helped.ask("I think I'll be in oslo")).data == {"city": "oslo", "days": 3}


async def test_the_llm_may_decline_every_tool(helped, llm):
    llm.replies.append({"tool": None, "arguments": {}})
    assert (await helped.ask("track order A1")).status == "candidates"


@pytest.mark.parametrize(
    "reply",
    [
        "Certainly!",
        '{"tool": "track_order", "argu',
        {"tool": "drop_database", "arguments": {}},
        {"tool": ["track_order"], "arguments": {}},
        {"tool": "track_order", "arguments": ["A1"]},
        Reply(status=503),
        Reply(delay=60),
    ],
)
async def test_rules_take_over_when_the_llm_fails(shop, llm, reply):
    llm.replies.append(reply)
    session = await (await shop(llm=llm.settings | {"timeout": 0.5})).session()
    outcome = await session.ask("track order A1")
    assert outcome.data == {"order_id": "A1"}
    assert outcome.warnings[0].startswith("Rules read this request")


async def test_the_llm_is_shown_only_granted_tools_and_open_arguments(shop, llm):
    grants = [{"tools": ["weather"], "bind": {"city": {"context": "city"}}}]
    reach = await shop(llm=llm.settings, agents={"local": {"grants": grants}})
    llm.replies.append({"tool": "weather", "arguments": {"city": "Rome"}})
    session = await reach.session(agent="local", context={"city": "Oslo"})
    assert (await session.ask("is it hot in Rome")).data["city"] == "Oslo"
    assert not any(word in str(llm.requests) for word in ("track_order", '"city"'))
