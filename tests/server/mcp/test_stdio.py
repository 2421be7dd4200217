import json
import subprocess
from decimal import Decimal

import pytest
from mcp import Client, StdioServerParameters
from mcp_types import ElicitResult

from agentreach.core import codec, limits
from tests.server.mcp.support import MODES, initialize, legacy, reach_mcp, request

TOOLS = """
from decimal import Decimal
from agentreach import tool

print("loading")

@tool(effect="read")
def echo(id: int, amount: Decimal) -> dict:
    print("called")
    return {"id": id, "amount": amount}

@tool
def delete_order() -> str:
    return "gone"
"""


@pytest.fixture
def command(tmp_path):
    (tmp_path / "tools.py").write_text(TOOLS)
    (tmp_path / "reach.yaml").write_text("routing: {model: none}\nsources: {local: {python: tools.py, prefix: ''}}")
    return reach_mcp(tmp_path / "reach.yaml")


def test_piped_requests_are_all_answered_exactly_whatever_else_is_sent_or_printed(command):
    numbers = {"id": 2**70 + 1, "amount": Decimal("1234567890123456789.10")}
    call = {"name": "echo", "arguments": numbers}
    future = {"io.modelcontextprotocol/protocolVersion": "2099-01-01"}
    messages = [
        initialize(version="2025-03-26"),
        legacy("tools/call", call, id=2),
        request("tools/call", call)[0] | {"id": 3},
        request("tools/call", {**call, "_meta": future})[0] | {"id": 4},
        legacy("no/such", id=5),
        legacy("tools/call", {"name": "echo", "arguments": {"id": "9" * limits.REQUEST_BYTES}}, id=6),
    ]
    lines = [b"not json", b"", *map(codec.encode, messages), codec.encode(legacy("ping", id=7))]
    run = subprocess.run(command, input=b"\n".join(lines), capture_output=True, check=True)
    replies = list(map(codec.decode, run.stdout.splitlines()))
    by_id = {reply["id"]: reply.get("result", reply.get("error")) for reply in replies}
    assert by_id[1]["protocolVersion"] == "2025-03-26"
    assert by_id[2]["structuredContent"] == by_id[3]["structuredContent"] == numbers
    assert (by_id[4]["code"], by_id[5]["code"], by_id[7]) == (-32022, -32601, {})
    assert (by_id[None]["code"], by_id[6]["code"], len(replies)) == (-32700, -32600, 8)
    assert b"called" in run.stderr


def test_a_request_that_is_not_quite_json_is_refused_by_its_id(command):
    values = {1: float("nan"), 2: "half of \ud83d", "\ud83d": 0}
    lines = (
        json.dumps(legacy("tools/call", {"name": "echo", "arguments": {"id": v}}, id=id)) for id, v in values.items()
    )
    run = subprocess.run(command, input="\n".join(lines).encode(), capture_output=True, check=True)
    assert [codec.decode(line)["id"] for line in run.stdout.splitlines()] == [1, 2, None]


async def test_the_user_approves_over_stdio(command, revision):
    async def accept(context, params):
        return ElicitResult(action="accept")

    server = StdioServerParameters(command=command[0], args=command[1:])
    async with Client(server, mode=MODES[revision], elicitation_callback=accept) as client:
        assert "gone" in (await client.call_tool("delete_order")).content[0].text
