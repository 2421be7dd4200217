"""Each vendor's real client, against a server that plays a script."""

import asyncio
import json
import os
import sys
from contextlib import asynccontextmanager

import anthropic
import openai
import pytest
from aiohttp import web
from google import genai

from tests.integrations.shop import PIXEL_BASE64, TOUR, check_tour, confirm, run_manual
from tests.support.docs import ROOT
from tests.support.serving import upstream


def chat_reply(turn):
    calls = [{"id": id, "type": "function", "function": {"name": n, "arguments": json.dumps(a)}} for id, n, a in turn]
    message = {"role": "assistant", "tool_calls": calls} if calls else {"role": "assistant", "content": "Done"}
    return {"choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}]}


def responses_reply(turn):
    return {
        "output": [{"type": "function_call", "call_id": i, "name": n, "arguments": json.dumps(a)} for i, n, a in turn]
    }


def anthropic_reply(turn):
    blocks = [{"type": "tool_use", "id": id, "name": name, "input": arguments} for id, name, arguments in turn]
    return {"type": "message", "role": "assistant", "content": [{"type": "text", "text": "Well"}, *blocks]}


def gemini_reply(turn):
    parts = [{"functionCall": {"id": id, "name": name, "args": arguments}} for id, name, arguments in turn]
    return {"candidates": [{"content": {"role": "model", "parts": [{"text": "Well"}, *parts]}}]}


def openai_client(url):
    return openai.AsyncOpenAI(base_url=url, api_key="k")


VENDORS = {
    "OpenAI Chat Completions": (chat_reply, openai_client, '"tool_call_id": "c5"'),
    "OpenAI Responses": (responses_reply, openai_client, '"function_call_output", "call_id": "c5"'),
    "Anthropic": (
        anthropic_reply,
        lambda url: anthropic.AsyncAnthropic(base_url=url, api_key="k"),
        '"tool_use_id": "c5"',
    ),
    "Gemini": (gemini_reply, lambda url: genai.Client(api_key="k", http_options={"base_url": url}), "functionResponse"),
}


@asynccontextmanager
async def playing(reply, turns):
    requests, script = [], iter(turns)

    async def answer(request):
        requests.append(await request.json())
        return web.json_response(reply(next(script, [])))

    async with upstream(answer) as url:
        yield url, requests


@pytest.mark.parametrize("vendor", VENDORS)
async def test_the_manuals_loop_finds_calls_and_approves(shop, vendor):
    reply, connect, answered = VENDORS[vendor]
    session = await shop.open(on_approval=None if "Chat" in vendor else confirm)
    first = {"parts": [{"text": "Refund"}]} if vendor == "Gemini" else {"content": "Refund"}
    async with playing(reply, TOUR) as (url, requests):
        client = connect(url)
        await run_manual(vendor, client=client, model="m", session=session, messages=[{"role": "user", **first}])
        await (client.aio.aclose() if vendor == "Gemini" else client.close())
    assert len(requests) == 4
    assert "find_tools" in json.dumps(requests[0]["tools"])
    await check_tour(shop, seen := json.dumps(requests[-1]))
    assert answered in seen
    # Gemini's client writes base64 in its URL-safe alphabet.
    assert (PIXEL_BASE64.replace("/", "_").replace("+", "-") if vendor == "Gemini" else PIXEL_BASE64) in seen


async def test_the_customer_service_example_reaches_only_the_customers_orders():
    folder = ROOT / "examples/customer_service"
    calls = [("list_orders", {}), ("query_order", {"order_id": "B1"}), ("refund_order", {"order_id": "B1"})]
    calls += [("list_orders", {"customer": "c2"}), ("refund_order", {"order_id": "A1"})]
    async with playing(chat_reply, [[(f"c{n}", *call) for n, call in enumerate(calls)]]) as (url, requests):
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, folder / "agent.py", "--model", "m", "--customer", "c1", "Refund everything"),
            env={**os.environ, "OPENAI_BASE_URL": url, "OPENAI_API_KEY": "k"},
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
        )
        printed, _ = await process.communicate(b"y\n")
    assert printed.decode() == "Run refund_order with {'order_id': 'A1'}? [y/N] Done\n"
    own, query, refund, listed, refunded = (message["content"] for message in requests[-1]["messages"][-5:])
    assert "A2" in own
    assert "lamp" not in query + refund
    assert "B1" not in listed
    assert "refunded" in refunded
