"""The same call through every door, for reads and writes, small and large catalogues and results.

Over HTTP, Reach has one core and each figure stands beside the headline call's, or Toolbox's, in the same run.
In process, the peer is LangChain's `ainvoke`.
"""

import asyncio
import json
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import uvloop

from agentreach import Reach
from benchmarks import gateways
from benchmarks.common import ORDER, arguments, load, mcp_call, memory_mb, nginx, post
from benchmarks.gateways import ARGUMENTS, INPUT, KEY, TOOL

REST = {"Authorization": f"Bearer {KEY}", "Content-Type": "application/json"}
NEW = {"order_id": "SERIAL"}
SIZES = {"30 KB": 100, "1 MB": 3300, "10 MB": 33_000}
CALLERS, CALLS = 32, 400

_LANGCHAIN = f"""
import asyncio, time, uvloop
from langchain_core.tools import tool

@tool
async def echo(order_id: str) -> str:
    "Gives its argument back."
    return order_id

async def caller():
    for _ in range({CALLS}):
        await echo.ainvoke({ARGUMENTS})

async def main():
    began = time.process_time()
    await asyncio.gather(*(caller() for _ in range({CALLERS})))
    print((time.process_time() - began) / {CALLERS * CALLS} * 1e6)

uvloop.run(main())
"""


def extra_tools(folder, backend):
    tools = {"save_order": {"input": INPUT, "http": {"method": "POST", "url": f"{backend}/orders"}}}
    for label, rows in SIZES.items():
        orders = [{**ORDER, "order_id": f"A{row}", "total": row % 997 + 0.5} for row in range(rows)]
        (folder / f"{rows}.json").write_text(json.dumps(orders, separators=(",", ":")))
        tools[label.replace(" ", "_")] = {"timeout": 60, "http": {"url": f"{backend}/files/{rows}.json"}}
    return tools


def requests(url):
    token = json.loads(post(f"{url}/v1/sessions", {"Authorization": f"Bearer {KEY}-host"}, {"id": "bench"}))["token"]
    read, write = {"tool": TOOL, "arguments": ARGUMENTS}, {"tool": "save_order", "arguments": NEW}
    legacy = {**REST, "Accept": "application/json, text/event-stream", "MCP-Protocol-Version": "2025-11-25"}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": TOOL, "arguments": ARGUMENTS}}
    return {
        "MCP 2026, read": (f"{url}/mcp", *mcp_call(TOOL, ARGUMENTS, KEY)),
        "MCP 2025, read": (f"{url}/mcp", legacy, message),
        "MCP 2026, call_tool": (f"{url}/mcp", *mcp_call("call_tool", {"name": TOOL, "arguments": ARGUMENTS}, KEY)),
        "MCP 2026, write": (f"{url}/mcp", *mcp_call("save_order", NEW, KEY)),
        "REST, read": (f"{url}/v1/call", REST, read),
        "REST, read, named session": (f"{url}/v1/call", {**REST, "Reach-Session": "s"}, read),
        "REST, read, token": (f"{url}/v1/call", {**REST, "Authorization": f"Bearer {token}"}, read),
        "REST, write": (f"{url}/v1/call", REST, write),
    }


def over_http(folder, backend, options):
    run = partial(load, folder=folder, seconds=options.seconds, backend=backend)
    with gateways.toolbox(folder, backend, 250, options.peers) as (_, url):
        peer = run(f"{url}/mcp", *mcp_call(TOOL, ARGUMENTS))["rate"]
    print(f"{'':28} {'calls/s':>8} {'x Toolbox':>10} {'one caller, ms':>15}")
    with gateways.reach(folder, backend, 250, tools=extra_tools(folder, backend)) as (_, url):
        for label, request in requests(url).items():
            rate, alone = run(*request)["rate"], run(*request, connections=1, seconds=1)["p50"]
            print(f"{label:28} {rate:8,.0f} {rate / peer:10.2f} {alone:15.2f}")
        for label in SIZES:
            request = mcp_call(label.replace(" ", "_"), {}, KEY)
            took = median(timed(post, f"{url}/mcp", *request) for _ in range(5))
            print(f"{f'MCP 2026, {label} result':48} {took:15.1f}")


def catalogues(folder, backend, options):
    request = mcp_call(TOOL, ARGUMENTS, KEY)
    for count in (10, 10_000):
        for start in ("first start", "restart"):
            with gateways.reach(folder, backend, count) as (process, url):
                post(f"{url}/mcp", *request)
                began = time.perf_counter() - process.began
                rate = load(f"{url}/mcp", *request, folder=folder, seconds=options.seconds, backend=backend)["rate"]
                size = memory_mb(process)
                print(f"{count:,} tools, {start}: first answer at {began:.2f} s, {rate:,.0f} calls/s, {size:.0f} MB")


def other_doors(folder, backend):
    """One caller's median, in milliseconds."""

    async def remote(url):
        async with Reach.connect(url, key=KEY) as reach:
            session, times = await reach.session("s"), []
            for _ in range(500):
                began = time.perf_counter()
                assert (await session.call(TOOL, ARGUMENTS)).ok
                times.append(time.perf_counter() - began)
        return median(times) * 1000

    with gateways.reach(folder, backend, 250) as (_, url):
        print(f"Reach.connect: {uvloop.run(remote(url)):.2f} ms")
    command = [sys.executable, "-m", "agentreach"]
    options = ["-c", folder / "reach.yaml", "--agent", "bench"]
    with subprocess.Popen(
        [*command, "mcp", *options], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as child:
        line = json.dumps(mcp_call(TOOL, ARGUMENTS)[1]).encode() + b"\n"

        def exchange():
            child.stdin.write(line)
            assert ORDER["tracking"].encode() in child.stdout.read(65536)

        print(f"MCP over stdio: {median(timed(exchange) for _ in range(500)):.2f} ms")
    for label, words in (("reach call", ["call", TOOL, json.dumps(ARGUMENTS), *options]), ("reach --help", ["--help"])):
        once = partial(subprocess.run, [*command, *words], check=True, capture_output=True)
        print(f"{label}: {median(timed(once) for _ in range(5)):.0f} ms")


async def in_process(folder):
    async with Reach(store=str(folder / "embedded" / "reach.db")) as reach:

        @reach.tool(effect="read")
        async def echo(order_id: str) -> str:
            return order_id

        async def caller():
            session = await reach.session()
            for _ in range(CALLS):
                assert (await session.call("echo", ARGUMENTS)).ok

        began = time.process_time()
        await asyncio.gather(*(caller() for _ in range(CALLERS)))
        return (time.process_time() - began) / (CALLERS * CALLS) * 1e6


def timed(function, *given):
    began = time.perf_counter()
    function(*given)
    return (time.perf_counter() - began) * 1000


def main():
    parser = arguments(__doc__)
    parser.add_argument("--seconds", type=int, default=3)
    options = parser.parse_args()
    with TemporaryDirectory() as name, nginx(folder := Path(name)) as backend:
        over_http(folder, backend, options)
        catalogues(folder, backend, options)
        other_doors(folder, backend)
        ours = uvloop.run(in_process(folder))
        theirs = float(subprocess.check_output([options.peers / "bin/python", "-c", _LANGCHAIN]))
        print(f"{CALLERS} in process: {ours:.0f} µs of CPU a call, {ours / theirs:.2f} of LangChain's {theirs:.0f}")


if __name__ == "__main__":
    main()
