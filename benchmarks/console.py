"""Times each console page's routes on a million audit rows, and what pages and counting do to calls meanwhile."""

import argparse
import asyncio
import json
import random
import sqlite3
import statistics
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime

import aiohttp
import uvloop

from agentreach import Reach
from benchmarks.common import ORDER
from tests.support.serving import serving

TOOLS = [f"tool_{number}" for number in range(200)]
AGENTS = [f"agent_{number}" for number in range(10)]
ENDS = [("ok", None)] * 46 + [("error", code) for code in ("invalid_params", "upstream_error", "timeout", "forbidden")]
DETAIL = json.dumps({"arguments": {"id": "A1"}, "stages": {"adapter": 900}})
HEAD = json.dumps(ORDER)
COLUMNS = ("trace_id", "started", "microseconds", "agent", "session", "tool", "status", "code", "head", "detail")
MONTH = 30 * 86_400


def month_of_calls(count):
    """Tools by a long-tailed popularity, in sessions of 20 calls."""
    chance, now = random.Random(1), time.time()
    for number, tool in enumerate(chance.choices(TOOLS, [1 / rank for rank in range(1, 201)], k=count)):
        started, latency = now - MONTH * (1 - number / count), int(chance.lognormvariate(10, 1))
        session = number // 20
        yield f"{number:032x}", started, latency, AGENTS[session % 10], f"s{session}", tool, *chance.choice(ENDS)


def burst(count):
    """What a gateway at full speed records: a few tools, in a short time."""
    chance, now = random.Random(2), time.time()
    for number in range(count):
        yield (
            f"b{number:031x}",
            now,
            int(chance.lognormvariate(7, 0.5)),
            AGENTS[0],
            None,
            chance.choice(TOOLS[:5]),
            *ENDS[0],
        )


def fill(path, rows):
    with closing(sqlite3.connect(path, timeout=60)) as database, database:
        insert = f"INSERT INTO audit ({', '.join(COLUMNS)}) VALUES ({', '.join('?' * len(COLUMNS))})"
        database.executemany(insert, ((*row, HEAD.encode(), DETAIL.encode()) for row in rows))


def pages():
    long_ago = datetime.fromtimestamp(time.time() - MONTH * 0.9, UTC).strftime("%Y-%m-%dT%H:%M:%S")
    filters = ["", "tool=tool_0", "tool=tool_199&code=timeout", "agent=nobody", "code=internal", "session=s7"]
    return {
        **{f"overview, {days} days": [f"figures?days={days}", "overview"] for days in (1, 7, 30)},
        "tools": ["tools?limit=50", "overview", "changes", "sources"],
        "one tool": ["tools/tool_0", "figures?tool=tool_0", "overview"],
        "approvals": ["../approvals", "unknown"],
        **{f"calls {each}": [f"audit?limit=50&changes=false&{each}"] for each in [*filters, f"until={long_ago}"]},
        "one call": [f"audit?trace_id={7:032x}"],
        "sessions": ["sessions"],
        "sessions id=s7": ["sessions?id=s7"],
        "one session": ["sessions/s7?agent=agent_7", "audit?session=s7&agent=agent_7"],
        "agents, playground": ["agents", "learned"],
    }


async def timed(work):
    began = time.perf_counter()
    await work
    return (time.perf_counter() - began) * 1000


async def calls_during(session, work):
    """The work's result, and the latency of calls made one after another meanwhile."""
    task, latencies = asyncio.ensure_future(work), []
    while not task.done():
        latencies.append(await timed(session.call(TOOLS[0])))
        await asyncio.sleep(0.001)
    return (
        task.result(),
        f"calls meanwhile: median {statistics.median(latencies):.1f} ms, worst {max(latencies):.1f} ms",
    )


async def measure(path, rows):
    tools = {name: {"effect": "read", "mock": {}} for name in TOOLS}
    agents = {name: {"grants": [{"tools": "*"}]} for name in AGENTS}
    reach = Reach(store=path, routing={"model": "none"}, operator_key="key", tools=tools, agents=agents)
    async with serving(reach) as url, aiohttp.ClientSession(headers={"Authorization": "Bearer key"}) as client:

        async def fetch(route):
            async with client.get(f"{url}/v1/admin/{route}", raise_for_status=True) as response:
                await response.read()

        async def worst_of_five(routes):
            return max([await timed(asyncio.gather(*map(fetch, routes))) for _ in range(5)])

        session = await reach.session()
        await session.call(TOOLS[0])
        print(f"{'idle':44}", (await calls_during(session, asyncio.sleep(1)))[1])
        fill(path, month_of_calls(rows))
        took, calls = await calls_during(session, timed(reach.engine.stats.count()))
        print(f"{f'counting {rows:,} rows':35}{took / 1000:6.1f} s ", calls)
        for name, routes in pages().items():
            took, calls = await calls_during(session, worst_of_five(routes))
            print(f"{name:35}{took:6.0f} ms", calls)
        fill(path, burst(160_000))
        began = time.process_time()
        await reach.engine.stats.count()
        print(f"counting 8,000 calls a second takes {(time.process_time() - began) / 20:.1%} of a core")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    with tempfile.TemporaryDirectory() as folder:
        uvloop.run(measure(f"{folder}/reach.db", parser.parse_args().rows))
