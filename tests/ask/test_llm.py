import gzip
import json

import pytest
from aiohttp import web

from agentreach.config.models import LlmSettings
from agentreach.core.errors import ConfigError
from agentreach.llm import Llm, LlmError
from agentreach.testing import Reply, ScriptedLlm
from tests.support.recorder import recording


@pytest.fixture
def server():
    with ScriptedLlm() as server:
        yield server


@pytest.fixture
async def llm(server):
    llm = Llm(LlmSettings(**server.settings, api_key="made-up-key"))
    yield llm
    await llm.close()


async def test_a_chat_carries_the_key_the_model_and_the_schema(server, llm):
    server.replies.append("你好")
    assert await llm.chat("be brief", "greet", schema={"type": "object"}) == "你好"
    (request,) = server.requests
    assert (request["model"], request["authorization"]) == ("scripted", "Bearer made-up-key")
    assert request["response_format"]["json_schema"]["schema"] == {"type": "object"}


async def test_an_object_is_read_out_of_reasoning_and_a_code_fence(server, llm):
    server.replies.append('<think>{maybe}</think>Sure:\n```json\n{"id": 9223372036854775783}\n```')
    assert await llm.chat_object("", "") == {"id": 9223372036854775783}


@pytest.mark.parametrize(
    "reply",
    [
        "no JSON",
        '{"cut": {"off": 1}',
        Reply(body=b"<html>"),
        Reply(body=b'{"choices": []}'),
        Reply(body=b'{"choices": [{"message": {"content": null}}]}'),
        Reply(status=401, body=b"made-up-key is wrong"),
    ],
)
async def test_an_unusable_reply_is_an_llm_error_that_does_not_quote_the_key(server, llm, reply):
    server.replies.append(reply)
    with pytest.raises(LlmError) as raised:
        await llm.chat_object("", "")
    assert "made-up-key" not in str(raised.value)


async def test_an_option_that_the_server_refuses_is_left_out_from_then_on(server, llm):
    server.replies += [Reply(status=400, body=b"Unsupported parameter: 'max_tokens'"), "one", "two"]
    assert [await llm.chat("", ""), await llm.chat("", "")] == ["one", "two"]
    assert ["max_tokens" in request for request in server.requests] == [True, False, False]


async def test_embeddings_come_back_in_order_across_batches():
    with ScriptedLlm(embed=lambda text: [float(text)]) as server:
        llm = Llm(LlmSettings(**server.settings))
        assert await llm.embed([str(n) for n in range(70)]) == [[n] for n in range(70)]
        await llm.close()


async def test_a_compressed_reply_is_read_whole_or_is_an_error():
    body = gzip.compress(b'{"choices": [{"message": ') + gzip.compress(b'{"content": "whole"}}]}')
    async with recording() as server:
        llm = Llm(LlmSettings(base_url=server.url, model="small"))
        server.reply(body, "application/json", Content_Encoding="gzip")
        assert await llm.chat("", "") == "whole"
        server.reply(body[:-4], "application/json", Content_Encoding="gzip")
        with pytest.raises(LlmError, match="incomplete"):
            await llm.chat("", "")
        await llm.close()


async def test_a_base_url_without_a_scheme_is_refused(start):
    with pytest.raises(ConfigError, match="expected a URL"):
        await start(llm={"base_url": "localhost:8080", "model": "small"})


async def test_a_model_on_this_machine_is_not_reached_through_the_environments_proxy(server, llm, monkeypatch):
    server.replies.append("direct")
    with ScriptedLlm("proxied") as proxy:
        for name in ("http_proxy", "HTTP_PROXY"):
            monkeypatch.setenv(name, proxy.settings["base_url"])
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        assert await llm.chat("", "") == "direct"


@pytest.mark.parametrize(("text", "warned"), [("list orders", True), ("list deleted orders", False)])
async def test_a_switch_that_only_the_llm_thought_of_is_reported(start, server, text, warned):
    server.replies.append({"tool": "orders", "arguments": {"include_deleted": True}})
    orders = {"effect": "read", "input": {"properties": {"include_deleted": {"type": "boolean"}}}, "mock": {}}
    session = await (await start(llm=server.settings, tools={"orders": orders})).session()
    warnings = (await session.ask(text)).warnings
    assert warnings == ["The LLM took the request to mean true for 'include_deleted'."] * warned


@pytest.mark.parametrize(("written", "amount", "status"), [("€1.200", 1.2, "needs_input"), ("€1.200,50", 1200.5, "ok")])
async def test_an_llm_cannot_decide_what_an_ambiguous_amount_is(start, server, written, amount, status):
    server.replies.append({"tool": "quote", "arguments": {"amount": amount}})
    takes = {"properties": {"amount": {"type": "number"}}, "required": ["amount"]}
    reach = await start(llm=server.settings, tools={"quote": {"effect": "read", "input": takes, "mock": {}}})
    assert (await (await reach.session()).ask(f"quote {written}")).status == status


def cut_short(**message):
    return Reply(body=json.dumps({"choices": [{"message": message, "finish_reason": "length"}]}).encode())


async def test_a_reply_that_was_cut_short_is_never_given_as_whole(server, llm):
    server.replies.append(cut_short(content="The contract ends on"))
    with pytest.raises(LlmError, match="cut short"):
        await llm.chat("", "")


@pytest.mark.parametrize("thoughts", [{"content": None, "reasoning_content": "Well"}, {"content": "<think>Well"}])
async def test_a_thinking_model_gets_room_to_think_and_its_thoughts_are_left_out(server, llm, thoughts):
    server.replies += [cut_short(**thoughts), "<think>Well, yes.</think>\nYes", "No"]
    assert [await llm.chat("", "", max_tokens=4), await llm.chat("", "", max_tokens=4)] == ["Yes", "No"]
    assert [request["max_tokens"] for request in server.requests] == [4, 4100, 4100]


async def test_a_refusal_is_quoted_and_extra_body_can_meet_it(server, llm):
    refusal = Reply(status=400, body=b"made-up-key: enable_thinking must be set to false for non-streaming calls")
    server.replies.append(lambda request: "Hello" if request.get("enable_thinking") is False else refusal)
    mended = Llm(LlmSettings(**server.settings, extra_body={"enable_thinking": False}))

    with pytest.raises(LlmError, match="HTTP 400: …: enable_thinking must be set to false"):
        await llm.chat("", "")
    assert await mended.chat("", "") == "Hello"
    await mended.close()


async def test_embeddings_are_asked_for_in_batches_that_the_server_takes():
    def at_most_ten(_):
        if len(texts := recorder.last.json["input"]) > 10:
            return web.Response(status=400, text="batch size is invalid, it should not be larger than 10")
        return {"data": [{"index": index, "embedding": [int(text)]} for index, text in enumerate(texts)]}

    async with recording() as recorder:
        recorder.answer = at_most_ten
        llm = Llm(LlmSettings(base_url=recorder.url, model="small"))
        for _ in range(2):
            assert await llm.embed(list(map(str, range(35)))) == [[number] for number in range(35)]
        await llm.close()

    assert sum(len(seen.json["input"]) > 10 for seen in recorder.seen) == 2
