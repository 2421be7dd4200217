"""Each way of asking shows the caveats to its model, and to whoever approves."""

import json
import logging

import aiohttp
import pytest

from agentreach import Reach, tool
from tests.server.mcp.support import AGENTS, LEGACY, MODERN, UPSTREAM, connect
from tests.support.command import reach as run
from tests.support.serving import serving

CUT = "cut at the limit of 40 rows"


@pytest.mark.parametrize("revision", [MODERN, LEGACY])
async def test_an_mcp_result_with_a_warning_has_its_data_in_meta(opened, revision):
    async with serving(await opened(agents=AGENTS)) as url, connect(url, revision) as client:
        plain = await client.call_tool("echo", {"value": 1})
        rows = await client.call_tool("ledger", {}, meta={"agentreach/budget": 100})
        made = await client.call_tool("echo", {"value": {"$from": f"{rows.meta['agentreach/handle']}[1].id"}})
    assert (plain.structured_content, "agentreach/data" in plain.meta) == ({"value": 1}, False)
    assert (made.structured_content, made.meta["agentreach/data"]) == (None, {"value": 1})
    assert CUT in made.content[0].text
    assert [caveat["kind"] for caveat in made.meta["agentreach/caveats"]] == ["truncated"]


async def test_an_mcp_resource_is_followed_by_its_caveats(opened):
    reach = await opened(agents=AGENTS, sources={"a": UPSTREAM}, mask=[{"patterns": ["(Static)"]}])
    async with serving(reach) as url, connect(url, MODERN) as client:
        resource, note = (await client.read_resource("test://static-text")).contents
    assert "[masked]" in resource.text
    assert note.text.startswith("Warning: The operator hides")


async def test_rest_and_the_remote_sdk_give_the_caveats_of_a_value_and_of_a_held_call(opened, caplog):
    reach = await opened(agents={"bot": {"host_key": "host-key", "grants": [{"tools": ["*"]}]}}, operator_key="admin")
    async with serving(reach) as url, Reach.connect(url, key="host-key") as remote:
        session = await remote.session("s")
        await session.call("ledger")
        with caplog.at_level(logging.WARNING, "agentreach"):
            assert await session.get("ledger[2].id") == 2
        assert CUT in caplog.text
        await session.call("publish", {"value": {"$from": "ledger"}})
        async with aiohttp.request("GET", f"{url}/v1/approvals", headers={"Authorization": "Bearer admin"}) as answer:
            (approval,) = (await answer.json())["approvals"]
    assert CUT in approval["warnings"][0]


@pytest.mark.parametrize(
    ("format", "reply"),
    [
        ("anthropic", {"type": "tool_use", "id": "1", "name": "ledger"}),
        ("gemini", {"name": "ledger"}),
        (
            "openai",
            {"tool_calls": [{"id": "1", "type": "function", "function": {"name": "ledger", "arguments": "{}"}}]},
        ),
    ],
)
async def test_a_vendors_message_has_the_caveats(opened, format, reply):
    session = await (await opened()).session()
    assert CUT in str((await session.respond(format, reply)).messages)


async def test_ask_a_task_and_a_fallback_keep_caveats(opened):
    @tool(effect="read", task={"wait": 0})
    async def slowly(value: list):
        """Count in the background."""
        return len(value)

    down = {"effect": "read", "retry": 0, "mock": {"error_rate": 1}, "fallback": {"tool": "ledger"}}
    session = await (await opened(slowly, tools={"down": down})).session()
    assert CUT in (await session.ask("the ledger", hint="ledger")).text
    await session.call("down")
    started = await session.call("slowly", {"value": {"$from": "down"}})
    end = await session.task(started.task.id, wait=None)
    assert [caveat.kind for caveat in end.caveats] == ["fallback", "truncated"]
    assert all(caveat.message in end.text for caveat in end.caveats)


def test_the_command_line_shows_an_approver_the_caveats(ledger, tmp_path):
    publish = {"effect": "destructive", "input": {"properties": {"id": {"type": "integer"}}}, "mock": {}}
    config = {"routing": {"model": "none"}, "tools": {"ledger": ledger, "publish": publish}}
    (tmp_path / "reach.yaml").write_text(json.dumps(config))
    assert CUT in run("call", "ledger", "--session", "s", cwd=tmp_path).stdout
    run("call", "publish", '{"id": {"$from": "ledger[1].id"}}', "--session", "s", cwd=tmp_path)
    assert CUT in run("approvals", cwd=tmp_path).stdout
