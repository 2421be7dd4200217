from datetime import UTC, datetime
from decimal import Decimal

import jsonschema_rs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentreach import ConfigError, Reach
from agentreach.testing import FakeClock
from tests.support.docs import examples

INTEGER, STRING = {"type": "integer"}, {"type": "string"}
DATE = {"type": "string", "format": "date"}
PET = {
    "oneOf": [
        {"properties": {"kind": {"const": "cat"}, "lives": INTEGER}, "required": ["kind"], "type": "object"},
        {
            "properties": {"kind": {"const": "dog"}, "lives": {"type": "boolean"}},
            "required": ["kind"],
            "type": "object",
        },
    ]
}
DEFINITIONS = {
    "node": {
        "type": "object",
        "properties": {"size": INTEGER, "next": {"anyOf": [{"$ref": "#/$defs/node"}, {"type": "null"}]}},
        "additionalProperties": False,
    }
}
NODE = {"$ref": "#/$defs/node"}
LATE_ON_MARCH_4 = datetime(2026, 3, 4, 20, tzinfo=UTC).timestamp()


@pytest.fixture
def echo(start):
    """Opens a session on one tool, `echo`, which answers with the arguments that reached it."""

    async def echo(properties, *, required=(), tool=(), context=None, agent=None, **sections):
        reach = await start(store="memory", clock=FakeClock(LATE_ON_MARCH_4), **sections)
        schema = {"type": "object", "properties": properties, "required": list(required), "$defs": DEFINITIONS}

        @reach.tool(**{"name": "echo", "effect": "read", "input": schema, **dict(tool)})
        async def _(**arguments):
            return arguments

        return await reach.session(agent=agent, context=context)

    return echo


@pytest.mark.parametrize(
    ("schema", "sent", "received"),
    [
        ({"type": "object"}, '{"city":"Oslo，"}', {"city": "Oslo，"}),
        (INTEGER, "7", 7),
        (INTEGER, "7.0", 7),
        (INTEGER, "１２", 12),
        (INTEGER, "9223372036854775783", 9223372036854775783),
        ({"type": "number"}, "1234567890123456789.10", Decimal("1234567890123456789.10")),
        ({"type": "boolean"}, "False", False),
        (STRING, 420, "420"),
        ({"type": "string", "pattern": "^[0-9]+$"}, "００４", "004"),
        ({"type": "string", "enum": ["OPEN", "None"]}, "none", "None"),
        ({"enum": [1, 2]}, "2", 2),
        ({"anyOf": [INTEGER, {"type": "null"}]}, "null", None),
        ({"type": "array", "items": INTEGER}, '["1", 2]', [1, 2]),
        (NODE, {"next": '{"next": {"size": "3"}, "size": null}'}, {"next": {"next": {"size": 3}}}),
        (PET, {"kind": "Cat", "lives": "9"}, {"kind": "cat", "lives": 9}),
        (DATE, "2026年3月9日", "2026-03-09"),
        (DATE, "2026-03-09T00:00:00Z", "2026-03-09"),
        ({"anyOf": [DATE, {"type": "null"}]}, "tomorrow", "2026-03-05"),
        ({"type": "string", "format": "time"}, "3pm", "15:00:00"),
        ({"type": "string", "format": "phone"}, "+1 (415) 555-0123", "+14155550123"),
        ({"type": "string", "format": "email"}, "Ann <ann@Example.com>", "ann@example.com"),
        ({"type": "number", "format": "amount"}, "$1,200.50", 1200.5),
        ({"anyOf": [INTEGER, {"type": "null"}], "format": "amount"}, "两万五", 25000),
    ],
)
async def test_a_failing_value_with_one_reading_is_repaired_and_reported(echo, schema, sent, received):
    outcome = await (await echo({"x": schema})).call("echo", {"x": sent})
    assert repr(outcome.data) == repr({"x": received})
    assert outcome.warnings
    assert all(warning.startswith("'x") for warning in outcome.warnings)


@pytest.mark.parametrize(
    ("schema", "sent", "told"),
    [
        (INTEGER, "7.5", "'x' must be an integer, but is \"7.5\""),
        (INTEGER, "seven", "'x' must be an integer"),
        (INTEGER, "007", "'x' must be an integer"),
        (INTEGER, "1e999999", "'x' must be an integer"),
        pytest.param(INTEGER, "x" * 100_000, "but is a text of 100,000 characters", id="huge"),
        (STRING, 1.1, "'x' must be a string"),
        ({"type": "integer", "minimum": 10}, "7", "'x' must be at least 10"),
        ({"type": "object"}, '{"a": 1, "a": 2}', "'x' must be an object"),
        ({"type": "object"}, '{"amount": 10', "'x' must be an object"),
        ({"type": "object", "additionalProperties": STRING}, {"a": None}, "'x.a' must be a string"),
        ({"type": "array", "items": INTEGER}, [1, None], "'x[1]' must be an integer"),
        ({"type": "array", "items": INTEGER}, ["a"] * 6000, "There are more such problems"),
        ({"type": "array", "items": INTEGER}, ["a"] * 500_000, "'x[0]' must be an integer"),
        ({"enum": ["mb", "MB"]}, "Mb", 'one of "mb", "MB"'),
        ({"anyOf": [DATE, INTEGER]}, "20260309", "'x' must"),
        ({"anyOf": [INTEGER, {"type": "null"}]}, "many", "be an integer or be null"),
        (PET, {"kind": "dog", "lives": 3}, "'x.lives' must be true or false"),
        (NODE, {"next": {"sise": 1}}, "no argument 'x.next.sise'. Did you mean 'size'?"),
        (DATE, "05/06/2026", "ambiguous, and could be 2026-05-06 or 2026-06-05"),
        ({"anyOf": [DATE, {"type": "null"}]}, "05/06/2026", "ambiguous"),
        ({"type": "string", "format": "uuid"}, "12", 'be in the format "uuid"'),
    ],
)
async def test_any_other_failing_value_is_refused_briefly_by_name(echo, schema, sent, told):
    error = (await (await echo({"x": schema})).call("echo", {"x": sent})).error
    assert (error.code, error.executed) == ("invalid_params", "no")
    assert told in error.message
    assert len(error.message) < 700


@pytest.mark.parametrize(
    ("schema", "values"),
    [
        (STRING, ["00420", "true", "[1]", "null", "", "１２"]),
        ({"type": ["string", "integer", "null"]}, ["7", None, 9223372036854775783]),
        ({"type": "string", "format": "phone", "pattern": "^[0-9-]+$"}, ["138-0013-8000"]),
        ({"type": "string", "format": "phone"}, ["13800138000", "+8613800138000"]),
        ({"type": "string", "format": "date-time"}, ["2026-03-09T15:00:00.123456789Z"]),
    ],
)
async def test_a_valid_value_passes_untouched(echo, schema, values):
    session = await echo({"x": schema})
    for value in values:
        outcome = await session.call("echo", {"x": value})
        assert (outcome.data, outcome.warnings) == ({"x": value}, [])


async def test_repair_never_changes_a_valid_value(start):
    leaves = [STRING, INTEGER, DATE, {"type": "number"}, {"type": "boolean"}, {"type": "null"}, {"enum": ["a", "A", 1]}]
    schemas = st.recursive(
        st.sampled_from(leaves),
        lambda inner: (
            st.builds(lambda items: {"type": "array", "items": items}, inner)
            | st.builds(lambda a: {"type": "object", "properties": {"a": a}}, inner)
            | st.dictionaries(st.sampled_from(["anyOf", "oneOf"]), st.lists(inner, min_size=1, max_size=3), min_size=1)
        ),
        max_leaves=5,
    )
    values = st.recursive(
        st.sampled_from([None, True, 1, 1.5, "1", "true", "null", "", "a", "A", "[1]", "today", "2026-03-09", "１"]),
        lambda inner: st.lists(inner, max_size=2) | st.fixed_dictionaries({"a": inner}),
        max_leaves=3,
    )
    cases = []

    @settings(max_examples=200)
    @given(schemas, st.lists(values, min_size=4, max_size=4))
    def collect(schema, sent):
        cases.append((schema, sent))

    async def answer(**arguments):
        return arguments

    collect()
    reach = await start(store="memory")
    session = await reach.session()
    for index, (schema, sent) in enumerate(cases):
        reach.tool(name=f"t{index}", effect="read", input={"properties": {"x": schema, "n": INTEGER}})(answer)
        fits = jsonschema_rs.validator_for(schema, validate_formats=True).is_valid
        for value in sent:
            # `n` always needs repair, so the valid values go through it too.
            outcome = await session.call(f"t{index}", {"x": value, "n": "1"})
            if fits(value):
                assert repr(outcome.data) == repr({"x": value, "n": 1}), schema
            elif outcome.ok:
                assert "x" not in outcome.data or fits(outcome.data["x"]), (schema, value)
                assert len(outcome.warnings) > 1
            else:
                assert outcome.error.code == "invalid_params", (schema, value)


@pytest.mark.parametrize("placeholder", [None, "", "N/A", "undefined", []])
async def test_a_placeholder_is_dropped_only_from_an_optional_field(echo, placeholder):
    session = await echo({"limit": INTEGER, "day": DATE, "id": {**INTEGER, "description": "Order"}}, required=["id"])
    outcome = await session.call("echo", {"id": 1, "limit": placeholder, "day": placeholder})
    assert (outcome.data, len(outcome.warnings)) == ({"id": 1}, 2)
    assert "'id' is required (integer: Order)" in (await session.call("echo", {"id": placeholder})).error.message


async def test_an_invented_argument_is_refused_with_the_nearest_real_name(echo):
    session = await echo({"order_id": STRING, "limit": INTEGER})
    for invented, told in [("orderId", "mean 'order_id'?"), ("id", "mean 'order_id'?"), ("zzz", '"order_id", "limit"')]:
        assert told in (await session.call("echo", {invented: "1"})).error.message


@pytest.mark.parametrize(
    ("input", "takes"),
    [
        (None, ""),
        ({"type": "object"}, "ab"),
        ({"properties": {"a": {}}, "additionalProperties": True}, "ab"),
        ({"allOf": [{"$ref": "#/$defs/x"}], "$defs": {"x": {"properties": {"a": {}}}}}, "a"),
    ],
)
async def test_a_tool_takes_unlisted_arguments_only_if_its_schema_says_so(start, input, takes):
    session = await (await start(tools={"get": {"input": input, "mock": {}}})).session()
    assert "".join([name for name in "ab" if (await session.call("get", {name: 1})).ok]) == takes


async def test_json_in_strings_cannot_pass_the_nesting_limit(echo):
    value = '{"next":' * 60 + "null" + "}" * 60
    for _ in range(60):
        value = {"next": value}
    assert (await (await echo({"x": NODE})).call("echo", {"x": value})).error.code == "too_large"


async def test_dates_and_phones_are_read_where_the_session_is(echo):
    fields = {"day": DATE, "at": {"type": "string", "format": "date-time"}, "to": {"type": "string", "format": "phone"}}
    session = await echo(fields, context={"timezone": "Asia/Shanghai", "region": "CN"})
    outcome = await session.call("echo", {"day": "后天", "at": "明天下午3点", "to": "138 0013 8000"})
    assert outcome.data == {"day": "2026-03-07", "at": "2026-03-06T15:00:00+08:00", "to": "+8613800138000"}
    assert "Asia/Shanghai" in " ".join(outcome.warnings)
    await session.update({"timezone": "Mars/Olympus"})
    assert "timezone" in (await session.call("echo", {"day": "后天"})).error.message


async def test_an_amount_in_another_currency_than_the_calls_is_refused(echo):
    session = await echo({"total": {"type": "number", "format": "amount"}, "currency": STRING})
    assert (await session.call("echo", {"total": "$5", "currency": "usd"})).data["total"] == 5
    assert "another currency" in (await session.call("echo", {"total": "$5", "currency": "EUR"})).error.message


async def test_normalize_reaches_into_lists_and_objects(echo):
    fields = {"legs": {"type": "array"}, "days": {"type": "array"}, "total": {"type": "number"}}
    session = await echo(fields, tool={"normalize": {"legs.day": "date", "days": "date", "total": "amount"}})
    outcome = await session.call("echo", {"legs": '[{"day": "today"}]', "days": '["明天"]', "total": "1.5k"})
    assert outcome.data == {"legs": [{"day": "2026-03-04"}], "days": ["2026-03-05"], "total": 1500}
    outcome = await session.call("echo", {"days": [20260309], "total": 5})
    assert (outcome.data, len(outcome.warnings)) == ({"days": ["2026-03-09"], "total": 5}, 1)
    assert "'days[0]' cannot be" in (await session.call("echo", {"days": ["05/06/2026"]})).error.message


async def test_the_users_normaliser_runs_once_and_not_again_after_approval(echo):
    fields = {"a": {"type": "string", "format": "tag"}, "b": STRING}
    tool = {"normalize": {"b": "tag"}, "confirm": True}
    session = await echo(fields, tool=tool, normalizers={"tag": lambda value: f"#{value}"})
    held = await session.call("echo", {"a": "x", "b": "y"})
    assert held.approval.arguments == (await session.approve(held.approval.id)).data == {"a": "#x", "b": "#y"}


async def test_the_manuals_normaliser_works_from_its_file(tmp_path):
    (tmp_path / "reach.yaml").write_text(examples("docs/arguments.md", "yaml", "Your own")[0])
    (tmp_path / "skus.py").write_text(examples("docs/arguments.md", "python", "Your own")[0])
    async with Reach.from_file(tmp_path / "reach.yaml", routing={"model": "none"}) as reach:
        session = await reach.session()
        assert '"AB-12"' in (await session.call("get_stock", {"sku": "ab 12"})).warnings[0]
        assert "two letters" in (await session.call("get_stock", {"sku": "?"})).error.message


def test_a_misnamed_normaliser_is_a_config_error():
    with pytest.raises(ConfigError, match=r"tools\.t\.normalize\.x: .*Did you mean 'date'"):
        Reach(tools={"t": {"normalize": {"x": "dates"}, "mock": {}}})
    with pytest.raises(ConfigError, match=r"normalizers\.x: .*file\.py:function"):
        Reach(normalizers={"x": "upper"})


async def test_the_hosts_values_are_never_echoed(echo):
    agents = {"bot": {"grants": [{"tools": ["echo"], "bind": {"user": {"context": "user"}}}]}}
    fields = {"user": {"type": "string", "maxLength": 5}}
    session = await echo(fields, tool={"confirm": True}, agent="bot", agents=agents, context={"user": 4711})
    held = await session.call("echo")
    assert "4711" not in " ".join([held.text, *held.warnings]).replace(held.approval.id, "")
    assert (await session.approve(held.approval.id)).data == {"user": "4711"}
    await session.update({"user": "secret-user"})
    message = (await session.call("echo", {"usr": 1})).error.message
    assert "The host's value" in message
    assert "secret-user" not in message
    assert "Did you mean" not in message


async def test_a_sources_broken_schema_spoils_only_its_own_tool(start, tmp_path):
    (tmp_path / "tools.py").write_text(
        "from agentreach import tool\n"
        "@tool(input={'properties': {'a': {'$ref': '#/nowhere'}}})\ndef get_bad(a=1): ...\n"
        "@tool\ndef get_good(): return 1\n"
    )
    session = await (await start(sources={"s": {"python": str(tmp_path / "tools.py")}})).session()
    error = (await session.call("s_get_bad")).error
    assert (error.executed, "not a valid JSON Schema" in error.message) == ("no", True)
    assert (await session.call("s_get_good")).data == 1


LOCAL = {"type": "string", "format": "date-time", "examples": ["2024-01-31T09:00:00"]}


@pytest.mark.parametrize(
    ("schema", "sent", "received"),
    [
        (LOCAL, "2026-03-09T15:00:00", "2026-03-09T15:00:00"),
        (LOCAL, "2026-03-09T15:00:00.250", "2026-03-09T15:00:00.250"),
        (LOCAL, "tomorrow at 3pm", "2026-03-05T15:00:00"),
        (LOCAL, "2026-03-09 15:00 +08:00", "2026-03-09T15:00:00+08:00"),
        (LOCAL, "2026-13-45T15:00:00", None),
        ({"type": "array", "items": LOCAL}, ["2026-03-09T15:00:00"], ["2026-03-09T15:00:00"]),
        (
            {"anyOf": [{"type": "string", "format": "date-time"}, {"type": "null"}], "example": "2024-01-31 09:00"},
            "2026-03-09 15:00",
            "2026-03-09 15:00",
        ),
        (LOCAL | {"examples": ["2024-01-31T09:00:00Z"]}, "2026-03-09T15:00:00", "2026-03-09T15:00:00+00:00"),
        (DATE | {"examples": ["12/31/2024"]}, "05/06/2026", "05/06/2026"),
        (DATE | {"examples": ["2024-12-31"]}, "2026-02-30", None),
        ({"type": "string", "format": "time", "examples": ["09:30"]}, "15:00", "15:00"),
    ],
)
async def test_a_value_shaped_like_the_example_is_sent_as_given(echo, schema, sent, received):
    outcome = await (await echo({"at": schema})).call("echo", {"at": sent})
    assert outcome.data == (received and {"at": received})
    assert received != sent or not outcome.warnings


async def test_an_empty_list_that_is_too_short_is_not_taken_for_no_filter(echo):
    session = await echo({"ids": {"type": "array", "minItems": 1}})
    assert "'ids' must have at least 1 item," in (await session.call("echo", {"ids": []})).text
