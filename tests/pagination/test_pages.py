import json

import pytest
from aiohttp import web

from tests.support.serving import upstream

ROWS = [{"id": number} for number in range(1, 26)]
NUMBER, TEXT = {"type": "integer"}, {"type": "string"}


def linked(request, at, rows, more):
    following = request.url.update_query(page=at // 10 + 2)
    return rows, {"Link": f'<{following}>; rel="next"' if more else '</rows?page=1>; rel="first"'}


STYLES = {
    "link": ({"page": NUMBER}, linked),
    "link without an argument": ({}, linked),
    "opaque url": ({}, lambda _, at, rows, more: ({"value": rows, "@odata.nextLink": more and f"?at={at + 10}"}, {})),
    "url beneath": ({}, lambda _, at, rows, more: ({"value": rows, "nextRecordsUrl": more and f"/rows/{at + 10}"}, {})),
    "cursor": (
        {"cursor": TEXT},
        lambda _, at, rows, more: ({"value": rows, "meta": {"next_cursor": more and str(at + 10)}}, {}),
    ),
    "cursor in a header": (
        {"cursor": TEXT},
        lambda _, at, rows, more: (rows, {"X-Next-Cursor": str(at + 10)} if more else {}),
    ),
    "last id": ({"starting_after": NUMBER}, lambda _, at, rows, more: ({"value": rows, "has_more": bool(more)}, {})),
    "page and total": ({"page": NUMBER}, lambda _, at, rows, more: (rows, {"X-Total-Count": "25"})),
    "page count": ({"page": NUMBER}, lambda _, at, rows, more: ({"value": rows, "total_pages": 3}, {})),
    "offset and total": ({"offset": NUMBER}, lambda _, at, rows, more: ({"value": rows, "total": 25}, {})),
}


def position(request):
    query = request.query
    if "page" in query:
        return (int(query["page"]) - 1) * 10
    given = [query[name] for name in ("at", "cursor", "offset", "starting_after") if name in query]
    return int(given[0] if given else request.path.removeprefix("/rows").strip("/") or 0)


@pytest.fixture
async def api():
    """A back end with 25 rows in pages of 10. Its `answer` writes a page, and its `requests` are those it has had."""

    class Api:
        answer = staticmethod(linked)

    async def handler(request):
        Api.requests.append(request)
        at = position(request)
        body, headers = Api.answer(request, at, ROWS[at : at + 10], at + 10 < len(ROWS) or None)
        return web.json_response(body, headers=headers)

    async with upstream(handler) as Api.url:
        Api.requests = []
        yield Api


@pytest.fixture
def opened(start, api):
    async def opened(arguments, *, grant=None, http=(), context=None, **settings):
        schema = {"type": "object", "properties": arguments}
        tool = {"input": schema, "http": {"url": f"{api.url}/rows", "credential": "key", **dict(http)}, **settings}
        reach = await start(
            tools={"rows": tool},
            credentials={"key": {"bearer": "a-secret-for-tests"}},
            agents={"bot": {"grants": [{"tools": ["rows"], **(grant or {})}]}},
        )
        return await reach.session(agent="bot", context=context)

    return opened


def rows_of(outcome):
    return outcome.data["value"] if isinstance(outcome.data, dict) else outcome.data


@pytest.mark.parametrize("style", STYLES)
async def test_a_page_says_so_and_all_pages_are_joined(opened, api, style):
    arguments, api.answer = STYLES[style]
    session = await opened(arguments)
    first = await session.call("rows")
    assert [caveat.kind for caveat in first.caveats] == ["page"]
    assert '{"_pages":"all"}' in first.text
    assert ("10 of 25 rows" in first.text) == ("total" in style)

    whole = await session.use("rows", {"_pages": "all"})
    # Where nothing says whether the numbers start at 0 or 1, one more request finds out.
    requests = 5 if style in ("page and total", "page count") else 4
    assert (rows_of(whole), whole.warnings, len(api.requests)) == (ROWS, [], requests)

    two = await session.call("rows", pages=2)
    assert rows_of(two) == ROWS[:20]
    assert "more follow" in two.text
    if arguments:
        rest = await session.use("rows", json.loads(two.warnings[0].partition("again with ")[2].rstrip(".")))
        assert rows_of(rest) == ROWS[20:]
        assert [caveat.kind for caveat in rest.caveats] == ["page"]


@pytest.mark.parametrize("first_page", [0, 1])
async def test_pages_without_a_total_are_read_to_the_end_wherever_their_numbers_start(start, first_page):
    reach = await start()

    @reach.tool(effect="read")
    def rows(page: int | None = None) -> str:
        at = 0 if page is None else (page - first_page) * 10
        return json.dumps(ROWS[at : at + 10])

    outcome = await (await reach.session()).call("rows", pages="all")
    assert (outcome.data, outcome.warnings) == (ROWS, [])


@pytest.mark.parametrize("first_page", [0, 1])
@pytest.mark.parametrize("length", [15, 25])
@pytest.mark.parametrize("sign", ["total_pages", "total", "has_more"])
async def test_no_page_is_skipped_or_repeated_wherever_the_numbers_start(start, first_page, length, sign):
    reach, asked = await start(), []

    @reach.tool(effect="read")
    def rows(page: int | None = None) -> dict:
        asked.append(page)
        at = 0 if page is None else (page - first_page) * 10
        signs = {"total_pages": length // 10 + 1, "total": length, "has_more": at + 10 < length}
        return {"value": [row | {"views": len(asked)} for row in ROWS[:length][at : at + 10]], sign: signs[sign]}

    session = await reach.session()
    whole = await session.call("rows", pages="all")
    assert ([row["id"] for row in rows_of(whole)], whole.warnings) == (list(range(1, length + 1)), [])
    assert '{"page":2}, or {"page":1} if pages count from 0' in (await session.call("rows")).text
    if sign != "has_more":
        from_one = await session.call("rows", {"page": 1}, pages="all")
        assert [caveat.kind for caveat in from_one.caveats] == ([] if first_page else ["page"])


@pytest.mark.parametrize(
    "body", [{"items": [1, 2], "total": 250}, {"tags": ["a"], "next": "/rows-2"}, {"tags": ["a"], "next": "Tuesday"}]
)
async def test_a_record_is_not_taken_for_a_page(opened, api, body):
    api.answer = lambda *_: (body, {})
    outcome = await (await opened({})).call("rows", pages="all")
    assert (outcome.data, outcome.warnings, len(api.requests)) == (body, [], 1)


async def test_a_list_of_items_with_a_bare_next_link_is_a_page(opened, api):
    api.answer = lambda *_: ({"items": ROWS[:10], "next": "/second.json"}, {})
    outcome = await (await opened({})).call("rows", pages="all")
    assert [caveat.kind for caveat in outcome.caveats] == ["page"]
    assert "more follow" in outcome.text


async def test_unusual_names_are_set_with_paginate(opened, api):
    api.answer = lambda _, at, rows, more: ({"value": rows, "resume": more and at + 10}, {"Rows": "25"})
    session = await opened({"at": NUMBER}, paginate={"next_cursor": "resume", "cursor": "at", "total": "header:Rows"})
    assert "10 of 25 rows" in (await session.call("rows")).text
    assert (await session.call("rows", pages="all")).data == {"value": ROWS, "resume": None}


async def test_a_cursor_outside_the_envelope_is_found(opened, api):
    api.answer = lambda _, at, rows, more: ({"code": 0, "data": rows, "next_cursor": more and str(at + 10)}, {})
    session = await opened({"cursor": TEXT}, http={"envelope": {"code": "code", "ok": 0, "data": "data"}})
    assert (await session.call("rows", pages="all")).data == ROWS


async def test_what_comes_beside_the_rows_is_joined_too(opened, api):
    def answer(_, at, rows, more):
        following = {"paging": {"next": {"after": str(at + 10)}}} if more else {}
        return {"data": rows, "columns": ["id"], "includes": {"users": [at]}, **following}, {}

    api.answer = lambda request, at, *_: answer(
        request, at := int(request.query.get("after", 0)), ROWS[at : at + 10], at < 20
    )
    outcome = await (await opened({"after": TEXT})).call("rows", pages="all")
    assert outcome.data == {"data": ROWS, "columns": ["id"], "includes": {"users": [0, 10, 20]}}


async def test_a_link_leads_neither_to_another_origin_nor_to_another_endpoint(opened, api):
    elsewhere = []

    async def other(request):
        elsewhere.append(request)
        return web.json_response([])

    session = await opened({})
    async with upstream(other) as url:
        for link, cause in (
            (f"{url}/rows?at=10", "origin"),
            ("/admin?at=10", "endpoint"),
            ("/rows/%2e%2e/a", "endpoint"),
        ):
            api.answer = lambda _, at, rows, more, link=link: (rows, {"Link": f'<{link}>; rel="next"'})
            outcome = await session.call("rows", pages="all")
            assert outcome.data == ROWS[:10]
            assert f"another {cause}" in outcome.text
    assert (elsewhere, len(api.requests)) == ([], 3)


@pytest.mark.parametrize(
    ("grant", "cause"), [({"where": {"page": {"max": 2}}}, "not allowed"), ({"rate": "2/minute"}, "used up")]
)
async def test_each_page_passes_the_grant(opened, api, grant, cause):
    outcome = await (await opened({"page": NUMBER}, grant=grant)).call("rows", {"page": 1}, pages="all")
    assert (outcome.data, len(api.requests)) == (ROWS[:20], 2)
    assert cause in outcome.text
    assert '{"page":3,"_pages":"all"}' in outcome.text


async def test_a_link_cannot_drop_a_bound_argument(opened, api):
    api.answer = lambda _, at, rows, more: ({"value": rows, "next": more and f"/rows?at={at + 10}"}, {})
    session = await opened({"shop": TEXT}, grant={"bind": {"shop": {"context": "shop"}}}, context={"shop": "mine"})
    assert rows_of(await session.call("rows", pages="all")) == ROWS
    assert [request.query["shop"] for request in api.requests] == ["mine"] * 3


async def test_pages_that_go_round_in_a_circle_stop(opened, api):
    api.answer = lambda _, at, rows, more: ({"value": rows, "next_cursor": "10" if at != 10 else "20"}, {})
    outcome = await (await opened({"cursor": TEXT})).call("rows", pages="all")
    assert rows_of(outcome) == ROWS
    assert "leads back" in outcome.text


async def test_all_means_at_most_a_hundred_pages(opened, api):
    api.answer = lambda _, at, rows, more: ({"value": [at], "next_cursor": str(at + 1)}, {})
    outcome = await (await opened({"cursor": TEXT})).call("rows", pages="all")
    assert rows_of(outcome) == list(range(100))
    assert '{"cursor":"100","_pages":"all"}' in outcome.text


async def test_pages_share_the_budget_of_their_request(opened, api, monkeypatch):
    monkeypatch.setattr("agentreach.core.limits.REQUEST_OPERATIONS", 1)
    outcome = await (await opened({"page": NUMBER})).call("rows", pages="all")
    assert outcome.data == ROWS[:20]
    assert "One request may have" in outcome.text


async def test_masks_hold_on_every_page_and_a_masked_cursor_still_leads_on(opened, api):
    arguments, api.answer = STYLES["cursor"]
    outcome = await (await opened(arguments, mask=[{"fields": ["id", "next_cursor"]}])).call("rows", pages="all")
    assert rows_of(outcome) == [{"id": "[masked]"}] * 25


@pytest.mark.parametrize("pages", [None, 2])
@pytest.mark.parametrize("width", [2, 12])
async def test_a_caveat_does_not_advise_passing_a_masked_cursor(opened, api, pages, width):
    api.answer = lambda _, at, rows, more: ({"value": rows, "next_cursor": more and f"{at + 10:0{width}}"}, {})
    outcome = await (await opened({"cursor": TEXT}, mask=[{"fields": ["next_cursor"]}])).call("rows", pages=pages)
    (said,) = [caveat.message for caveat in outcome.caveats if caveat.kind == "page"]
    assert said.endswith("is hidden, so only _pages can follow it.")
    assert '"cursor"' not in outcome.text


async def test_a_masked_cursor_that_is_copied_is_refused(opened, api):
    arguments, api.answer = STYLES["cursor"]
    session = await opened(arguments, mask=[{"fields": ["next_cursor"]}])
    copied = await session.call("rows", {"cursor": (await session.call("rows")).data["meta"]["next_cursor"]})
    assert "'cursor' is [masked]" in copied.error.message


async def test_one_approval_covers_the_pages_that_its_reason_names(opened):
    session = await opened({"page": NUMBER}, confirm=True)
    held = await session.call("rows", pages=3)
    assert "up to 3 pages" in held.approval.reason
    assert (await session.approve(held.approval.id)).data == ROWS


async def test_the_cache_tells_one_page_from_all(opened):
    session = await opened({"page": NUMBER}, cache=60)
    await session.call("rows", {"page": 2})
    assert [len((await session.call("rows", pages=pages)).data) for pages in (1, "all", 1, "all")] == [10, 25, 10, 25]


async def test_a_plan_and_the_calling_tools_take_pages_and_the_host_caps_them(opened):
    session = await opened({"page": NUMBER})
    plan = await session.run([{"id": "a", "tool": "rows", "arguments": {"_pages": "all"}}])
    assert plan.data == {"a": ROWS}
    for given in ({"_pages": "all"}, {"arguments": {"_pages": "3"}}):
        assert (await session.use("call_read_tool", {"tool": "rows", **given})).data == ROWS
    assert (await session.use("rows", {"_pages": "all"}, pages=2)).data == ROWS[:20]


@pytest.mark.parametrize(("pages", "method"), [(0, "GET"), (101, "GET"), ("many", "GET"), (True, "GET"), (2, "POST")])
async def test_a_bad_count_or_a_write_is_refused_before_anything_is_sent(opened, api, pages, method):
    outcome = await (await opened({}, http={"method": method})).call("rows", pages=pages)
    assert (outcome.error.code, api.requests) == ("invalid_params", [])
