"""Runs each hostile but legal load beside a second agent's small calls, against a real `reach serve`.

    python -m benchmarks.isolation [--seconds 4] [--scale 1] [LOAD ...]

Each load gets a new server. The load is sent once at a tenth of its size and once whole, which gives the server's CPU
time for ten times the input. It is then repeated for `--seconds`. The second agent calls throughout, on a fixed
schedule, so that a stall counts against every call that it delays. It has a process of its own, so that the time which
the first agent's client takes does not count as the server's. The exit status is 1 if a load misses a target.
"""

import argparse
import asyncio
import itertools
import json
import multiprocessing
import os
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import aiohttp

from benchmarks.common import GATEWAY_CORE, OTHER_CORE, free_port, memory_mb, nginx, running

MOST_MIB, MOST_P99_MS, MOST_GROWTH = 1024, 100, 15
INTERVAL = 0.01
LEAST_CPU = 0.02
"""Less CPU time than this is mostly the second agent's, so it is not used as a divisor."""

TOOLS = """
import asyncio
from agentreach import tool
from agentreach.core.errors import Busy, Interrupted

@tool(effect="read", retry=0)
async def small(status: int = 200, seconds: float = 0) -> dict:
    await asyncio.sleep(seconds)
    if status != 200:
        raise (Busy if status == 429 else Interrupted)(f"HTTP {status}")
    return {"status": "shipped"}

@tool(effect="read", timeout=60)
def line(size: int) -> str:
    return ("lorem ipsum dolor " * (size // 18) + " ".join(f"w{n}" for n in range(790)))

@tool(effect="read")
def rows(count: int) -> list[dict]:
    return [{"id": n, "city": f"city {n % 97}"} for n in range(count)]

@tool(effect="read")
async def count(values: list[int]) -> int:
    return len(values)

@tool(effect="read")
async def take(values: list) -> int:
    return len(values)

@tool(effect="read")
async def mail(to: str) -> str:
    return "ok"
"""
CONFIG = {
    "routing": {"model": "none"},
    "sources": {"t": {"python": "tools.py"}},
    "agents": {
        "first": {
            "key": "first-key",
            "grants": [
                {"tools": ["t_mail"], "where": {"to": {"pattern": r"[^@]+@[^@]+\.[^@]+"}}},
                {"tools": ["t_small", "t_line", "t_rows", "t_count", "t_take", "t_file"]},
            ],
        },
        "second": {"key": "second-key", "grants": [{"tools": ["t_small"]}]},
    },
}


class Agent:
    """Sends one agent's requests, and counts how they end."""

    def __init__(self, http, name):
        self._http, self._name = http, name
        self.endings = Counter()

    async def post(self, path, body, session="main"):
        headers = {"Authorization": f"Bearer {self._name}-key", "Reach-Session": session}
        try:
            async with self._http.post(f"/v1/{path}", json=body, headers=headers) as response:
                outcome = await response.json()
        except (aiohttp.ClientError, TimeoutError):
            outcome = {"status": "no answer"}
        self.endings[(outcome.get("error") or {}).get("code") or outcome["status"]] += 1

    def call(self, tool, session="main", **arguments):
        return self.post("call", {"tool": f"t_{tool}", "arguments": arguments}, session)


async def large_plan(agent, part):
    step = {"tool": "t_line", "arguments": {"size": part(54 * 2**20)}}
    await agent.post("run", {"steps": [{"id": f"s{n}", **step} for n in range(20)]})


async def stored_plan(agent, part):
    """This plan is just within the request's budget, so its results are kept, stored and sent."""
    await large_plan(agent, lambda _: part(6 * 2**20))


async def large_reads(agent, part):
    """Each of these is within a request's budget, and only together are they too much."""
    await asyncio.gather(*(agent.call("line", f"session-{n}", size=part(30 * 2**20)) for n in range(40)))


async def downloads(agent, part):
    """The same, from a back end on HTTP."""
    await asyncio.gather(*(agent.call("file", f"session-{n}", size=part(30 * 2**20)) for n in range(40)))


async def stored_downloads(agent, part):
    """These are just within the agent's limit, so all are stored and sent."""
    await downloads(agent, lambda _: part(3 * 2**20))


async def repairs(agent, part):
    """Each step has few enough faults to be repaired. With more, the plan would be refused at little cost."""
    step = {"tool": "t_count", "arguments": {"values": ["1"] * part(4000)}}
    await agent.post("run", {"steps": [{"id": f"s{n}", **step} for n in range(50)]})


async def pattern(agent, part):
    await agent.call("mail", to="a@" + "." * part(40_000) + "@")


async def search(agent, part):
    await agent.post("call", {"tool": "t_line", "arguments": {"size": part(10_000_000)}, "save_as": "text"})
    query = {"handle": "text", "search": " ".join(f"w{n}" for n in range(790))}
    await asyncio.gather(*(agent.post("read", query) for _ in range(4)))


async def references(agent, part):
    await agent.post("call", {"tool": "t_rows", "arguments": {"count": 20_000}, "save_as": "rows"})
    await agent.call("take", values=[{"$from": "rows", "filter": f"id = {n}"} for n in range(part(1000))])


async def refused_calls(agent, part):
    for _ in range(25):
        await agent.call("missing", text="x" * part(4_000_000))


async def failures(agent, part):
    for n in range(part(200)):
        await agent.call("small", f"session-{n}", status=(500, 429)[n % 2])


async def full_queue(agent, part):
    await asyncio.gather(*(agent.call("small", f"session-{n}", seconds=0.05) for n in range(part(1200))))


async def long_session(agent, part):
    await agent.post("call", {"tool": "t_small", "save_as": "order"})
    for _ in range(part(200)):
        await asyncio.gather(agent.post("read", {"handle": "order"}), *(agent.call("small") for _ in range(15)))


LARGE = (
    large_plan,
    stored_plan,
    large_reads,
    downloads,
    stored_downloads,
    repairs,
    pattern,
    search,
    references,
    refused_calls,
)
LOADS = {load.__name__: load for load in (*LARGE, failures, full_queue, long_session)}


def cpu_seconds(process):
    return sum(int(file.read_text().split()[0]) for file in Path(f"/proc/{process.pid}/task").glob("*/schedstat")) / 1e9


def client(port):
    connector, timeout = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout(60)
    return aiohttp.ClientSession(f"http://127.0.0.1:{port}", connector=connector, timeout=timeout)


async def small_calls(port, link):
    """Calls until it is told to stop. It then sends back when each call was due, how long it took, and the errors."""

    async def timed(due):
        await agent.call("small")
        return due, (time.monotonic() - due) * 1000

    async with client(port) as http:
        await (agent := Agent(http, "second")).call("small")
        link.send("ready")
        calls, due = [], time.monotonic()
        while not link.poll():
            calls.append(asyncio.create_task(timed(due)))
            due += INTERVAL
            await asyncio.sleep(due - time.monotonic())
        link.send((await asyncio.gather(*calls), agent.endings.total() - agent.endings["ok"]))


def second_agent(port, link):
    asyncio.run(small_calls(port, link))


def scaled(whole, fraction, options):
    return max(int(whole * fraction * options.scale), 1)


async def measure(load, server, port, second, options):
    async def send(fraction):
        before = cpu_seconds(server)
        await load(first, lambda whole: scaled(whole, fraction, options))
        return cpu_seconds(server) - before

    async def hostile():
        end = time.perf_counter() + options.seconds
        whole = await send(1)
        while time.perf_counter() < end and server.poll() is None:
            await send(1)
        return whole

    async with client(port) as http:
        first = Agent(http, "first")
        second.recv()
        await send(0.001)
        tenth = await send(0.1)
        first.endings.clear()
        began, whole = time.monotonic(), await hostile()
        second.send("stop")
        calls, errors = second.recv()
    waits = sorted(wait for due, wait in calls if due >= began)
    survived = server.poll() is None
    return {
        "survived": survived,
        "peak_mib": round(memory_mb(server)) if survived else None,
        "second_calls": len(waits),
        "second_errors": errors,
        "second_p99_ms": round(waits[len(waits) * 99 // 100], 1),
        "cpu_seconds": round(whole, 2),
        "growth": round(whole / max(tenth, LEAST_CPU), 1),
        "first_endings": first.endings,
    }


def meets_targets(row):
    is_quick = row["second_p99_ms"] < MOST_P99_MS and row["growth"] <= MOST_GROWTH
    return row["survived"] and row["peak_mib"] <= MOST_MIB and not row["second_errors"] and is_quick


def run(name, options):
    with tempfile.TemporaryDirectory() as folder, nginx(Path(folder)) as url:
        for whole, fraction in itertools.product((30 * 2**20, 3 * 2**20), (0.001, 0.1, 1)):
            size = scaled(whole, fraction, options)
            Path(folder, f"{size}.txt").write_text("lorem ipsum dolor\n" * (size // 18))
        download = {"url": f"{url}/files/{{size}}.txt"}
        tools = {
            "t_file": {"input": {"properties": {"size": {}}, "required": ["size"]}, "timeout": 60, "http": download}
        }
        Path(folder, "tools.py").write_text(TOOLS)
        Path(folder, "reach.yaml").write_text(json.dumps(CONFIG | {"tools": tools}))
        port = free_port()
        with running(
            [sys.executable, "-m", "agentreach", "serve", "--port", port], port, GATEWAY_CORE, cwd=folder
        ) as server:
            second, link = multiprocessing.Pipe()
            multiprocessing.Process(target=second_agent, args=(port, link), daemon=True).start()
            row = asyncio.run(measure(LOADS[name], server, port, second, options))
    print(f"{name:14} {'met ' if meets_targets(row) else 'MISS'} {json.dumps(row)}", flush=True)
    return meets_targets(row)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("loads", nargs="*", metavar="LOAD", help=f"default: all of {', '.join(LOADS)}")
    parser.add_argument("--seconds", type=float, default=4, help="how long each load is repeated")
    parser.add_argument("--scale", type=float, default=1, help="the fraction of each load's size to send")
    options = parser.parse_args()
    os.sched_setaffinity(0, {OTHER_CORE})
    met = [run(name, options) for name in options.loads or LOADS]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
