"""Queries on numbers and CSV as spreadsheets and reports write them."""

from decimal import Decimal

import pytest

VAST = 2**64


@pytest.fixture
def ask(answer, session):
    async def ask(data, **options):
        outcome = await session.read((await answer(data, budget=1)).handle, **options)
        assert outcome.ok, outcome.error
        return outcome

    return ask


@pytest.mark.parametrize(
    ("rising", "total"),
    [
        (["-5", "900.00", "1,200.50"], 2095.5),
        (["-$5", "$900", "$1,200.50"], 2095.5),
        (["-5 €", "900,25 €", "1.200,25 €"], 2095.5),
        (["-5", " 900", "1\u202f200,5"], 2095.5),
        ([".5", "08", "10"], 18.5),
        (["-5", "999999999999999999", "1790000000000000001"], 2789999999999999995),
        ([-VAST, 9 * VAST, 10 * VAST], 18 * VAST),
    ],
)
async def test_numbers_compare_by_value_however_they_are_written(ask, rising, total):
    values = rising[::-1]
    assert (await ask(values, sort="value")).data == rising
    assert (await ask(values, filter="value > 1", sort="value")).data == rising[1:]
    summary = await ask(values, aggregate="min(value) as least, max(value) as most, sum(value) as total")
    assert summary.data == [{"least": rising[0], "most": rising[-1], "total": total}]


async def test_numbers_that_a_double_cannot_tell_apart_sort_exactly(ask):
    rising = [0.1, Decimal("0.10000000000000000001"), VAST, VAST + 1]
    assert (await ask(rising[::-1], sort="value")).data == rising
    assert (await ask(rising, filter=f"value > {VAST}")).data == [VAST + 1]
    assert (await ask([-VAST, VAST], filter=f"value = -{VAST}")).data == [-VAST]


async def test_the_decimal_mark_comes_from_every_row_and_is_reported(ask):
    rows = [{"id": 1, "cost": "1,200"}, {"id": 2, "cost": "0,5"}]
    outcome = await ask(rows, filter="id = 1", aggregate="sum(cost) as total")
    assert outcome.data == [{"total": 1.2}]
    assert "',' as their decimal mark" in outcome.text


async def test_dollars_are_not_added_to_euros(answer, session):
    outcome = await session.read((await answer(["$5", "€7"], budget=1)).handle, aggregate="sum(value)")
    assert outcome.error.code == "invalid_params"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"sort": "-value"}, ["100", "10", "9", "unknown"]),
        ({"filter": "9 < value"}, ["10", "100"]),
        ({"aggregate": "min(value) as least, max(value) as most"}, [{"least": "9", "most": "100"}]),
    ],
)
async def test_a_word_among_numbers_is_reported_and_spoils_no_order(ask, options, expected):
    outcome = await ask(["10", "unknown", "9", "100"], **options)
    assert outcome.data == expected
    assert outcome.warnings == ["'value' is not a number in 1 of the rows, and counts as null there."]


@pytest.mark.parametrize(
    "text",
    [
        "sep=;\r\nname;cost\r\nAnn;12\r\nBob;9\r\n",
        '"Sales, by name",\r\n,\r\nname,cost\r\nAnn,12\r\nBob,9\r\n',
        "name,cost,,\r\nAnn,12,,\r\nBob,9,,\r\n,,,\r\n",
        "\nname,cost\nAnn,12\nBob,9\n",
        "name,cost\rAnn,12\rBob,9\r",
    ],
)
async def test_csv_is_read_as_spreadsheets_save_it(ask, text):
    assert (await ask(text, aggregate="count, sum(cost) as total")).data == [{"count": 2, "total": 21}]
