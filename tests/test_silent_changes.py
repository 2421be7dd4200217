"""Values that could be lost, changed or leaked without a word, wherever they come from."""

import json
import logging
import re

import pytest
from aiohttp import ClientSession, web

from agentreach.core.adapter import Adapter, AdapterSettings
from agentreach.core.outcome import Outcome
from agentreach.core.spec import ToolSpec
from tests.support.mcp_upstream import Upstream
from tests.support.records import records
from tests.support.serving import serving, upstream
from tests.support.tools import Probe


def add_adapter(reach, answer, **settings):
    class ThirdParty(Adapter):
        async def call(self, call):
            return answer(call)

    spec = ToolSpec(name="get_data", effect="read", **settings)
    registry = reach.engine.registry
    registry.add([registry.build(spec, ThirdParty(AdapterSettings(), reach.engine.environment))])


@pytest.mark.parametrize("tool", ["get_mock", "get_data"])
async def test_nan_arrives_as_text_with_a_caveat(start, tool):
    data = {"mean": float("nan"), "most": [float("inf")], "none": None}
    reach = await start(tools={"get_mock": {"mock": {"data": data}}})
    add_adapter(reach, lambda call: Outcome(data=data))
    outcome = await (await reach.session()).call(tool)
    assert outcome.data == {"mean": "NaN", "most": ["Infinity"], "none": None}
    assert "NaN" in outcome.caveats[0].message


async def test_the_warning_of_a_repeated_key_names_no_key_of_a_masked_object(start):
    async def answer(request):
        return web.Response(text='{"accounts": {"DE0212": 1, "DE0212": 2}}', content_type="application/json")

    async with upstream(answer) as url:
        reach = await start(mask=[{"fields": ["accounts"]}], tools={"get_bank": {"http": {"url": url}}})
        outcome = await (await reach.session()).call("get_bank")
    assert "repeats a key" in outcome.text
    assert "DE0212" not in repr(outcome) + repr(await records(reach))


async def test_a_repeated_key_in_an_mcp_result_is_reported(start, monkeypatch):
    monkeypatch.setattr(
        "tests.support.mcp_upstream.encode", lambda value: json.dumps(value).replace("TWIN", "total").encode()
    )
    async with upstream(Upstream().over_http) as url:
        reach = await start(sources={"up": {"mcp": {"url": url}}})
        await reach.ready()
        outcome = await (await reach.session()).call("up_echo", {"total": 1, "TWIN": 2})
        await reach.close()
    assert outcome.data == {"total": 2}
    assert '"total"' in outcome.caveats[0].message


@pytest.mark.parametrize("text", ['[{"n": 1, "n": 5}, {"n": 2}]', '{"n": 1, "n": 5}\n{"n": 2}\n'])
async def test_a_query_over_json_text_reports_a_repeated_key(start, text):
    session = await (await start(tools={"get_file": {"mock": {"data": text}}})).session("s")
    await session.call("get_file")
    outcome = await session.read("get_file", aggregate="sum(n) as n")
    assert outcome.data == [{"n": 7}]
    assert "repeats a key" in outcome.text


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ('{"ssn": "078-05", "ssn": null}', '{"ssn":"[masked]","ssn":null}'),
        ('{"a": {"ssn": "078-05"}, "a": 1.5}', '{"a":{"ssn":"[masked]"},"a":1.5}'),
        ('{"n": 1, "n": 5, "ssn": 1, "ssn": 2}', '{"n":1,"n":5,"ssn":"[masked]","ssn":"[masked]"}'),
    ],
)
async def test_json_text_with_a_repeated_key_is_masked_and_loses_nothing(start, text, shown):
    reach = await start(mask=[{"fields": ["ssn"]}], tools={"get_file": {"mock": {"data": text}}})
    assert (await (await reach.session()).call("get_file")).data == shown


async def test_a_query_does_not_compute_with_masked_values(start):
    rows = [
        {"id": 1, "email": "a@example.com", "via": "phone"},
        {"id": 2, "email": "b@example.com", "via": "b@example.com"},
    ]
    reach = await start(mask=[{"patterns": ["email"]}], tools={"get_users": {"mock": {"data": rows}}})
    session = await reach.session("s")
    await session.call("get_users")
    for query in (
        {"aggregate": "count(distinct email)"},
        {"filter": "email = 'a@example.com'"},
        {"filter": {"email": "a@example.com"}},
        {"group": "email"},
        {"sort": "email"},
    ):
        assert "hides the values of 'email'" in (await session.read("get_users", **query)).error.message
    partly = await session.read("get_users", filter="via = 'phone'", fields="id, email")
    assert partly.data == [{"id": 1, "email": "[masked]"}]
    assert "'via' in some rows" in partly.text


async def test_masks_cover_what_is_logged_during_a_call(start, caplog):
    def crash(call):
        logging.getLogger("shop").warning("Looking up %s", call.arguments["ssn"])
        raise ValueError(f"no row for {call.arguments['ssn']} or {call.arguments['other']}")

    reach = await start()
    add_adapter(reach, crash, mask=[{"fields": ["ssn"], "patterns": ["email"]}], input={"type": "object"})
    await (await reach.session()).call("get_data", {"ssn": "078-05-1120", "other": "bo@example.com"})
    assert "Looking up [masked]" in caplog.text
    assert "ValueError: [masked]\n" in caplog.text
    assert "1120" not in re.sub("[0-9a-f]{24,}", "ID", caplog.text)


@pytest.mark.parametrize("confirm", [False, True])
async def test_a_default_that_passes_a_where_rule_is_sent(start, confirm):
    scope = {"type": "object", "properties": {"region": {"type": "string", "default": "eu"}}}
    schema = {"type": "object", "properties": {"limit": {"type": "integer", "default": 10}, "scope": scope}}
    grant = {"tools": ["purge"], "where": {"limit": {"max": 50}, "scope.region": "eu"}, "only": [], "confirm": confirm}
    reach, probe = await start(agents={"a": {"grants": [grant]}}), Probe()
    await reach.register(probe.named("purge", input=schema))
    session = await reach.session(agent="a", on_approval=lambda approval: True)
    assert (await session.call("purge")).ok
    assert (await session.call("purge", {"limit": 20})).error.code == "forbidden"
    assert probe.calls == [{"limit": 10, "scope": {"region": "eu"}}]


async def test_rest_refuses_a_query_parameter_that_it_would_ignore(start):
    reach, probe = await start(agents={"a": {"key": "k" * 32, "grants": [{"tools": ["*"]}]}}), Probe()
    await reach.register(probe.named("save"))
    requests = [
        ("GET", "/v1/tools?limt=1", "limt"),
        ("GET", "/v1/tools?limit=1&limit=2", "limit"),
        ("GET", "/v1/tasks/t?wiat", "wiat"),
        ("POST", "/v1/call?preview=true", "preview"),
    ]
    async with serving(reach) as url, ClientSession(url, headers={"Authorization": f"Bearer {'k' * 32}"}) as client:
        for method, target, name in requests:
            answer = await client.request(method, target, json={"tool": "save"} if method == "POST" else None)
            error = (await answer.json())["error"]
            assert (error["code"], name in error["message"]) == ("invalid_params", True)
    assert probe.calls == []
