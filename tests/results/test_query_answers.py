"""A query gives the right answer, or an error that names the cause."""

import pytest

ROWS = [
    {"id": 1, "city": "Oslo", "zip": "01234", "price": 0.1, "paid": "TRUE", "day": "2023-12-01", "tags": [{"n": 2}]},
    {"id": 2, "city": "Örebro", "zip": "1234", "price": 7, "paid": "false", "day": "2023-12-02", "tags": [{"n": 9}]},
    {"id": 3, "city": None, "zip": "", "price": None, "paid": "", "day": "", "tags": []},
]


@pytest.fixture
def ask(answer, session):
    async def ask(data, **options):
        return await session.read((await answer(data, budget=1)).handle, **options)

    return ask


@pytest.mark.parametrize(
    "rising",
    [
        ["12/01/2023", "01/15/2024", "2/3/2024"],
        ["31.12.2025", "15.01.2026", "01.02.2026"],
        ["9 Dec 2025", "15-Jan-26", "February 1st, 2026"],
        ["2026年1月5日", "2026年1月15日 下午3:00", "2026年10月1日"],
        ["2026-1-5", "2026-1-15", "2026-10-1"],
        ["1/15/2026 12:30 AM", "1/15/2026 9:05 AM", "1/15/2026 1:00 PM"],
        ["Thu, 15 Jan 2026 10:00:00 +0800", "Thu, 15 Jan 2026 03:00:00 GMT", "Wed, 14 Jan 2026 23:00:00 EST"],
        ["2026-01-15T10:00:00+08:00", "2026-01-15T03:00:00Z", "2026-01-14T23:00:00-05:00"],
        ["Fri Jan 9 10:00:00 2026 +0100", "15/Jan/2026:09:00:00 -0700", "2026-02-01 00:00:00 UTC"],
        ["9:05", "10:00", "1:00 PM"],
        ["3:00:00", "10:00:00", "25:00:00"],
        ["1.9.0", "1.10.0", "10.0.0"],
    ],
)
async def test_dates_and_versions_are_ordered_by_meaning(ask, rising):
    values = rising[::-1]
    assert (await ask(values, sort="value")).data == rising
    assert (await ask(values, filter=f"value > '{rising[0]}'")).data == values[:2]
    assert (await ask(values, aggregate="min(value) as a, max(value) as b")).data == [{"a": rising[0], "b": rising[2]}]


async def test_dates_are_grouped_by_time(ask):
    months = await ask(["15.01.2026", "2.1.2026", "01.02.2026"], group="strftime('%Y-%m', value) as month")
    assert months.data == [{"month": "2026-01", "count": 2}, {"month": "2026-02", "count": 1}]
    assert (await ask(["2026-01-15T10:00+08:00", "2026-01-15T02:00Z"], group="value")).data[0]["count"] == 2


async def test_an_option_settles_what_the_data_does_not(ask):
    days = ["01/02/2026", "02/01/2026"]
    assert "day and month cannot be told apart" in (await ask(days, sort="value")).text
    assert (await ask(days, sort="value", date_order="dmy")).data == days[::-1]
    assert "decimal_mark" in (await ask(["€1.200", "€900"], aggregate="sum(value)")).text
    assert (await ask(["€1.200", "€900"], aggregate="sum(value) as s", decimal_mark=",")).data == [{"s": 2100}]


@pytest.mark.parametrize(
    ("condition", "ids"),
    [
        ("city != 'Oslo'", [2, 3]),
        ("city NOT IN ('Oslo')", [2, 3]),
        ("city NOT LIKE 'os%'", [2, 3]),
        ('"city" IN ("Oslo", "id2")', [1]),
        ("city LIKE 'öre%'", [2]),
        ("zip = 01234", [1]),
        ("zip = 1234", [2]),
        ("zip IS NULL", [3]),
        ("price * 3 = 0.3", [1]),
        ("price / 2 = 3.5", [2]),
        ("price > '1'", [2]),
        ("coalesce(zip, 0) < 5", [3]),
        ("paid = true", [1]),
        ("NOT paid", [2, 3]),
        ("day < '2 Dec 2023'", [1]),
        ("date(day, '+1 day') = '2023-12-02'", [1]),
        ("day < date('now')", [1, 2]),
        ("substr(day, 9, 2) = '02'", [2]),
        ("tags.n > 5", [2]),
        ("tags.n IS NULL", [3]),
        ("tags.n BETWEEN 1 AND 3", [1]),
    ],
)
async def test_a_filter_selects_the_rows_that_it_means(ask, condition, ids):
    outcome = await ask(ROWS, filter=condition)
    assert outcome.ok, outcome.text
    assert [row["id"] for row in outcome.data] == ids


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"filter": "\"cty\" != 'Oslo'"}, "Did you mean 'city'?"),
        ({"filter": "'city' != 'Oslo'"}, "no field is compared"),
        ({"filter": "tags.m != 2"}, "No row has a field"),
        ({"filter": "day = 2023-12-01"}, "arithmetic"),
        ({"filter": "day = '2023-12'"}, "is a month"),
        ({"filter": "day > 'Dec 1'"}, "has no year"),
        ({"filter": "day > 2023"}, "is a date"),
        ({"filter": "day > 'soon'"}, "holds dates"),
        ({"filter": "city > 5"}, "not a number"),
        ({"filter": "1 < id < 3"}, "cannot go on"),
        ({"filter": "city = 'Oslo' OR 'Lima'"}, "needs a comparison"),
        ({"group": "city", "aggregate": "sum(id) as city"}, "Two columns"),
    ],
)
async def test_a_query_that_cannot_be_meant_is_refused(ask, options, cause):
    outcome = await ask(ROWS, **options)
    assert outcome.error.code == "invalid_params"
    assert cause in outcome.text


async def test_sums_take_expressions_lists_and_accounting_numbers(ask):
    assert (await ask(ROWS, aggregate="sum(price * id) as a, sum(tags.n) as b")).data == [{"a": 14.1, "b": 11}]
    assert (await ask(["($1,200.50)", "$300", "$−5"], aggregate="sum(value) as s")).data == [{"s": -905.5}]
    assert "mixes currencies" in (await ask(["$5", "€7"], sort="value")).text


@pytest.mark.parametrize(
    "text",
    [
        "name,city,cost\nAnn,Oslo,12\nBob,Lima,9\nTotal,,21\n",
        "name,city,cost\nTotal,,21\nAnn,Oslo,12\nBob,Lima,9\n",
        "name,city,cost\nAnn,Oslo,12\nBob,Lima,9\nTotal,All,21\nAverage,,10.5\n",
        "name,cost\nAnn,12\nBob,9\n合计,21\n",
        "name,city,cost\nAnn,Oslo,12\nOslo total,,12\nBob,Lima,9\n小计,Lima,9\nGrand Total,,21\n",
        "name,city,cost\nTotal,Paris,12\nBob,Lima,9\nTOTAL:,,21\n",
        "id,cost\n1,12\n2,9\nTotal,21\n\nSource: the ledger\n",
    ],
)
async def test_total_rows_are_left_out_with_a_warning(ask, text):
    outcome = await ask(text, aggregate="count, sum(cost) as total")
    assert outcome.data == [{"count": 2, "total": 21}]
    assert "counted twice" in outcome.text


@pytest.mark.parametrize(
    "text",
    [
        "name,city,cost\nBP,London,10\nEni,Rome,20\nTotal,Paris,30\n",
        "name,cost\nBP,10\nEni,20\nTotal Energies,30\n",
        "name,cost\nBP,10\nEni,35\nTotal,15\n",
        "name,cost\nBP,10\n   \nEni,20\nOMV,30\n",
        "name,cost\n,(EUR)\nBP,10\nEni,20\nOMV,30\n",
        " name , cost \nBP, 10\nEni, 20\nOMV, 30\n",
        "name,cost,name\nBP,10,a\nEni,20,b\nname,cost,name\nOMV,30,c\n",
    ],
)
async def test_every_real_row_is_counted_once(ask, text):
    assert (await ask(text, aggregate="count, sum(cost) as total")).data == [{"count": 3, "total": 60}]


@pytest.mark.parametrize("options", [{"group": "value"}, {"filter": "value = 'Oslo'"}])
async def test_a_second_spelling_is_reported(ask, options):
    assert "'OSLO '" in (await ask(["Oslo", "OSLO ", "Lima"], **options)).warnings[0]


async def test_a_view_has_true_dates_and_sums(answer):
    rows = "".join(f'{n % 28 + 1}.{n % 12 + 1}.{2020 + n // 100},"$1,000.{n % 50:02}"\n' for n in range(300))
    text = (await answer(f'day,cost\n{rows}Total,"$300,073.50"\n', intent="total cost, latest day", budget=900)).text
    assert "sum 300073.5" in text
    assert '"1.1.2020" to "28.12.2022"' in text
    assert "counted twice" in text
