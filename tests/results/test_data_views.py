import asyncio
import itertools
import secrets
import sys
import threading
from decimal import Decimal

import pytest

from agentreach.text.tokens import estimate
from tests.support.results import canned, orders

NESTED = {"ok": True, "data": {"orders": orders()}}


async def test_a_result_within_the_budget_is_its_compact_json(answer):
    outcome = await answer({"城市": "上海", "n": [1, 2**70, Decimal("0.12345678901234567890")]})
    assert outcome.text == '{"城市":"上海","n":[1,1180591620717411303424,0.12345678901234567890]}'
    assert outcome.handle is None


async def test_an_overview_has_the_count_fields_statistics_and_oddities(answer):
    outcome = await answer(NESTED)
    text = outcome.text
    assert outcome.data == NESTED
    assert "data.orders: 900 rows" in text
    assert "id, status, total, currency, customer.name, customer.city" in text
    assert f"sum {sum(order['total'] for order in orders())}" in text
    assert '9100.5 ("A1077")' in text
    assert 'status="refunded" only in: "A1017", "A1301"' in text
    assert text.count("EUR") == 1
    assert "shop.example" not in text
    assert f'read_result {{"handle":"{outcome.handle}"}}' in text


@pytest.mark.parametrize(
    ("intent", "evidence"),
    [
        ("Who placed order A1733?", ['data.orders[733] {"id":"A1733"', "Customer 133"]),
        ("What was bought in A1734?", ['"sku":"S14"', '"sku":"S16"']),
        ("How many orders were shipped?", ['"shipped" ×300']),
        ("Which is the most expensive order in Lima?", ['where customer.city is "Lima": 180 rows', "124.25"]),
        ("The 2 orders with the lowest total", ['0.0 ("A1000", 2 tied), 0.0 ("A1500")']),
    ],
)
async def test_the_view_holds_the_evidence_for_the_intent(answer, intent, evidence):
    text = (await answer(NESTED, intent=intent)).text
    assert [each for each in evidence if each not in text] == []


async def test_an_extreme_that_rows_share_says_how_many_are_tied(answer):
    rows = [{"name": f"emp{n}", "age": 20 + n % 45} for n in range(900)] + [{"name": "intern", "age": 17}]
    text = (await answer(rows, intent="Who has the highest age?")).text
    assert 'highest:{64 ("emp44", 20 tied)' in text
    assert 'lowest:{17 ("intern")' in text


async def test_a_chinese_intent_finds_its_row(answer):
    rows = [{"名称": f"商品{n}", "库存": n} for n in range(800)] + [{"名称": "不锈钢保温杯", "库存": 4321}]
    assert '{"名称":"不锈钢保温杯","库存":4321}' in (await answer(rows, intent="保温杯还有库存吗")).text


async def test_an_object_shows_what_the_intent_names_and_the_schema_requires(answer):
    settings = {f"part{a}": {f"option{b}": a * b for b in range(30)} for a in range(60)}
    settings |= {"network": {"retry_limit": 7001}, "revision": "r-4410"}
    text = (await answer(settings, intent="network retry limit", output={"required": ["revision"]}, budget=200)).text
    assert '"retry_limit":7001' in text
    assert '"revision":"r-4410"' in text


async def test_the_entries_of_a_map_are_records(answer):
    hosts = {f"web-{n}": {"load": n % 50, "zone": "a"} for n in range(400)} | {"db-7": {"load": 93, "zone": "b"}}
    assert '93 ("db-7")' in (await answer(hosts, intent="which host has the highest load?")).text


async def test_long_numbers_are_shown_exactly(answer):
    rows = [{"id": 2**64 + n, "name": f"n{n}", "amount": Decimal("1234567890123456789.10")} for n in range(500)]
    text = (await answer(rows, intent="amount of n321")).text
    assert str(2**64 + 321) in text
    assert "1234567890123456789.10" in text


async def test_a_long_value_is_marked_where_it_is_cut(answer):
    rows = [{"id": n, "body": "Filler words. " * 200 + f"The code is zebra{n}. " + "More. " * 200} for n in range(9)]
    text = (await answer(rows, intent="zebra4")).text
    assert "The code is zebra4" in text
    assert f'"…<of {len(rows[4]["body"])} characters>' in text


async def test_without_an_intent_the_last_request_and_the_arguments_guide_the_view(reach, session):
    await reach.register(canned("orders", orders(), input={"type": "object", "properties": {"near": {}}}))
    await session.find("what happened to order A1644?")
    text = (await session.call("orders", {"near": "A1555"}, budget=800)).text
    assert '"id":"A1644"' in text
    assert '"id":"A1555"' in text


async def test_the_budget_is_the_calls_or_else_the_tools_or_else_the_default(answer):
    sizes = [estimate((await answer(orders(), intent="orders", budget=budget)).text) for budget in (300, None)]
    assert 200 < sizes[0] <= 300
    assert 1500 < sizes[1] <= 2000


async def test_a_tool_may_have_its_own_budget(reach, session):
    await reach.register(canned("orders", orders(), budget=150))
    assert estimate((await session.call("orders")).text) <= 150
    assert estimate((await session.call("orders", budget=600)).text) > 150


async def test_a_tokenizer_can_be_plugged_in(start):
    reach = await start(results={"tokenizer": "builtins:len"}, tools={"orders": {"mock": {"data": orders()}}})
    assert 400 < len((await (await reach.session()).call("orders", budget=500)).text) <= 500


async def test_small_calls_are_answered_while_a_large_result_is_shaped(start):
    shaping, release, interval = threading.Event(), threading.Event(), sys.getswitchinterval()

    def held_count(text):
        shaping.set()
        assert release.wait(20)
        return estimate(text)

    reach = await start(results={"tokenizer": held_count})
    await reach.register(canned("orders", orders()), canned("ping", "pong"))
    session = await reach.session()
    large = asyncio.create_task(session.call("orders"))
    assert await asyncio.to_thread(shaping.wait, 20)
    assert (await session.call("ping")).text == "pong"
    assert not large.done()
    release.set()
    assert "900 rows" in (await large).text
    assert sys.getswitchinterval() == pytest.approx(interval, rel=0.01)


DAYS = [
    {"day": f"2026-{n // 28 + 1:02}-{n % 28 + 1:02}", "heat": n * 37 % 331, "wind": 5 + n % 9, "guests": n % 23}
    for n in range(330)
]


@pytest.mark.parametrize("intent", ["When did it set a record?", "哪天最热？", "Wann war es am wärmsten?", None])
async def test_the_extremes_are_shown_with_their_dates_whatever_the_wording(answer, intent):
    text = (await answer(DAYS, intent=intent)).text
    hottest = max(DAYS, key=lambda day: day["heat"])
    assert f'{hottest["heat"]} ("{hottest["day"]}")' in text
    assert '0 ("2026-01-01")' in text


@pytest.mark.parametrize("intent", ["What about August 17, 2026?", "17th of August 2026", "2026年8月17日怎么样"])
async def test_a_date_in_words_finds_its_row(answer, intent):
    assert '[212] {"day":"2026-08-17","heat":231' in (await answer(DAYS, intent=intent, budget=300)).text


async def test_a_small_number_is_a_value_only_beside_its_fields_name(answer):
    assert "where guests is 7: 15 rows" in (await answer(DAYS, intent="days with 7 guests")).text
    text = (await answer(DAYS, intent="top 7 days by heat")).text
    assert "where" not in text
    assert all(f'"{day["day"]}")' in text for day in sorted(DAYS, key=lambda day: day["heat"])[-7:])


async def test_a_name_that_ends_like_a_superlative_is_only_a_name(answer, monkeypatch):
    # Random handles differ in their tokens, and so in the room that they leave.
    serial = itertools.count()
    monkeypatch.setattr(secrets, "token_hex", lambda size: f"{next(serial):0{2 * size}}")

    async def view(city):
        rows = [day | {"city": city if n == 99 else f"Town {n}"} for n, day in enumerate(DAYS)]
        return (await answer(rows, intent=f"Show {city}")).text.rpartition("\n")[0].replace(city, "")

    assert await view("Budapest") == await view("Budapeso")
