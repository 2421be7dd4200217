"""What rules make of a sentence, seen in the arguments of the call that is then held."""

import random
from datetime import UTC, datetime

import pytest

from agentreach.testing import FakeClock

TEXT, COUNT, NUMBER = {"type": "string"}, {"type": "integer"}, {"type": "number"}
DATE = TEXT | {"format": "date"}
STATUS = {"status": {"enum": ["open", "in_progress", "closed"]}}
RANGE = {"start_date": DATE, "end_date": DATE}
ORDER = {"order_id": TEXT}


@pytest.fixture
def ask(start):
    async def ask(properties, text, **context):
        reach = await start(store="memory", clock=FakeClock(datetime(2026, 3, 4, 20, tzinfo=UTC).timestamp()))
        schema = {"type": "object", "properties": properties, "required": list(properties)}
        await reach.register({"name": "act", "input": schema, "mock": {}})
        return await (await reach.session(context=context)).ask(text, hint="act")

    return ask


@pytest.mark.parametrize(
    ("properties", "text", "values"),
    [
        (ORDER, "where is order #10042?", ["10042"]),
        (ORDER, "status of ORD-2024-0007.", ["ORD-2024-0007"]),
        (ORDER, "order 4711AB", ["4711AB"]),
        (ORDER, "order PO/26/113", ["PO/26/113"]),
        ({"days": COUNT}, "a 7-day forecast", [7]),
        (ORDER | {"message": TEXT}, "order A1, message: Sorry, order B2 is late.", ["A1", "Sorry, order B2 is late."]),
        ({"order_id": TEXT, "user_id": TEXT}, "查用户U7的订单A1", ["A1", "U7"]),
        (ORDER, "order no 58", ["58"]),
        (ORDER, "订单号是00420", ["00420"]),
        ({"order_id": TEXT, "user_id": TEXT}, "for user 7 fetch order 12", ["12", "7"]),
        ({"order_id": TEXT, "amount": NUMBER}, "refund $1,200.50 on order A1", ["A1", 1200.5]),
        ({"order_id": TEXT, "amount": NUMBER}, "给订单A1退款三百五十元", ["A1", 350]),
        ({"sku": TEXT | {"pattern": r"^[A-Z]{2}-\d+$"}, "quantity": COUNT}, "3 of KT-19 for B7", ["KT-19", 3]),
        ({"adults": COUNT, "children": COUNT}, "two adults and 3 children", [2, 3]),
        ({"id": COUNT}, "open 9223372036854775783", [9223372036854775783]),
        (STATUS, "tickets that are In Progress", ["in_progress"]),
        (STATUS, "not closed, the open ones", ["open"]),
        ({"level": {"enum": ["普通", "加急"]}}, "发一个加急件", ["加急"]),
        (RANGE, "to 9 March 2026 from 2026-03-01", ["2026-03-01", "2026-03-09"]),
        (RANGE, "从2026年3月1日到明天", ["2026-03-01", "2026-03-05"]),
        ({"at": TEXT | {"format": "date-time"}}, "明天下午3点提醒我", ["2026-03-05T15:00:00+00:00"]),
        ({"phone": TEXT, "text": TEXT}, "给13800138000发短信“明天见”", ["13800138000", "明天见"]),
        (
            {"to": TEXT | {"format": "email"}, "subject": TEXT},
            'mail bo@example.com, subject "Q3"',
            ["bo@example.com", "Q3"],
        ),
        ({"origin": TEXT, "destination": TEXT}, "Flights to New York from Oslo", ["Oslo", "New York"]),
        ({"city": TEXT}, "city: san josé", ["san josé"]),
        ({"path": TEXT}, "how big is /var/log?", ["/var/log"]),
        ({"url": TEXT}, "fetch https://example.com/a?b=1.", ["https://example.com/a?b=1"]),
        ({"query": TEXT}, "search the manual for rate limits", ["rate limits"]),
        ({"ids": {"type": "array", "items": TEXT}}, "close A1, A2 and A3", [["A1", "A2", "A3"]]),
        ({"gift": {"type": "boolean"}}, "gift: yes", [True]),
        (
            {
                "at": {
                    "type": "object",
                    "properties": {"lat": NUMBER | {"description": "纬度"}, "lon": NUMBER | {"description": "经度"}},
                }
            },
            "经度是-118.24，纬度是34.05",
            [{"lat": 34.05, "lon": -118.24}],
        ),
    ],
)
async def test_rules_fill_what_the_schema_makes_plain(ask, properties, text, values):
    outcome = await ask(properties, text)
    assert outcome.approval, outcome.text
    assert outcome.approval.arguments == dict(zip(properties, values, strict=True))


@pytest.mark.parametrize(
    ("properties", "text"),
    [
        (ORDER, "where is my order please"),
        (ORDER, "my order id is lost"),
        ({"city": TEXT}, "which city is warmest"),
        (ORDER, "show my last 3 orders"),
        (ORDER, "orders from 2024"),
        (ORDER, "the order I placed 2026-03-01"),
        (ORDER, "orders A1 and A2"),
        (ORDER, "我的订单号是多少"),
        (STATUS, "tickets that are not closed"),
        (STATUS, "open or closed"),
        ({"day": DATE}, "on 03/04/2026"),
        ({"width": COUNT, "height": COUNT}, "make it 30"),
        ({"seats": COUNT}, "2.5 seats"),
        ({"city": TEXT}, "Weather please"),
        ({"city": TEXT}, "New York weather"),
    ],
)
async def test_rules_never_guess(ask, properties, text):
    assert (await ask(properties, text)).missing == list(properties)


async def test_tomorrow_is_the_users_tomorrow(ask):
    outcome = await ask({"day": DATE}, "tomorrow", timezone="Asia/Shanghai")
    assert outcome.approval.arguments == {"day": "2026-03-06"}


async def test_a_value_that_no_argument_took_is_reported(ask):
    assert "2026-03-01" in (await ask(ORDER, "order A1 as of 2026-03-01")).warnings[0]


async def test_no_text_breaks_the_rules_or_yields_arguments_that_the_schema_refuses(start):
    reach = await start(store="memory")
    fields = ORDER | STATUS | {"count": COUNT, "day": DATE, "time": TEXT, "city": TEXT, "message": TEXT}
    await reach.register({"name": "act", "input": {"type": "object", "properties": fields}, "mock": {}})
    session = await reach.session()
    pieces = [
        *fields,
        *" :,.-/\"'“”\n\0#$%１²",
        "A1",
        "9" * 40,
        "0",
        "12",
        "3pm",
        "k",
        "十",
        "万",
        "月",
        "点",
        "个",
        "是",
        "İ",
    ]
    choices = random.Random(1).choices
    for _ in range(200):
        text = "x " + "".join(choices(pieces, k=10))
        outcome = await session.ask(text, hint="act")
        assert outcome.approval, (text, outcome.text)
        assert outcome.approval.arguments.get("message", "") in text
