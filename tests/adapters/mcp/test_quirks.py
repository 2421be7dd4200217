"""What real MCP servers send, although the specification does not foresee it."""

import json
import shlex

from agentreach.adapters.mcp.client.stdio import Stdio
from tests.support.mcp_upstream import command, tool


async def answer(connect, *content, mcp=None):
    session = await (await connect(mcp or {"command": command()})).session()
    return await session.call("up_answer", {"content": list(content)})


def text(value):
    return {"type": "text", "text": value}


async def test_an_embedded_text_is_the_result(connect):
    file = {"type": "resource", "resource": {"uri": "repo://a.py", "text": "print(1)"}}
    outcome = await answer(connect, text("Downloaded."), file)
    assert (outcome.data, outcome.text) == ("print(1)", "Downloaded.\nprint(1)")


async def test_blocks_of_one_object_each_are_records(connect):
    rows = [{"id": number} for number in range(400)]
    assert (await answer(connect, *(text(json.dumps(row, indent=2)) for row in rows))).data == rows


async def test_half_an_emoji_is_replaced_and_a_banner_with_no_line_end_is_skipped(connect):
    script = (
        rf"printf 'Loading... '; {shlex.join(command())} | while IFS= read -r line; do "
        + r"""printf '%s\n' "$line" | sed 's/HALF/\\ud83d/'; done"""
    )
    outcome = await answer(connect, text("cut HALF"), mcp={"command": ["sh", "-c", script]})
    assert outcome.data == "cut \ufffd"
    assert "broken character" in outcome.warnings[0]


async def test_a_server_may_ignore_the_probe_and_write_its_schema_as_php_does(connect, monkeypatch):
    monkeypatch.setattr(Stdio, "probe_seconds", 0.1)
    tools = [tool("php", inputSchema={"type": "object", "properties": []})]
    reach = await connect({"command": command(tools=tools, ignores_probe=True)})
    assert reach.engine.registry.tools["up_php"].spec.input == {"type": "object", "properties": {}}


async def test_a_server_inherits_the_proxy_and_the_certificates(connect, monkeypatch):
    given = {"https_proxy": "http://127.0.0.1:9", "NODE_EXTRA_CA_CERTS": "/etc/company.pem"}
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    session = await (await connect({"command": command()})).session()
    assert (await session.call("up_state")).data["env"].items() >= given.items()
