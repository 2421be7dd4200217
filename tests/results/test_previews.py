import pytest

from agentreach.text.tokens import estimate


def table(rows):
    return [{"id": at, "city": f"City {at % 40}", "note": f"Parcel {at * 7919} was left"} for at in range(rows)]


def as_csv(rows):
    return "id,city,note\n" + "".join(",".join(map(str, row.values())) + "\n" for row in rows)


@pytest.mark.parametrize("form", [list, as_csv])
async def test_a_long_table_with_no_intent_gets_a_short_preview(answer, form):
    long = form(table(3000))
    preview = await answer(long, budget=None)
    assert estimate(preview.text) <= 500
    for part in ("id", "city", "note", "read_result", preview.handle):
        assert part in preview.text
    assert preview.data == long

    for data, options in ((form(table(300)), {}), (long, {"budget": 2000}), (long, {"intent": "parcels in City 7"})):
        fuller = await answer(data, **{"budget": None} | options)
        assert estimate(fuller.text) > 800


async def test_a_budget_in_the_settings_is_used_in_full(start):
    reach = await start(results={"budget": 2000}, tools={"rows": {"mock": {"data": table(3000)}}})
    assert estimate((await (await reach.session()).call("rows")).text) > 1500
