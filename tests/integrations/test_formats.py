import json
import re

import jsonschema_rs
import pytest

from agentreach import Reach, ReachError
from tests.support.serving import serving
from tests.support.tools import Probe

TEXT = {"type": "string"}


def shaped(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def closed(*required, **properties):
    return shaped(*required, **properties) | {"additionalProperties": False}


def chat_call(arguments, name="probe", id="c1"):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return {"id": id, "type": "function", "function": {"name": name, "arguments": text}}


@pytest.fixture
def probe():
    return Probe()


@pytest.fixture
def offering(start, probe):
    """A session whose one tool takes this schema, and that tool as OpenAI is shown it."""

    async def offering(schema, **settings):
        reach = await start()
        await reach.register(probe.named("probe", input=schema, **{"effect": "write", **settings}))
        session = await reach.session()
        return session, (await session.tools("openai"))[0]["function"]

    return offering


async def test_names_that_vendors_refuse_are_replaced_and_restored_at_any_depth(offering, probe):
    names = ["filter[x]", "DateSent<", "DateSent>", "订单号", "x" * 70]
    session, shown = await offering(
        shaped("订单号", **dict.fromkeys(names, TEXT), rows={"items": shaped(**{"a.b": TEXT})})
    )
    *aliases, _ = properties = shown["parameters"]["properties"]
    [inner] = properties["rows"]["items"]["properties"]
    assert all(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,63}", alias) for alias in [*aliases, inner])
    assert shown["parameters"]["required"] == [aliases[3]]
    await session.respond("openai", chat_call({**dict(zip(aliases, "abcde", strict=True)), "rows": [{inner: inner}]}))
    assert probe.calls == [{**dict(zip(names, "abcde", strict=True)), "rows": [{"a.b": inner}]}]


async def test_a_strict_models_nulls_are_read_as_left_out_unless_null_is_the_value(offering, probe):
    rows = {"type": "array", "items": closed("a", a=TEXT, b={"enum": ["x"], "type": "string", "default": "x"})}
    session, shown = await offering(shaped("rows", "owner", rows=rows, owner={"type": ["string", "null"]}, tag=TEXT))
    given = {"rows": [{"a": "1", "b": None}], "owner": None, "tag": None}
    assert shown["strict"] is True
    assert jsonschema_rs.is_valid(shown["parameters"], given)
    assert not jsonschema_rs.is_valid(shown["parameters"], {"rows": [], "owner": None})
    turn = await session.respond("openai", chat_call(given))
    assert probe.calls == [{"rows": [{"a": "1"}], "owner": None}]
    assert turn.outcomes[0].warnings == []


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "object"},
        shaped(a={"type": "object"}),
        shaped(a={}),
        shaped(a={"type": "array"}),
        shaped(a={"type": "string", "enum": ['12"', "30 cm"]}),
        shaped(a={"type": "string", "const": "two\nlines"}),
        shaped(clearable={"type": ["string", "null"]}),
        shaped(a={"anyOf": [closed(x=TEXT), closed(y=TEXT)]}),
        shaped(a={"type": "integer", "enum": list(range(300))}),
        shaped(a=TEXT) | {"additionalProperties": True},
        shaped(a=TEXT, b=TEXT) | {"not": {"required": ["a", "b"]}},
    ],
)
async def test_strict_mode_is_off_where_it_would_forbid_a_valid_call_or_be_refused(offering, schema):
    assert (await offering(schema))[1]["strict"] is False


async def test_a_root_union_becomes_one_object_and_is_still_enforced(offering, probe):
    choices = [closed("by", "id", by={"const": "id"}, id=TEXT), closed("by", "mail", by={"const": "mail"}, mail=TEXT)]
    session, shown = await offering({"type": "object", "oneOf": choices})
    schema = shown["parameters"]
    assert schema.keys() == {"type", "properties", "required", "description"}
    assert schema["required"] == ["by"]
    assert '(by="id", id) or (by="mail", mail)' in schema["description"]
    await session.respond("openai", [chat_call({"by": "id", "mail": "m"}), chat_call({"by": "mail", "mail": "m"})])
    assert probe.calls == [{"by": "mail", "mail": "m"}]


async def test_recursion_is_cut_without_forbidding_a_deep_value(offering, probe):
    node = closed("name", name=TEXT, children={"type": "array", "items": {"$ref": "#/$defs/node"}})
    session, shown = await offering({"type": "object", "$ref": "#/$defs/node", "$defs": {"node": node}})
    tree = {"name": "leaf"}
    for _ in range(6):
        tree = {"name": "branch", "children": [tree]}
    assert "$" not in json.dumps(shown)
    assert jsonschema_rs.is_valid(shown["parameters"], tree)
    await session.respond("openai", chat_call(tree))
    assert probe.calls == [tree]


async def test_references_that_double_at_each_level_stay_small(offering):
    levels = {f"d{n}": shaped(**{side: {"$ref": f"#/$defs/d{n + 1}"} for side in "ab"}) for n in range(20)}
    _, shown = await offering(shaped(a={"$ref": "#/$defs/d0"}) | {"$defs": levels | {"d20": TEXT}})
    assert len(json.dumps(shown)) < 40_000


@pytest.mark.parametrize("text", ['{"a": "cut', '{"a": "x"', '{"a": "1", "a": "2"}', "[]", '{"a": NaN}', "[" * 5000])
async def test_malformed_arguments_are_refused_on_record_and_the_other_calls_run(offering, probe, text):
    session, _ = await offering(shaped(a=TEXT))
    calls = [chat_call(text), chat_call("", id="c2"), chat_call({}, "nonesuch", "c3")]
    turn = await session.respond("openai", {"role": "assistant", "tool_calls": calls})
    assert [each.error and each.error.code for each in turn.outcomes] == ["invalid_params", None, "tool_not_found"]
    assert all(outcome.trace_id for outcome in turn.outcomes)
    assert [message["tool_call_id"] for message in turn.messages] == ["c1", "c2", "c3"]
    assert probe.calls == [{}]


@pytest.mark.parametrize(
    ("format", "reply"),
    [
        ("openai", {"choices": [{"finish_reason": "length", "message": {"tool_calls": [chat_call("")]}}]}),
        ("responses", [{"type": "function_call", "name": "probe", "arguments": "", "status": "incomplete"}]),
        ("Claude", {"stop_reason": "max_tokens", "content": [{"type": "tool_use", "name": "probe", "input": {}}]}),
        ("google_genai", {"parts": [{"functionCall": {"name": "probe", "args": {}, "willContinue": True}}]}),
    ],
)
async def test_a_call_that_the_token_limit_cut_short_does_not_run(offering, probe, format, reply):
    session, _ = await offering(shaped(a=TEXT))
    assert "token limit" in json.dumps((await session.respond(format, reply)).messages)
    assert probe.calls == []


async def test_failures_are_flagged_where_the_vendor_has_a_flag(offering):
    session, _ = await offering(shaped("a", a=TEXT))
    [message] = (await session.respond("anthropic", {"type": "tool_use", "id": "1", "name": "probe"})).messages
    assert message["content"][0]["is_error"] is True
    [message] = (await session.respond("gemini", {"name": "probe"})).messages
    assert message["parts"][0]["function_response"]["response"].keys() == {"error"}


async def test_identical_held_calls_share_one_approval_and_deciding_again_runs_nothing(offering, probe):
    session, _ = await offering(shaped(), effect="destructive")
    turn = await session.respond("openai", [chat_call({}), chat_call({}, id="c2")])
    [approval] = turn.held
    for _ in range(2):
        assert (await turn.decide(approval.id, True)).data == {"run": 1}
    assert (turn.held, probe.calls) == ([], [{}])
    assert all(outcome.ok for outcome in turn.outcomes)


async def test_a_host_cannot_approve_in_an_approvers_place(offering, probe):
    session, _ = await offering(shaped(), approver="approver")
    turn = await session.respond("openai", chat_call({}))
    assert (await turn.decide(turn.held[0].id, True)).status == "needs_approval"
    assert probe.calls == []


async def test_an_approval_that_expired_runs_nothing(start, clock, probe):
    reach = await start(clock=clock)
    await reach.register(probe.named("probe", effect="destructive"))
    turn = await (await reach.session()).respond("openai", chat_call({}))
    clock.advance(16 * 60)
    await turn.decide(turn.held[0].id, True)
    assert "expired" in turn.messages[0]["content"]
    assert probe.calls == []


async def test_tools_past_the_vendors_limit_stay_within_reach(start):
    reach = await start()
    await reach.register(*({"name": f"t{n:03}", "description": "x", "mock": {"data": n}} for n in range(135)))
    session = await reach.session()
    assert len(await session.tools()) == 136
    tools = {each["name"]: each for each in await session.tools("openai-responses")}
    assert len(tools) == 128
    assert "read_result" in tools
    assert "t134" in json.dumps(tools["call_tool"])
    assert (await session.respond("openai", chat_call({"tool": "t134"}, "call_tool"))).outcomes[0].data == 134


async def test_a_wrong_format_is_the_programmers_mistake(offering):
    session, _ = await offering(shaped())
    with pytest.raises(ReachError, match="openai, openai-responses, anthropic, gemini"):
        await session.tools("opneai")
    with pytest.raises(ReachError, match="in the format 'openai'"):
        await session.respond("anthropic", {"tool_calls": [chat_call({})]})
    assert (await session.respond("openai", None)).messages == []


async def test_a_session_on_a_server_takes_the_same_calls(start, probe):
    reach = await start(agents={"a": {"host_key": "h" * 32, "grants": [{"tools": ["probe"]}]}})
    await reach.register(probe.named("probe", effect="destructive", input=shaped(**{"a[b]": TEXT, "c": TEXT})))
    async with serving(reach) as url, Reach.connect(url, key="h" * 32) as remote:
        session = await remote.session("s", agent="a")
        alias, _ = (await session.tools("openai"))[0]["function"]["parameters"]["properties"]
        turn = await session.respond("openai", [chat_call({alias: "x", "c": None}), chat_call('{"c": "cu', id="c2")])
        [approval] = turn.held
        for _ in range(2):
            assert (await turn.decide(approval.id, True)).ok
    assert turn.outcomes[1].error.code == "invalid_params"
    assert probe.calls == [{"a[b]": "x"}]


async def test_a_name_that_is_not_text_is_an_unknown_tool(start):
    session = await (await start()).session()
    turn = await session.respond("openai", {"id": "1", "function": {"name": ["x"], "arguments": "{}"}})
    assert turn.outcomes[0].error.code == "tool_not_found"
