"""JSON that gives one key twice is refused, whichever interface reads it."""

import json
import subprocess

import aiohttp
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentreach.core import codec
from tests.server.mcp.support import initialize, reach_mcp
from tests.support.serving import serving
from tests.support.tools import Probe, takes

REPEATED = [
    '{"amount": 1, "amount": 999}',
    '{"lines": [{"amount": 1, "\\u0061mount": 999}]}',
    '{"amount": 1, "amount": 999, "note": "\\u003A"}',
]
CAUSE = "'amount' is given twice"


def tools_call(arguments, meta="{}"):
    params = f'{{"name": "pay", "arguments": {arguments}, "_meta": {meta}}}'
    return f'{{"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": {params}}}'


@pytest.fixture
async def paying(start):
    reach, probe = await start(agents={"a": {"key": "agent-key", "grants": [{"tools": "pay"}]}}), Probe()
    await reach.register(probe.named("pay", effect="write", input=takes(amount="number", lines="array", note="string")))
    return reach, probe


@pytest.fixture
async def post(paying):
    headers = {"Authorization": "Bearer agent-key", "Content-Type": "application/json"}
    async with serving(paying[0]) as url, aiohttp.ClientSession(url, headers=headers) as client:

        async def post(path, body):
            async with client.post(path, data=body) as response:
                return response.status, await response.text()

        yield post


async def test_rest_and_mcp_refuse_a_repeated_key(paying, post):
    for arguments in REPEATED:
        for path, body in [
            ("/v1/call", f'{{"tool": "pay", "arguments": {arguments}}}'),
            ("/v1/use", json.dumps({"tool": "pay", "arguments": arguments})),
            ("/v1/run", f'{{"steps": [{{"id": "a", "tool": "pay", "arguments": {arguments}}}]}}'),
            ("/mcp", tools_call(arguments)),
        ]:
            status, text = await post(path, body)
            assert status >= 400
            assert CAUSE in text
    assert paying[1].calls == []
    assert (await post("/mcp", tools_call('{"amount": 1, "note": "a:\\u003a"}')))[0] == 200
    assert paying[1].calls == [{"amount": 1, "note": "a::"}]


async def test_an_unknown_option_in_a_body_or_in_meta_is_refused(paying, post):
    status, text = await post("/mcp", tools_call("{}", '{"agentreach/idempotency_key": "k"}'))
    assert status == 400
    assert "Did you mean" in text
    status, text = await post("/v1/call", '{"tool": "pay", "decision": {"approved": true}}')
    assert status >= 400
    assert "decision" in text
    assert paying[1].calls == []
    for key in ("agentreach/idempotencyKey", "agentreach/idempotency-key"):
        assert (await post("/mcp", tools_call("{}", json.dumps({key: "k", "example.com/x": 1}))))[0] == 200
    assert paying[1].calls == [{}]


async def test_a_repeated_key_in_a_models_text_is_refused(paying):
    session = await paying[0].session()
    call = {"id": "1", "type": "function", "function": {"name": "pay", "arguments": REPEATED[0]}}
    turn = await session.respond("openai", {"role": "assistant", "tool_calls": [call]})
    assert CAUSE in turn.messages[-1]["content"]
    assert CAUSE in (await session.call("pay", {"lines": f"[{REPEATED[0]}]"})).text
    assert not (await session.use("call_tool", {"tool": "pay", "arguments": REPEATED[0]})).ok
    await session.set("rows", [{"amount": 1}, {"amount": 999}])
    assert CAUSE in (await session.read("rows", filter=REPEATED[0])).text
    assert paying[1].calls == []


def test_the_command_line_and_stdio_refuse_a_repeated_key(tmp_path):
    config = tmp_path / "reach.yaml"
    config.write_text("routing: {model: none}\ntools: {pay: {input: {additionalProperties: true}, mock: {}}}")
    command = reach_mcp(config)
    lines = f"{json.dumps(initialize())}\n{tools_call(REPEATED[0])}\n"
    replies = subprocess.run(command, input=lines, capture_output=True, text=True, check=True).stdout.splitlines()
    assert CAUSE in next(reply for reply in map(json.loads, replies) if reply["id"] == 7)["error"]["message"]
    call = [*command[: command.index("mcp")], "call", "-c", config, "pay", REPEATED[0]]
    assert CAUSE in subprocess.run(call, capture_output=True, text=True, check=False).stderr


@given(st.lists(st.tuples(*[st.sampled_from(['"a"', '"b"', '":"', '"\\u003a"', '"\\u0061"', '"\\\\u003a"'])] * 2)))
def test_only_a_repeated_key_is_refused(pairs):
    text = "[{" + ",".join(f"{key}:{value}" for key, value in pairs) + "}]"
    if len({json.loads(key) for key, _ in pairs}) == len(pairs):
        assert codec.decode_unambiguous(text) == json.loads(text)
    else:
        with pytest.raises(codec.RepeatedKey):
            codec.decode_unambiguous(text)
