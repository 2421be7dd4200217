from decimal import Decimal

import pytest

from tests.support.results import next_request, orders, pages, rows_of

ORDERS = orders()


@pytest.fixture
async def read(answer, session):
    handle = (await answer({"count": 900, "orders": ORDERS})).handle
    return lambda **options: session.read(handle, **options)


async def test_paging_yields_each_row_once_and_ends(read, session):
    assert rows_of(await pages(session, (await read(offset=0, budget=6000)).text)) == ORDERS


async def test_paging_a_sorted_query_yields_each_row_once(read, session):
    first = await read(filter="status = 'paid'", sort="customer.city", fields="id")
    assert rows_of(await pages(session, first.text)) == first.data
    assert len({row["id"] for row in first.data}) == 598


async def test_data_is_all_that_was_selected_even_when_the_text_is_not(read):
    outcome = await read(offset=20, limit=100, budget=300)
    assert outcome.data == ORDERS[20:120]
    assert 20 < next_request(outcome.text)["offset"] < 30
    assert (await read(offset=900)).data == []
    assert (await read()).data == {"count": 900, "orders": ORDERS}


async def test_a_row_past_the_budget_is_viewed_and_passed(answer, session):
    handle = (await answer([{"id": 1, "parts": ORDERS}, {"id": 2}])).handle
    first = await session.read(handle, offset=0, budget=400)
    assert '"path":"[0]"' in first.text
    assert (await session.read(**next_request(first.text))).data == [{"id": 2}]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"path": "orders[2].items[-1].sku"}, "S4"),
        ({"path": "$.orders.2.customer['city']"}, "Pune"),
        ({"path": "orders[0:2].items[*].units"}, [1, 1, 2]),
        ({"path": "orders.id", "limit": 2}, ["A1000", "A1001"]),
        ({"path": "orders[3]", "fields": "id, customer.city"}, {"id": "A1003", "customer.city": "Kyiv"}),
        ({"filter": "total > 1000 OR id IN ('A1001')", "fields": ["id"]}, [{"id": "A1001"}, {"id": "A1077"}]),
        ({"filter": 'status == "refunded" && customer.city != "Pune"', "fields": "id"}, [{"id": "A1301"}]),
        (
            {"filter": "items.sku LIKE '%\"S59\"%' and lower(id) < 'a1060'", "fields": "id"},
            [{"id": "A1058"}, {"id": "A1059"}],
        ),
        ({"filter": {"status": ["refunded"], "customer.city": "Lima"}, "fields": "id"}, [{"id": "A1301"}]),
        ({"filter": "total < 0", "group": "status"}, []),
        ({"search": "REFUNDED pune", "fields": "id"}, [{"id": "A1017"}]),
        ({"path": "$", "search": "9100.5"}, [{"path": "orders[77].total", "value": 9100.5}]),
        ({"sort": "status desc, -total", "limit": 1, "fields": "id"}, [{"id": "A1027"}]),
        ({"group": "status", "limit": 2}, [{"status": "paid", "count": 598}, {"status": "shipped", "count": 300}]),
        (
            {"group": "status", "aggregate": "max(total) as top", "sort": "-top", "limit": 1},
            [{"status": "paid", "top": 9100.5}],
        ),
        (
            {"aggregate": "count(*), count(distinct customer.city)"},
            [{"count": 900, "count(distinct customer.city)": 5}],
        ),
        ({"path": "orders.items.units", "filter": "value > 2", "aggregate": "avg(value)"}, [{"avg(value)": 3}]),
    ],
)
async def test_a_query_selects(read, options, expected):
    outcome = await read(**options)
    assert outcome.data == expected, outcome.text


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"path": "order"}, "Did you mean 'orders'?"),
        ({"path": "orders[900]"}, "900 items"),
        ({"filter": "city = 'Oslo'"}, "Did you mean 'customer.city'?"),
        ({"filter": "status = paid"}, "single quotes"),
        ({"filter": "total >"}, "Write a SQL condition"),
        ({"filter": "1; DROP TABLE t"}, "stray ;"),
        ({"filter": "total IN (SELECT 1)"}, "No row has a field 'SELECT'"),
        ({"filter": "zeroblob(1000000000)"}, "no function zeroblob"),
        ({"aggregate": "median(total)"}, "Use count"),
        ({"aggregate": "sum(status)"}, "not a number"),
        ({"path": "count", "sort": "x"}, "not a list of records"),
    ],
)
async def test_a_wrong_query_says_how_to_put_it_right(read, options, advice):
    outcome = await read(**options)
    assert outcome.error.code == "invalid_params"
    assert advice in outcome.text


async def test_queries_change_no_value(answer, session):
    rows = [
        {"id": 2**64 + n, "zip": f"0{n}", "sum": "0.1", "fee": Decimal("1000000000000000000.01")} for n in range(300)
    ]
    handle = (await answer(rows)).handle
    assert (await session.read(handle, filter=f"id = {2**64 + 7} AND zip = '07'")).data == [rows[7]]
    assert (await session.read(handle, aggregate="sum(sum) as a, sum(fee) as b")).data == [
        {"a": 30, "b": 3 * 10**20 + 3}
    ]


async def test_text_is_read_by_lines_and_searched(answer, session):
    handle = (await answer("".join(f"第 {n} 行\n" for n in range(1, 2000)))).handle
    assert (await session.read(handle, offset=10, limit=2)).data == "第 11 行\n第 12 行\n"
    assert (await session.read(handle, search="1999")).data == [{"line": 1999, "text": "第 1999 行"}]


async def test_a_query_past_its_time_is_stopped(start):
    reach = await start(results={"query_timeout": 1e-9}, tools={"orders": {"mock": {"data": ORDERS}}})
    session = await reach.session()
    assert (await session.read((await session.call("orders")).handle, sort="total")).error.code == "timeout"


async def test_changing_what_was_read_does_not_change_what_is_stored(read):
    (await read(limit=1)).data[0]["id"] = "changed"
    assert (await read(limit=1)).data == ORDERS[:1]
