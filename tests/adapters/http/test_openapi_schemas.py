"""The schemas of imported operations."""

import jsonschema_rs
import pytest

from agentreach.core import codec
from tests.adapters.http.support import STRING, components, post, record, ref
from tests.support.records import records

TEAM = components(
    Team=record("name", name=STRING, members={"type": "array", "items": ref("Person")}),
    Person=record(age={"type": "integer"}, team=ref("Team")),
)


async def test_a_recursive_model_imports_and_validates_at_any_depth(api, server):
    shop = await api(post(body=ref("Team"), answer=ref("Team")), top=TEAM)
    server.answer = lambda _: server.last.json

    def team(age):
        return {
            "name": "a",
            "members": [{"team": {"name": "b", "members": [{"team": {"name": "c", "members": [{"age": age}]}}]}}],
        }

    outcome = await shop.call(**team(3))
    assert (outcome.data, outcome.warnings) == (team(3), [])
    assert (await shop.call(**team("old"))).error.code == "invalid_params"


async def test_a_nullable_enum_takes_null_in_and_out(api, server):
    sized = record("size", size={"type": "string", "enum": ["S", "M"], "nullable": True})
    server.answer = lambda _: server.last.json
    outcome = await (await api(post(body=sized, answer=sized))).call(size=None)
    assert (outcome.data, outcome.warnings) == ({"size": None}, [])


async def test_an_answer_that_departs_from_the_description_is_reported_to_the_operator_alone(api, server, caplog):
    server.answer = lambda _: {"nick": None}
    imported = await api(post(answer=record(nick=STRING)))

    outcomes = [await imported.call(), await imported.call()]

    assert [(outcome.text, outcome.warnings) for outcome in outcomes] == [('{"nick":null}', [])] * 2
    (audited,) = await records(imported.reach, trace_id=outcomes[1].trace_id)
    assert audited["departure"].endswith("output schema at nick: the value does not meet `type`")
    assert caplog.text.count("departs from its output schema") == 1


async def test_the_output_is_what_the_envelope_holds(api):
    shop = await api(post(answer={"allOf": [record(code={}, data={}), record(data=STRING)]}), envelope={})
    assert shop.tools["op"].output == STRING


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "number", "minimum": 0, "exclusiveMinimum": True}, 1, 0),
        ({"allOf": [ref("Person")], "nullable": True}, None, 1),
        ({**ref("Person"), "required": ["age"]}, {"age": 1}, {}),
        ({"type": ["string", "null"], "enum": ["S"]}, None, "L"),
        ({"type": "string", "enum": [1, True]}, "true", "2"),
        ({"oneOf": [record(a={}), record(b={})]}, {"a": 1}, 1),
        ({"type": "array", "items": [STRING], "minItems": "1"}, ["a", 1], [1]),
        ({"type": "String", "pattern": "(", "required": True, "description": 5}, "x", 1),
        ({"properties": {"id": {"required": True}, "$ref": STRING}}, {"id": 1}, {}),
        ({"allOf": [record(id={"readOnly": True}), {"required": ["id", "n"]}]}, {"n": 1}, {}),
    ],
)
async def test_older_and_careless_schemas_become_valid_and_keep_their_meaning(api, schema, good, bad):
    shop = await api(post(body=record(value=schema)), top=TEAM)
    validator = jsonschema_rs.Draft202012Validator(shop.tools["op"].input, offline=True)
    assert (validator.is_valid({"value": good}), validator.is_valid({"value": bad})) == (True, False)


async def test_the_fields_of_all_of_are_arguments_unless_read_only(api):
    pet = {"allOf": [ref("Base"), record("name", name=STRING)]}
    shop = await api(post(body=pet), top=components(Base=record("id", id={"readOnly": True}, kind=STRING)))
    assert (list(shop.tools["op"].input["properties"]), shop.tools["op"].input["required"]) == (
        ["kind", "name"],
        ["name"],
    )


async def test_a_long_chain_of_shared_models_stays_small(api):
    levels = {f"L{n}": record(left=ref(f"L{n + 1}"), right=ref(f"L{n + 1}")) for n in range(400)}
    shop = await api(post(body=ref("L0"), answer=ref("L0")), top=components(**levels, L400=STRING))
    tool = shop.tools["op"]
    assert len(codec.encode([tool.input, tool.output])) < 1_000_000
    assert (await shop.call(left={"right": {}})).ok
    assert not (await shop.call(left={"right": 1})).ok
