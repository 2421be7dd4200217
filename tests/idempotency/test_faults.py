import asyncio
import json
import signal
from collections import Counter
from contextlib import suppress

import aiohttp
from aiohttp import web

from tests.support import faults
from tests.support.command import reach_serve
from tests.support.serving import until, upstream

AGENT = {"Authorization": "Bearer agent"}


async def test_no_write_is_doubled_denied_or_unrecorded_whatever_fails(tmp_path):
    broken, summary = await faults.run(tmp_path, writes=600, kills=2)
    assert broken == {}
    assert min(summary[seen] for seen in ("ok", "outcome_unknown", "needs_approval", "upstream_error", "hang-ups")) > 0
    assert summary["scripts"] > 50


async def test_nor_when_replicas_postgresql_and_redis_are_killed_in_turn(tmp_path):
    broken, summary = await faults.run(tmp_path, writes=800, kills=4, replicas=True)
    assert broken == {}
    assert min(summary[seen] for seen in ("ok", "outcome_unknown", "internal", "hang-ups")) > 0


def test_the_fault_run_notices_each_broken_promise():
    ok = {"status": "ok", "error": None, "trace_id": "t"}
    refused = {"status": "error", "error": {"executed": "no", "code": "upstream_error"}, "trace_id": "t"}
    running = {"trace_id": "r", "arguments": {}, "attempts": [], "code": None, "status": "running"}
    script = ok | {"approval": None, "steps": [{"executed": "yes"}]}
    assert len(faults.violations(Counter({1: 2, 3: 1}), {2: [ok], 3: [refused], 4: [script]}, [running])) == 7


async def test_after_kill_9_under_load_every_answered_call_is_in_the_audit(tmp_path):
    (file := tmp_path / "reach.yaml").write_text(
        json.dumps(faults.config("", tools={"t": {"effect": "read", "mock": {}}}))
    )
    answered = []

    async def caller(client):
        with suppress(aiohttp.ClientError):
            for _ in range(10_000):
                answered.append((await (await client.post("/v1/call", json={"tool": "t"})).json())["trace_id"])

    async with reach_serve(file) as server, aiohttp.ClientSession(server.url, headers=AGENT) as client:
        callers = asyncio.gather(*(caller(client) for _ in range(32)))
        await until(lambda: len(answered) > 2000, 60)
        server.kill()
        await callers
    async with reach_serve(file) as server:
        assert set(answered) <= {record["trace_id"] for record in await faults.whole_audit(server.url)}


async def test_shutdown_waits_for_the_calls_in_flight(tmp_path):
    arrived, release = asyncio.Event(), asyncio.Event()

    async def slow(request):
        arrived.set()
        await release.wait()
        return web.json_response("done")

    async def refuses(url):
        with suppress(aiohttp.ClientError):
            async with aiohttp.request("GET", f"{url}/healthz"):
                return False
        return True

    async with upstream(slow) as url:
        tools = {"save": {"timeout": 60, "http": {"method": "POST", "url": url}}}
        (file := tmp_path / "reach.yaml").write_text(json.dumps(faults.config("", tools=tools)))
        async with reach_serve(file) as server, aiohttp.ClientSession(server.url, headers=AGENT) as client:
            call = asyncio.ensure_future(client.post("/v1/call", json={"tool": "save"}))
            await arrived.wait()
            server.send_signal(signal.SIGTERM)
            await until(lambda: refuses(server.url))
            release.set()
            assert (await (await call).json())["data"] == "done"
            await server.wait()
