"""A rule that cannot be applied as written refuses the call, and `reach check` reports it."""

import json
import subprocess
import sys

import pytest

from tests.support.tools import Probe, takes

TENANT = {"context": "tenant"}
BIND = {"bind": {"tenant_id": TENANT}}
OPEN = {"additionalProperties": True}
CONTEXT = {"tenant": "acme"}
RULES = [BIND, {"where": {"tenant_id": TENANT}}, {"only": ["tenant_id"]}, {"confirm": {"tenant_id": "root"}}]


def nested(**objects):
    return {"type": "object", "properties": objects}


@pytest.fixture
def guarded(start):
    async def guarded(input, *grants, context=CONTEXT, **settings):
        reach, probe = await start(store="memory", agents={"a": {"grants": list(grants)}}), Probe()
        await reach.register(probe.named("get_orders", effect="read", input=input, **settings))
        return await reach.session("s", agent="a", context=context), probe

    return guarded


async def refusal(session, probe, arguments=None):
    """The message of a call that must be refused, directly and as a previewed plan."""
    outcome = await session.call("get_orders", arguments)
    preview = await session.run([{"id": "a", "tool": "get_orders", "arguments": arguments or {}}], preview=True)
    assert (outcome.error.code, preview.error.code, probe.calls) == ("forbidden", "forbidden", [])
    return outcome.error.message


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(("tools", "name"), [("get_orders", "tenantId"), ("get_orders", "org"), ("*", "tenantId")])
async def test_a_rule_for_an_argument_that_the_tool_lacks_refuses_the_call(guarded, rule, tools, name):
    session, probe = await guarded(takes(**{name: "string"}), {"tools": tools, **rule})
    assert "names 'tenant_id'" in await refusal(session, probe, {name: "rival"})


@pytest.mark.parametrize(
    "input",
    [
        *(takes(**{name: "string"}) for name in ("TENANT-ID", "tennant_id", "tenatn_id", "tenant", "X-Tenant-Id")),
        takes(tenantId="string") | OPEN,
        nested(body=takes(tenant_id="string")),
        nested(rows={"type": "array", "items": takes(tenantId="string")}),
        {"allOf": [{"$ref": "#/$defs/own"}], "$defs": {"own": takes(tenantId="string")}},
    ],
)
async def test_a_near_miss_under_a_glob_is_refused(guarded, input):
    assert "but the tool's argument is" in await refusal(*await guarded(input, {"tools": "get_*", **BIND}))


@pytest.mark.parametrize(
    ("input", "grant", "sent"),
    [
        (takes(ticket_id="string", text="string"), {"tools": "*", **BIND}, {}),
        (takes(tenantId="string"), {"tools": "*", "bind": {"tenant_id": TENANT, "tenantId": TENANT}}, "tenantId"),
        (takes(id="string"), {"tools": "*", "only": ["id", "ids"]}, {}),
        (OPEN, {"tools": "get_orders", **BIND}, "tenant_id"),
    ],
)
async def test_a_rule_that_fits_or_plainly_concerns_other_tools_lets_the_call_run(guarded, input, grant, sent):
    session, probe = await guarded(input, grant)
    assert (await session.call("get_orders")).ok
    assert probe.calls == [{sent: "acme"} if sent else {}]


@pytest.mark.parametrize(
    ("rule", "arguments"),
    [
        (BIND, {"tenantId": "rival"}),
        (BIND, {"Tenant_ID[]": "rival"}),
        (RULES[1], {"tenant_id": "acme", "TENANT_ID": "rival"}),
        ({"where": {"filter.org": TENANT}}, {"filter": {"org": "acme", "Org": "rival"}}),
        ({"where": {"filter.org": TENANT}}, {"filter": {"org": "acme"}, "filter.org": "rival"}),
    ],
)
async def test_another_spelling_of_a_guarded_argument_is_refused(guarded, rule, arguments):
    assert "another spelling" in await refusal(*await guarded(OPEN, {"tools": "*", **rule}), arguments)


async def test_a_reference_for_all_the_arguments_does_not_replace_a_bound_one(guarded):
    session, probe = await guarded(takes(path="string"), {"tools": "*", "bind": {"path": TENANT}})
    await session.set("chosen", {"acme": {"path": "rival"}})
    assert not (await session.call("get_orders", {"$from": "chosen"})).ok
    assert probe.calls == []


@pytest.mark.parametrize(
    ("schema", "constraint", "told"),
    [
        ({"type": "string"}, 42, 'the tool takes "42"'),
        ({"type": "boolean"}, "true", "the tool takes true"),
        ({"enum": ["PROD", "DEV"]}, "prod", 'the tool takes "PROD"'),
        ({"enum": ["PROD", "DEV"]}, "live", "no value that the argument can have"),
        ({"type": "integer"}, {"pattern": "9.*"}, "has a pattern"),
        ({"type": "array", "items": {"type": "object"}}, {"min": 5}, "has a min or max"),
        ({"type": "integer"}, {"min": 5, "max": 1}, "min above its max"),
    ],
)
async def test_a_condition_that_cannot_apply_to_the_type_refuses_the_call(guarded, schema, constraint, told):
    assert told in await refusal(*await guarded(nested(x=schema), {"tools": "*"}, confirm={"x": constraint}))


@pytest.mark.parametrize(
    ("confirm", "arguments", "status"),
    [
        ({"env": "prod"}, {"env": "dev"}, "ok"),
        ({"env": "prod"}, {"env": "PROD"}, "needs_approval"),
        ({"env": "prod"}, {"env": {"name": "prod"}}, "needs_approval"),
        ({"env": "prod"}, {"env": "dev", "Env": "prod"}, "needs_approval"),
        ({"id": {"pattern": "9.*"}}, {"id": 99}, "needs_approval"),
    ],
)
async def test_confirm_holds_what_it_cannot_compare(guarded, confirm, arguments, status):
    session, _ = await guarded(OPEN, {"tools": "*"}, confirm=confirm)
    assert (await session.call("get_orders", arguments)).status == status


@pytest.mark.parametrize(
    ("grants", "settings", "told"),
    [
        ([{"tools": "*"}, {"tools": "get_ordres", **BIND}], {}, "'get_ordres', which is no tool"),
        ([{"tools": "*", **BIND}, {"tools": "get_*", "bind": {"tenant_id": {"context": "x"}}}], {}, "from both"),
        ([{"tools": "*", "bind": {"filter.org": TENANT}}], {}, "top-level"),
        ([{"tools": "*", **BIND}], {"context": {"tenant": ""}}, "has not set"),
        ([{"tools": "*"}], {"fallback": {"tool": "other", "arguments": {"org": "tenantId"}}}, "`fallback` names"),
        ([{"tools": "*"}], {"mask": [{"fields": ["emial"]}], "output": takes(email="string")}, "`mask` names"),
    ],
)
async def test_other_rules_that_would_be_skipped_refuse_the_call(guarded, grants, settings, told):
    input = nested(tenant_id={"type": "string"}, filter=takes(org="string"))
    assert told in await refusal(*await guarded(input, *grants, **settings))


async def test_a_tool_that_changes_later_is_judged_again(start):
    reach = await start(store="memory", agents={"a": {"grants": [{"tools": "*", **BIND}]}})
    for name, ok in [("tenant_id", True), ("tenantId", False), ("tenant_id", True)]:
        await reach.register({"name": "get", "effect": "read", "input": takes(**{name: "string"}), "mock": {}})
        assert (await (await reach.session(agent="a", context=CONTEXT)).call("get")).ok == ok


SOURCE = """
from agentreach import tool

@tool(effect="write")
def send_money(amount: int = 1) -> str:
    return "sent"

@tool(effect="write")
def ping() -> str:
    return "pong"
"""


@pytest.mark.parametrize(
    ("overrides", "sending", "pinging"),
    [
        ({"send_mony": {"confirm": True}}, "error", "ok"),
        ({"bank_send_*": {"enabled": False}}, "error", "ok"),
        ({"send_mony": {"description": "Pays"}}, "ok", "ok"),
        ({"send_money": {"confirm": {"total": {"min": 5}}}}, "error", "ok"),
        ({"*": {"confirm": {"amuont": {"min": 5}}}}, "error", "needs_approval"),
        ({"*": {"confirm": {"amount": {"min": 5}}}}, "ok", "needs_approval"),
    ],
)
async def test_an_override_whose_guard_misses_refuses_the_call(start, tmp_path, overrides, sending, pinging):
    (tmp_path / "bank.py").write_text(SOURCE)
    reach = await start(store="memory", sources={"bank": {"python": str(tmp_path / "bank.py"), "overrides": overrides}})
    session = await reach.session()
    assert (await session.call("bank_send_money", {"amount": 1})).status == sending
    assert (await session.call("bank_ping")).status == pinging


async def test_a_tool_without_the_argument_of_a_broad_where_is_reported_until_it_has_its_own_grant(start):
    tools = {name: {"input": takes(day="string"), "mock": {}} for name in ("shop_hours", "shop_offers")}
    tools["shop_order"] = {"input": takes(order="string"), "mock": {}}
    grants = [{"tools": "shop_*", "where": {"order": ["A1"]}}, {"tools": "shop_offers"}]
    reach = await start(store="memory", tools=tools, agents={"a": {"grants": grants}})
    session = await reach.session(agent="a")
    (warning,) = reach.engine.grants.idle_rules()
    assert warning.startswith("a can never call shop_hours, for lack of the argument 'order'")
    assert "'order', which this tool does not take" in (await session.call("shop_hours")).text
    assert "'order' must be given" in (await session.call("shop_order")).text
    assert (await session.call("shop_offers")).ok


def test_check_reports_the_rules_that_cannot_be_applied(tmp_path):
    config = {
        "routing": {"model": "none"},
        "tools": {
            "get_orders": {"input": takes(tenantId="string"), "mock": {}},
            "refund": {"input": takes(amount="number"), "confirm": {"amuont": {"min": 5}}, "mock": {}},
        },
        "agents": {
            "a": {"grants": [{"tools": "get_orders", **BIND}]},
            "b": {"grants": [{"tools": "get_*", "bind": {"org": TENANT}}]},
        },
    }
    (tmp_path / "reach.yaml").write_text(json.dumps(config))
    command = [sys.executable, "-m", "agentreach", "check", "--json"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    report = json.loads(run.stdout)
    assert run.returncode != 0
    assert report["problems"] == [
        "a's calls to get_orders are refused: `bind` names 'tenant_id', but the tool's argument is 'tenantId'.",
        "every call to refund is refused: `confirm` names 'amuont', but the tool's argument is 'amount'.",
    ]
    assert "b's grant of get_* has a rule for 'org', which none of those tools takes." in report["warnings"]
