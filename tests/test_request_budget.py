"""One budget covers a whole request, and work whose cost the caller chooses stays off the event loop."""

import asyncio
import gc
import json
import re
import sys
import threading
from contextlib import AsyncExitStack
from pathlib import Path

import aiohttp
import pytest
from aiohttp import web

from agentreach import CallError, Reach
from agentreach.core import limits
from agentreach.results.query import select
from tests.support.command import reach_serve
from tests.support.serving import serving, upstream

MEBIBYTE = 2**20
INPUT = {"properties": {"n": {}, "all": {}}}
ECHO = {"effect": "read", "input": INPUT, "mock": {"data": "done"}}
SLOW_PATTERN = r"(a|aa)+\1"
SLOW_TEXT = "a" * 100 + "b"

LARGE_TOOLS = """
from agentreach import tool


@tool(effect="read")
def blocking(n: int) -> str:
    return "x" * (54 * 2**20)
"""


@pytest.fixture
def short_pattern_limit(monkeypatch):
    monkeypatch.setattr(limits, "PATTERN_SECONDS", 0.05)


@pytest.mark.skipif(sys.platform != "linux", reason="reads another process's peak memory")
async def test_a_plan_of_twenty_large_results_is_refused_in_under_a_gibibyte(tmp_path):
    async def large(request):
        await (response := web.StreamResponse(headers={"Content-Type": "text/plain"})).prepare(request)
        for _ in range(54):
            await response.write(b"x" * MEBIBYTE)
        return response

    (tmp_path / "tools.py").write_text(LARGE_TOOLS)
    async with upstream(large) as url:
        sections = {
            "routing": {"model": "none"},
            "operator_key": "k",
            "tools": {
                "fetched": {
                    "timeout": 60,
                    "input": {"properties": {"n": {}}, "required": ["n"]},
                    "http": {"url": f"{url}/{{n}}"},
                },
                "echo": ECHO,
            },
            "sources": {"own": {"python": "tools.py", "prefix": ""}},
        }
        (config := tmp_path / "reach.yaml").write_text(json.dumps(sections))
        headers = {"Authorization": "Bearer k"}
        async with reach_serve(config) as server, aiohttp.ClientSession(server.url, headers=headers) as client:
            for tool in ("fetched", "blocking"):
                steps = [{"tool": tool, "arguments": {"n": n}} for n in range(20)]
                outcome = await (await client.post("/v1/run", json={"steps": steps})).json()
                assert (outcome["error"]["code"], outcome.get("data")) == ("too_large", None)
                assert "134,217,728 bytes" in outcome["error"]["message"]
            assert (await client.post("/v1/call", json={"tool": "echo"})).status == 200
            peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())
            assert int(peak[1]) < MEBIBYTE


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows whether another thread computes")
async def test_a_plan_past_its_bytes_does_not_start_its_other_blocking_functions(start):
    reach, runs = await start(), []

    @reach.tool(effect="read")
    def large(n: int) -> str:
        runs.append(n)
        return "x" * (54 * MEBIBYTE)

    outcome = await (await reach.session()).run([{"tool": "large", "arguments": {"n": n}} for n in range(20)])
    assert outcome.error.code == "too_large"
    assert len(runs) < 10


async def test_a_plans_blocking_functions_wait_together(start):
    reach, barrier = await start(), threading.Barrier(5)

    @reach.tool(effect="read", timeout=30)
    def meet(n: int) -> int:
        return barrier.wait(20)

    assert (await (await reach.session()).run([{"tool": "meet", "arguments": {"n": n}} for n in range(5)])).ok


async def test_a_large_result_that_is_converted_in_pieces_is_unchanged(start):
    reach, text = await start(), 'a"é😀\n' * 300_000

    @reach.tool(effect="read")
    def report() -> dict:
        return {"text": text, "rows": [(n, float("inf")) for n in range(10_001)]}

    outcome = await (await reach.session()).call("report")
    assert outcome.data == json.loads(outcome.payload())
    assert outcome.data == {"text": text, "rows": [[n, "Infinity"] for n in range(10_001)]}
    assert len(outcome.warnings) == 1


async def test_a_plan_past_its_bytes_keeps_what_its_writes_answered_and_starts_no_more(start, monkeypatch):
    monkeypatch.setattr(limits, "REQUEST_HELD_BYTES", MEBIBYTE)
    tools = {
        "write": {"effect": "write", "input": INPUT, "mock": {"data": {"id": 7}}},
        "large": {"effect": "read", "input": INPUT, "mock": {"data": "x" * 600_000}},
    }
    session = await (await start(tools=tools)).session()
    steps = [
        {"id": id, "tool": tool, "arguments": {"n": id}}
        for id, tool in zip("abcd", ["write", "large", "large", "write"], strict=True)
    ]
    outcome = await session.run(steps)
    assert (outcome.error.code, outcome.data) == ("too_large", {"a": {"id": 7}})
    assert [(step.status, step.executed) for step in outcome.steps[::3]] == [("ok", "yes"), ("error", "no")]
    assert (await session.run(steps[1:2])).ok


@pytest.mark.parametrize("as_plan", [False, True])
async def test_one_agents_requests_share_a_limit_on_their_bytes(start, monkeypatch, as_plan):
    monkeypatch.setattr(limits, "AGENT_HELD_BYTES", 5 * MEBIBYTE)
    agents = {name: {"grants": [{"tools": ["*"]}]} for name in ("greedy", "other")}
    reach, holding, finish = await start(agents=agents), asyncio.Semaphore(0), asyncio.Event()

    @reach.tool(effect="read")
    async def slow(n: int):
        yield "x" * 2 * MEBIBYTE
        holding.release()
        await finish.wait()

    @reach.tool(effect="read")
    def fetch(size: int) -> dict:
        return {"text": "x" * size}

    @reach.tool(effect="write")
    def export(size: int) -> str:
        return "x" * size

    async def call(agent, tool, **arguments):
        session = await reach.session(agent=agent)
        return await (
            session.run([{"tool": tool, "arguments": arguments}]) if as_plan else session.call(tool, arguments)
        )

    running = [asyncio.create_task(call("greedy", "slow", n=n)) for n in range(2)]
    for _ in running:
        await holding.acquire()
    refused = await call("greedy", "fetch", size=2 * MEBIBYTE)
    assert refused.error.code == "too_large"
    assert "running requests may hold 5,242,880 bytes" in refused.error.message
    assert (await call("greedy", "fetch", size=MEBIBYTE // 2)).ok
    assert (await call("other", "fetch", size=2 * MEBIBYTE)).ok
    assert (await (await reach.session(agent="greedy")).call("export", {"size": 2 * MEBIBYTE})).ok
    finish.set()
    assert all(outcome.ok for outcome in await asyncio.gather(*running))
    assert (await call("greedy", "fetch", size=4 * MEBIBYTE)).ok


@pytest.mark.parametrize("is_remote", [False, True])
async def test_a_value_that_was_not_found_no_longer_counts_against_its_agent(start, monkeypatch, is_remote):
    monkeypatch.setattr(limits, "AGENT_HELD_BYTES", 5 * MEBIBYTE)
    tools = {"large": {"effect": "read", "mock": {"data": {"text": "x" * 2 * MEBIBYTE}}}}
    reach = await start(tools=tools, agents={"reader": {"host_key": "host", "grants": [{"tools": ["*"]}]}})
    async with AsyncExitStack() as stack:
        # An error's traceback keeps its call until the next collection, which an idle server may never make.
        gc.disable()
        stack.callback(gc.enable)
        if is_remote:
            url = await stack.enter_async_context(serving(reach))
            session = await (await stack.enter_async_context(Reach.connect(url, key="host"))).session("s")
        else:
            session = await reach.session("s", agent="reader")
        assert (await session.call("large")).ok
        for _ in range(3):
            with pytest.raises(CallError, match="nothing at 'typo'"):
                await session.get("large.typo")
        assert (await session.call("large")).ok


@pytest.mark.parametrize("as_script", [False, True])
async def test_an_agents_other_requests_do_not_cut_a_write_short(start, monkeypatch, tmp_path, as_script):
    monkeypatch.setattr(limits, "AGENT_HELD_BYTES", 5 * MEBIBYTE)
    program = f"print('x' * {2 * MEBIBYTE}, end='', flush=True); open({str(tmp_path / 'done')!r}, 'x')"
    tools = {"export": {"effect": "write", "command": {"argv": [sys.executable, "-c", program]}}, "echo": ECHO}
    reach, holding, finish = await start(tools=tools), asyncio.Event(), asyncio.Event()

    @reach.tool(effect="read")
    async def slow():
        yield "x" * 4 * MEBIBYTE
        holding.set()
        await finish.wait()

    session = await reach.session()
    running = asyncio.create_task(session.call("slow"))
    await holding.wait()
    if as_script:
        outcome = await session.run_code("{'a': await call('export'), 'b': await call('echo')}")
    else:
        outcome = await session.run([{"id": "a", "tool": "export"}, {"id": "b", "tool": "echo", "after": ["a"]}])
    finish.set()
    assert (await running).ok
    assert outcome.error is None
    assert (len(outcome.data["a"]), outcome.data["b"]) == (2 * MEBIBYTE, "done")
    assert (tmp_path / "done").exists()


async def test_a_script_may_read_more_in_turn_than_it_may_hold_at_once(start, monkeypatch):
    monkeypatch.setattr(limits, "REQUEST_HELD_BYTES", MEBIBYTE)
    tools = {"large": {"effect": "read", "input": INPUT, "mock": {"data": "x" * 600_000}}}
    session = await (await start(tools=tools)).session()
    in_turn = await session.run_code("total = 0\nfor n in range(5): total += len(await call('large', {'n': n}))\ntotal")
    assert (in_turn.error, in_turn.data) == (None, 3_000_000)
    at_once = await session.run_code("len(await asyncio.gather(*[call('large', {'n': n}) for n in range(5)]))")
    assert at_once.error.code == "too_large"


async def test_a_generator_is_stopped_once_its_plan_holds_too_much(start, monkeypatch):
    monkeypatch.setattr(limits, "REQUEST_HELD_BYTES", MEBIBYTE)
    reach, yielded = await start(), []

    @reach.tool(effect="read")
    async def frames():
        for n in range(100):
            yielded.append(n)
            yield "x" * 100_000

    assert (await (await reach.session()).run([{"tool": "frames"}])).error.code == "too_large"
    assert len(yielded) == 11


async def test_a_query_is_stopped_once_its_plan_holds_too_much(start, monkeypatch, tmp_path):
    monkeypatch.setattr(limits, "REQUEST_HELD_BYTES", MEBIBYTE)
    (file := tmp_path / "empty.db").touch()
    endless = "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c) SELECT hex(zeroblob(50000)) FROM c"
    reach = await start(tools={"rows": {"effect": "read", "sql": {"url": f"sqlite:///{file}", "query": endless}}})
    error = (await (await reach.session()).run([{"tool": "rows"}])).error
    assert (error.code, "1,048,576 bytes" in error.message) == ("too_large", True)


async def test_references_cannot_multiply_a_steps_result(start):
    session = await (
        await start(tools={"large": {"effect": "read", "mock": {"data": ["x" * 3_000_000]}}, "echo": ECHO})
    ).session()
    taking = {"tool": "echo", "arguments": {"all": [{"$from": "a"} for _ in range(1000)]}}
    outcome = await session.run([{"id": "a", "tool": "large"}, taking])
    assert [step.error and step.error.code for step in outcome.steps] == [None, "too_large"]


async def test_a_request_has_a_limit_on_its_operations(start, monkeypatch):
    monkeypatch.setattr(limits, "REQUEST_OPERATIONS", 10)
    session = await (await start(tools={"echo": ECHO})).session()
    await session.set("row", {"a": 1})
    assert (await session.call("echo", {"all": [{"$from": "row.a"}] * 10})).ok
    assert (await session.call("echo", {"all": [{"$from": "row.a"}] * 11})).error.code == "too_large"


WORDS = [f"a{n:03}" for n in range(790)]
LINE = "a" * 10_000_000 + " ".join(WORDS) + "\n"


async def test_a_search_of_many_words_on_one_long_line_is_stopped(start):
    reach = await start(results={"query_timeout": 0.1}, tools={"log": {"mock": {"data": f"first\n{LINE}"}}})
    session = await reach.session()
    handle = (await session.call("log")).handle
    assert (await session.read(handle, search=" ".join(WORDS))).error.code == "timeout"


async def test_a_search_finds_words_across_the_pieces_of_a_long_line(start):
    session = await (await start()).session()
    await session.set("log", "first\n" + "Start" + "." * (256 * 1024 - 8) + "Middle" + "." * 300_000 + "End")
    assert [row["line"] for row in (await session.read("log", search="end middle start")).data] == [2]
    assert (await session.read("log", search="end middle other")).data == []


@pytest.mark.parametrize("in_plan", [False, True])
async def test_a_thousand_references_share_one_time_limit(start, in_plan):
    rows = [{"n": n, "text": "x" * 50} for n in range(5000)]
    session = await (await start(results={"query_timeout": 0.3}, tools={"echo": ECHO})).session()
    await session.set("rows", rows)
    arguments = {"all": [{"$from": "rows", "search": f"y{n}"} for n in range(1000)]}
    outcome = await (
        session.run([{"tool": "echo", "arguments": arguments}]) if in_plan else session.call("echo", arguments)
    )
    assert (outcome.error.code, outcome.executed) == ("timeout", "no")


async def test_a_query_stops_when_its_caller_leaves(start, monkeypatch):
    started, checkpoint = threading.Event(), select.checkpoint

    def without_end():
        started.set()
        while True:
            checkpoint()

    monkeypatch.setattr(select, "checkpoint", without_end)
    reach = await start(results={"query_timeout": 3600})
    session = await reach.session()
    await session.set("log", "one\ntwo")
    reading = asyncio.create_task(session.read("log", search="one"))
    await asyncio.to_thread(started.wait)
    reading.cancel()
    await asyncio.wait([reading])
    # Closing waits for the worker threads, so it would never return if the query ran on.
    await reach.close()
    assert reading.cancelled()


async def test_reads_count_against_the_agents_rate(start):
    agents = {"bot": {"rate": "2/minute", "grants": [{"tools": ["echo"]}]}}
    session = await (await start(tools={"echo": ECHO}, agents=agents)).session(agent="bot")
    assert (await session.call("echo")).ok
    assert (await session.read("echo_1")).ok
    assert (await session.read("echo_1")).error.code == "rate_limited"


async def test_only_a_small_repair_is_made_on_the_event_loop(start):
    threads = set()

    def upper(text):
        threads.add(threading.current_thread())
        return text.upper()

    tool = ECHO | {"input": {"properties": {"codes": {"type": "array"}}}, "normalize": {"codes": "upper"}}
    session = await (await start(tools={"echo": tool}, normalizers={"upper": upper})).session()
    assert (await session.run([{"tool": "echo", "arguments": {"codes": ["a" * 1000] * 50}}] * 20)).ok
    assert (await session.call("echo", {"codes": ["a"] * 1000})).ok
    assert threads
    assert threading.current_thread() not in threads
    assert (await session.call("echo", {"codes": ["a"]})).ok
    assert threading.current_thread() in threads


async def granted(start, pattern):
    agents = {"bot": {"grants": [{"tools": ["echo"], "where": {"to": {"pattern": pattern}}}]}}
    tool = ECHO | {"input": {"properties": {"to": {"type": "string"}}}}
    return await (await start(tools={"echo": tool}, agents=agents)).session(agent="bot")


async def test_a_grants_pattern_answers_for_a_long_argument_with_no_time_limit(start, monkeypatch):
    monkeypatch.setattr(limits, "PATTERN_SECONDS", 0)
    session = await granted(start, r"[^@]+@[^@]+\.[^@]+")
    assert (await session.call("echo", {"to": "a@" + "." * 40_000 + "@"})).error.code == "forbidden"
    assert (await session.call("echo", {"to": "a@" + "." * 40_000})).ok


async def test_a_grants_pattern_that_backtracks_works_and_is_stopped_off_the_loop(start, monkeypatch):
    monkeypatch.setattr(limits, "PATTERN_SECONDS", 0.3)
    session = await granted(start, SLOW_PATTERN)
    assert (await session.call("echo", {"to": "aa"})).ok
    assert (await session.call("echo", {"to": "ab"})).error.code == "forbidden"
    slow = asyncio.create_task(session.call("echo", {"to": SLOW_TEXT}))
    for _ in range(20):
        await asyncio.sleep(0)
    assert not slow.done()
    assert ((await slow).error.code, slow.result().executed) == ("timeout", "no")


@pytest.mark.parametrize(
    "settings",
    [
        {"input": {"properties": {"to": {"not": {"pattern": f"^{SLOW_PATTERN}$"}}}}},
        {"input": {"properties": {"to": {}}}, "confirm": {"to": {"pattern": SLOW_PATTERN}}},
    ],
)
async def test_a_pattern_that_was_stopped_lets_no_call_through(start, settings, short_pattern_limit):
    session = await (await start(tools={"echo": ECHO | settings})).session()
    assert (await session.call("echo", {"to": "b"})).ok
    outcome = await session.call("echo", {"to": SLOW_TEXT})
    assert (outcome.error.code, outcome.executed) == ("timeout", "no")


async def test_a_result_that_cannot_be_masked_in_time_is_withheld(start, short_pattern_limit):
    mask = [{"patterns": [f"{SLOW_PATTERN}$"]}]
    tools = {
        name: {"effect": "read", "mock": {"data": data}} for name, data in [("quick", "b aa"), ("slow", SLOW_TEXT)]
    }
    session = await (await start(tools=tools, mask=mask)).session()
    assert (await session.call("quick")).data == "b [masked]"
    outcome = await session.call("slow")
    assert (outcome.error.code, outcome.data, outcome.executed) == ("timeout", None, "yes")


async def test_a_large_result_is_answered_over_rest_as_a_small_one_is(start):
    reach = await start(operator_key="k")

    @reach.tool(effect="read")
    def rows(count: int) -> list:
        return [None, *({"null": "é" * 100} for _ in range(count))]

    async with serving(reach) as url, aiohttp.ClientSession(url, headers={"Authorization": "Bearer k"}) as client:
        small, large = [
            await (await client.post("/v1/call", json={"tool": "rows", "arguments": {"count": count}})).json()
            for count in (1, 10_001)
        ]
    assert list(large) == list(small)
    assert (large["status"], large["data"]) == ("ok", [None, *[{"null": "é" * 100}] * 10_001])
