"""Descriptions as people really publish them, for which a literal reading allows no valid call."""

import pytest

from tests.adapters.http.support import STRING, components, operation, parameter, post, record, ref

CLOSED = {"additionalProperties": False}
KIND = {"discriminator": {"propertyName": "kind"}}
LIVES, TRICKS = record("lives", lives={"type": "integer"}), record("tricks", tricks=STRING)
CHILDREN = {"Cat": {"allOf": [ref("Pet"), LIVES]}, "Dog": {"allOf": [ref("Pet"), TRICKS]}}
CHOICE = {"oneOf": [ref("Cat"), ref("Dog")]}
CAT = {"kind": "Cat", "lives": 9}

FAMILIES = {
    "a parent that lists its children": {"Pet": record("kind", kind=STRING) | KIND | CHOICE, **CHILDREN},
    "a closed parent that lists them": {"Pet": record("kind", kind=STRING) | KIND | CHOICE | CLOSED, **CHILDREN},
    "closed branches without the discriminator": {"Pet": KIND | CHOICE, "Cat": LIVES | CLOSED, "Dog": TRICKS | CLOSED},
    "a closed parent alone": {"Pet": record("kind", kind=STRING) | KIND | CLOSED, **CHILDREN},
    "allOf over closed objects": {"Pet": {"allOf": [record(kind=STRING) | CLOSED, ref("Cat")]}, "Cat": LIVES | CLOSED},
}


@pytest.mark.parametrize("schemas", FAMILIES.values(), ids=FAMILIES)
async def test_a_composed_object_can_be_sent_and_is_still_checked(api, server, schemas):
    imported = await api(post(body=record("pet", pet=ref("Pet"))), top=components(**schemas))

    assert (await imported.call(pet=CAT)).ok
    assert server.last.json == {"pet": CAT}
    assert (await imported.call(pet={"kind": [], "colour": "red"})).error.code == "invalid_params"


@pytest.mark.parametrize("discriminator", [KIND, {"discriminator": "kind"}])
async def test_a_body_with_a_discriminator_takes_the_fields_of_its_subtypes(api, server, discriminator):
    pet = record("kind", kind=STRING) | discriminator
    imported = await api(post(body=ref("Pet")), top=components(Pet=pet, **CHILDREN))

    assert (await imported.call(**CAT)).ok
    assert server.last.json == CAT
    assert (await imported.call(kind="Cat", lives="many")).error.code == "invalid_params"


async def test_a_closed_parent_may_hold_its_own_child(api, server):
    child = {"allOf": [ref("Node"), record(size={"type": "integer"})]}
    imported = await api(post(body=record(root=child)), top=components(Node=record(child=child) | CLOSED))

    assert (await imported.call(root={"size": 1, "child": {"size": 2}})).ok
    assert not (await imported.call(root={"size": 1, "child": {"sise": 2}})).ok


async def test_an_integer_with_a_text_enum_takes_the_numbers(api, server):
    imported = await api(post(body=record(flag={"type": "integer", "enum": ["0", "1"]})))

    assert (await imported.call(flag=1)).ok
    assert server.last.json == {"flag": 1}
    assert (await imported.call(flag=2)).error.code == "invalid_params"


@pytest.fixture(params=["openapi", "http"])
def named(request, api, http):
    async def named(pattern):
        schema = {"type": "string", "pattern": pattern}
        if request.param == "http":
            return await http("/v1/{name}", tool={"input": {"properties": {"name": schema}}})
        return (await api({"/v1/{name}": {"get": operation(parameter("name", "path", schema=schema))}})).call

    return named


@pytest.mark.parametrize(
    ("pattern", "value", "target"),
    [
        ("shelves/[^/]+", "shelves/7", "/v1/shelves/7"),
        ("^shelves/[^/]+$", "shelves/a b?%2e", "/v1/shelves/a%20b%3F%252e"),
        ("shelves/[^/]+", "shelves/7/books", "/v1/shelves%2F7%2Fbooks"),
        ("[a-z/]+", "group/project", "/v1/group%2Fproject"),
        ("arn:aws:role/.+", "arn:aws:role/a", "/v1/arn%3Aaws%3Arole%2Fa"),
    ],
)
async def test_a_path_value_keeps_the_slashes_that_its_pattern_spells(named, server, pattern, value, target):
    assert (await (await named(pattern))(name=value)).ok
    assert server.last.target == target


async def test_a_path_value_with_slashes_cannot_climb(named, server):
    call = await named("shelves/.*")
    for value in ("shelves/..", "shelves/../admin", "shelves/./7", "shelves/"):
        assert (await call(name=value)).error.code == "invalid_params"
    assert not server.seen


async def test_a_placeholder_takes_its_arguments_default(http, server):
    properties = {"lang": {"default": "en"}, "limit": {"default": 0}, "other": {"default": 1}}
    call = await http("/{lang}/news?limit={limit}", tool={"input": {"properties": properties}})

    await call()
    await call(lang="de", limit=5)

    assert [seen.target for seen in server.seen] == ["/en/news?limit=0", "/de/news?limit=5"]


async def test_an_empty_success_gives_its_status_and_what_that_means(api, http, server):
    server.reply(status=204)
    imported = await api(post(responses={"204": {"description": "The order was cancelled"}}))

    assert (await imported.call()).text == '{"status":204,"meaning":"The order was cancelled"}'
    assert (await (await http())()).text == '{"status":204}'
