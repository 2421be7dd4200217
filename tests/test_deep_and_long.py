"""What is too deep or too long for the libraries beneath Reach is refused in its own words."""

import pytest
from aiohttp import web

from tests.support.serving import upstream

TREE = {"type": "array", "items": {"$ref": "#"}}


def nested(depth, kind="application/json"):
    async def answer(_):
        return web.Response(text="[" * depth + "]" * depth, content_type=kind)

    return upstream(answer)


@pytest.mark.parametrize(("depth", "code"), [(100, None), (700, "too_large")])
@pytest.mark.parametrize("settings", [{"output": TREE}, {"drop": ["id"]}], ids=["schema", "drop"])
async def test_a_deep_result_is_refused_before_anything_walks_it(start, settings, depth, code):
    async with nested(depth) as url:
        reach = await start(tools={"tree": {"http": {"method": "GET", "url": url}, **settings}})
        outcome = await (await reach.session()).call("tree")
    assert (outcome.error and outcome.error.code, outcome.executed) == (code, "yes")


async def test_deep_json_within_a_text_stays_text(start):
    async with nested(700, "text/plain") as url:
        reach = await start(tools={"tree": {"http": {"method": "GET", "url": url}, "drop": ["id"]}})
        session = await reach.session()
        assert (await session.call("tree", save_as="tree")).ok
    assert (await session.read("tree", fields="id")).error.code == "invalid_params"


async def test_a_write_whose_url_is_too_long_did_not_run(start):
    async with nested(1) as url:
        tool = {"effect": "write", "input": {"properties": {"q": {}}}, "http": {"method": "GET", "url": url}}
        outcome = await (await (await start(tools={"note": tool})).session()).call("note", {"q": "x" * 70_000})
    assert (outcome.error.code, outcome.executed) == ("invalid_params", "no")
