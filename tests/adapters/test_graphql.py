import json

import pytest
from aiohttp import web
from graphql import introspection_from_schema

from agentreach import Reach
from tests.support.docs import examples
from tests.support.serving import upstream
from tests.support.shops.graphql import SCHEMA, SDL, GraphQlShop

ORDER = {"id": "1", "status": "OPEN", "note": None}


@pytest.fixture
async def shop():
    shop = GraphQlShop()
    async with upstream(shop) as shop.url:
        yield shop


@pytest.fixture
def connect(start, shop):
    async def connect(settings=(), **sections):
        reach = await start(
            store="memory", sources={"shop": {"graphql": {"url": shop.url, **dict(settings)}}}, **sections
        )
        await reach.ready()
        return await reach.session()

    return connect


async def test_arguments_travel_as_variables_and_a_mutation_is_no_read(connect, shop):
    session, note = await connect(), '") { id } deleteOrder(id: "1'

    assert (await session.call("shop_order", {"id": 1})).data == ORDER
    assert (await session.call("shop_addNote", {"id": "1", "note": note})).data["order"]["note"] == note
    assert "deleteOrder" not in shop.bodies[-1]["query"]
    assert (await session.call("shop_refund")).ok
    sent = len(shop.bodies)
    assert not (await session.call("shop_deleteOrder", {"id": "1"})).ok
    assert len(shop.bodies) == sent


@pytest.mark.parametrize(
    "fields", ["id customer { name }", "{id, customer{name}}", "id,customer.name", ["id", "customer.name"]]
)
async def test_fields_chooses_what_comes_back(connect, fields):
    outcome = await (await connect()).call("shop_order", {"id": "1", "fields": fields})

    assert outcome.data == {"id": "1", "customer": {"name": "Ann"}}


async def test_bad_fields_are_refused_unsent_and_masks_hold(connect, shop):
    session = await connect(mask=[{"fields": ["ssn"]}])
    for fields, said in {
        "customer { x: ssn }": "no aliases",
        "... on Order { customer { ... { x: ssn } } }": "no aliases",
        'id } mutation { deleteOrder(id: "1")': "one selection",
        "id } }": "not a GraphQL selection",
        "stauts": "Did you mean 'status'",
        "customer": "Customer { name, ssn }",
        "...Other": "Unknown fragment",
        "id " * 3000: "tokens",
    }.items():
        error = (await session.call("shop_order", {"id": "1", "fields": fields})).error
        assert (error.code, said in error.message) == ("invalid_params", True), error

    assert len(shop.bodies) == 1
    masked = await session.call("shop_order", {"id": "1", "fields": "customer.ssn"})
    assert masked.data == {"customer": {"ssn": "[masked]"}}


async def test_errors_are_a_caveat_beside_data_and_a_failure_without(connect):
    session = await connect()

    partial = await session.call("shop_order", {"id": "13"})
    assert partial.data == {**ORDER, "id": "13"}
    assert "no such order (at order.note)" in partial.warnings[0]
    assert "no such order" in (await session.call("shop_refuse")).error.message


async def test_a_page_of_a_connection_says_how_to_get_the_next(connect):
    session = await connect()

    first = await session.call("shop_orders", {"filter": {"or": [{"status": "OPEN"}]}, "fields": "nodes.id"})
    last = await session.call("shop_orders", {"after": "1"})

    assert first.data == {"nodes": [{"id": "1"}]}
    assert ['{"after":"1","_pages":"all"}' in each for each in first.warnings] == [True]
    assert (last.data["nodes"], last.warnings) == (
        [{**ORDER, "id": "2"}],
        ["This is one page of several (1 of 2 rows)."],
    )
    assert [each["__typename"] for each in (await session.call("shop_search")).data] == ["Order", "Customer"]


@pytest.mark.parametrize("fields", ["nodes.id", "nodes.id totalCount", "nodes.id pageInfo.hasNextPage"])
async def test_the_pages_of_a_connection_are_joined(connect, fields):
    whole = await (await connect()).use("shop_orders", {"fields": fields, "_pages": "all"})

    assert (whole.data["nodes"], whole.warnings) == ([{"id": "1"}, {"id": "2"}], [])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", [SDL, json.dumps({"data": introspection_from_schema(SCHEMA)})], ids=["sdl", "json"])
async def test_a_schema_file_stands_in_for_introspection(connect, shop, tmp_path, text, encoding):
    (file := tmp_path / "schema").write_text(text, encoding, newline="\r\n")

    assert (await (await connect({"schema": str(file)})).call("shop_order", {"id": "1"})).data == ORDER
    assert len(shop.bodies) == 1


@pytest.mark.parametrize(
    ("status", "body", "code", "executed"),
    [
        (400, '{"errors": [{"message": "bad note"}]}', "upstream_error", "no"),
        (200, '{"errors": [{"message": "bad note"}], "data": null}', "upstream_error", "yes"),
        (200, "<html>bad note</html>", "outcome_unknown", "unknown"),
    ],
)
async def test_a_failed_mutation_says_whether_it_ran(connect, tmp_path, status, body, code, executed):
    async def answer(_):
        return web.Response(status=status, text=body)

    (file := tmp_path / "schema").write_text(SDL)
    async with upstream(answer) as url:
        error = (await (await connect({"url": url, "schema": str(file)})).call("shop_addNote", {"id": "1"})).error

    assert (error.code, error.executed) == (code, executed)


async def test_the_manuals_example_sends_its_credential(shop, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "shop-token-1")
    (text,) = examples("docs/adapters/graphql.md", "yaml")
    (config := tmp_path / "reach.yaml").write_text(text.replace("https://shop.example.com", shop.url))
    async with Reach.from_file(config, routing={"model": "none"}) as reach:
        await reach.ready()
        assert (await (await reach.session()).call("shop_order", {"id": "1"})).data == ORDER

    assert [headers["authorization"] for headers in shop.requests] == ["Bearer shop-token-1"] * 2
