"""Data as it comes in practice: versions, gaps, lists in fields, and tables with no header."""

import json

import pytest

from agentreach.core.errors import CallError

ROWS = [
    {
        "id": n,
        "version": "1.10" if n % 3 else "1.1",
        "price": str(n) if n else "N/A",
        "size": str(n) if n else "unknown",
        "labels": [{"name": name} for name in ["bug", "docs"][: n % 3]],
        "city": "Zürich" if n == 200 else None if n == 201 else "Oslo",
    }
    for n in range(300)
]


@pytest.mark.parametrize(
    ("condition", "count"),
    [
        ("version = '1.1'", 100),
        ({"version": "1.1"}, 100),
        ("version LIKE '%.10'", 200),
        ("version = 1.1", 300),
        ("price > 100", 199),
        ("size > 100", 199),
        ("labels.name = 'bug'", 200),
        ("labels.name NOT IN ('docs', 'other')", 200),
        ({"labels.name": "docs"}, 100),
        ("length(labels) = 2", 100),
        ("length(trim(city)) = 6", 1),
        ("upper(city) = 'ZÜRICH'", 1),
        ({"city": [None, "Zürich"]}, 2),
    ],
)
async def test_a_filter_counts_as_a_person_would(answer, session, condition, count):
    request = {"handle": (await answer(ROWS)).handle, "filter": condition, "aggregate": ["count"]}
    assert (await session.use("read_result", request)).data == [{"count": count}]


async def test_a_mark_for_a_missing_number_is_left_out_of_statistics(answer, session):
    outcome = await answer(ROWS, intent="highest price")
    assert 'price: "1" to "299", mean 150, sum 44850' in outcome.text
    assert (await session.read(outcome.handle, sort="-price", limit=1, fields="*")).data == [ROWS[299]]
    assert (await session.read(outcome.handle, aggregate="max(price) as m, avg(price) as a")).data == [
        {"m": "299", "a": 150}
    ]


async def test_a_large_mean_is_not_rounded_to_a_whole_number(answer):
    assert "mean 123456938.5," in (await answer([{"bytes": 123456789 + n} for n in range(300)], intent="bytes")).text


async def test_an_intent_needs_no_accents(answer):
    assert '[200] {"id":200' in (await answer(ROWS, intent="Which is in Zurich?", budget=300)).text


async def test_a_table_needs_no_header_and_may_have_a_footer(answer, session):
    outcome = await answer("".join(f"file{n},{n + 10}\n" for n in range(900)) + "end\n", intent="how many?")
    assert (await session.read(outcome.handle, filter="column2 = 10")).data == [{"column1": "file0", "column2": "10"}]


async def test_the_largest_in_a_listing_is_shown(answer):
    names = [a + b + c for a in "abcdefgh" for b in "abcdefgh" for c in "abcdefgh"]
    listing = "".join(f"root  {'2.5G' if name == 'ecd' else f'{n}K'}  {name}\n" for n, name in enumerate(names))
    assert "2.5G  ecd" in (await answer(listing, intent="Which is the largest?", budget=300)).text


async def test_json_on_one_line_is_searched_by_rows(answer, session):
    assert (await session.read((await answer(json.dumps(ROWS))).handle, search="zürich")).data == [ROWS[200]]


async def test_an_entry_keeps_both_its_keys(answer, session):
    handle = (await answer({f"k{n}": {"key": n} for n in range(300)})).handle
    assert (await session.read(handle, filter="key = 7")).data == [{"@key": "k7", "key": 7}]


async def test_a_column_past_its_line_skips_no_further_text(answer, session):
    handle = (await answer("abc\ndef\n" * 900)).handle
    assert (await session.read(handle, offset=0, limit=2, column=6)).data == "def\n"


async def test_a_query_cannot_multiply_a_result(answer, session):
    handle = (await answer([{"a": ["x" * 2_000_000]}])).handle
    outcome = await session.read(handle, fields=[f"a[0:{n}]" for n in range(1, 200)])
    assert outcome.error.code in ("too_large", "timeout")


@pytest.mark.parametrize(
    "options", [{"filter": "city = '\ud800'"}, {"filter": "{"}, {"aggregate": f"sum({' ' * 3900}x"}]
)
async def test_a_garbled_query_is_refused(answer, session, options):
    outcome = await session.use("read_result", {"handle": (await answer(ROWS)).handle, **options})
    assert outcome.error.code == "invalid_params"


async def test_a_slow_filter_on_long_texts_is_stopped(start):
    reach = await start(results={"query_timeout": 0.05}, tools={"texts": {"mock": {"data": ["x" * 100_000] * 100}}})
    session = await reach.session()
    outcome = await session.read((await session.call("texts")).handle, filter=f"value LIKE '%{'x' * 190}y'")
    assert outcome.error.code == "timeout"


async def test_a_reference_with_no_name_is_refused(session):
    with pytest.raises(CallError, match="handle"):
        await session.get({})


async def test_xml_elements_of_one_name_in_two_namespaces_are_both_kept(session, answer):
    item = "<item><title>Plain {0}</title><m:title>Rich {0}</m:title></item>"
    outcome = await answer(f"<feed xmlns:m='urn:media'>{''.join(map(item.format, range(300)))}</feed>")
    assert (await session.read(outcome.handle, path="feed.item[7].title")).data == ["Plain 7", "Rich 7"]


async def test_a_position_of_thousands_of_digits_is_a_mistake_in_the_path(session, answer):
    outcome = await answer(ROWS)
    assert (await session.read(outcome.handle, path="9" * 4400)).error.code == "invalid_params"
