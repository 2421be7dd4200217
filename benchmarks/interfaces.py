"""The same call through every interface, for reads and writes, small and large catalogues and results.

Over HTTP, Reach has one core and each figure stands beside Toolbox's plain read, taken just after it.
In process, the peer is LangChain's `ainvoke`.
"""

import asyncio
import json
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import uvloop

from agentreach import Reach
from benchmarks import gateways
from benchmarks.common import ORDER, OTHER_CORE, arguments, free_port, load, mcp_call, memory_mb, nginx, post, running
from benchmarks.gateways import ARGUMENTS, INPUT, KEY, TOOL
from benchmarks.headline import rested
from tests.support import mcp_upstream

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
    masks = [{"fields": ["city"]}, {"patterns": ["email", "phone"]}]
    tools["masked_order"] = {"mask": masks, "http": {"url": f"{backend}/orders/A1001"}}
    for label, rows in SIZES.items():
        orders = [{**ORDER, "order_id": f"A{row}", "total": row % 997 + 0.5} for row in range(rows)]
        (folder / f"{rows}.json").write_text(json.dumps(orders, separators=(",", ":")))
        tools[label.replace(" ", "_")] = {"timeout": 60, "http": {"url": f"{backend}/files/{rows}.json"}}
    return tools


@contextmanager
def mcp_sources():
    """An MCP server on each transport, off the gateway's core."""
    port, overrides = free_port(), {"echo": {"effect": "read"}}
    stdio = ["taskset", "-c", str(OTHER_CORE), *mcp_upstream.command()]
    with running([sys.executable, "-m", "benchmarks.mcp_source", port], port, OTHER_CORE):
        ways = {"stdio": {"command": stdio}, "http": {"url": f"http://127.0.0.1:{port}/mcp"}}
        yield {name: {"mcp": way, "overrides": overrides} for name, way in ways.items()}


def to_the_shop(url):
    """Requests that each reach nginx."""
    token = json.loads(post(f"{url}/v1/sessions", {"Authorization": f"Bearer {KEY}-host"}, {"id": "bench"}))["token"]
    read, write = {"tool": TOOL, "arguments": ARGUMENTS}, {"tool": "save_order", "arguments": NEW}
    in_session = {**REST, "Reach-Session": "s"}
    legacy = {**REST, "Accept": "application/json, text/event-stream", "MCP-Protocol-Version": "2025-11-25"}
    headers, asking = mcp_call(TOOL, ARGUMENTS, KEY)
    asking["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] = {"elicitation": {}}
    second = {"id": "b", "tool": TOOL, "arguments": {"order_id": {"$from": "a.order_id"}}}

    def message(tool, arguments):
        return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}

    return {
        "MCP 2026, read": ("/mcp", *mcp_call(TOOL, ARGUMENTS, KEY)),
        "MCP 2026, read, may be asked": ("/mcp", headers, asking),
        "MCP 2026, read, with masks": ("/mcp", *mcp_call("masked_order", {}, KEY)),
        "MCP 2026, call_tool": ("/mcp", *mcp_call("call_tool", read, KEY)),
        "MCP 2026, write": ("/mcp", *mcp_call("save_order", NEW, KEY)),
        "MCP 2025, read": ("/mcp", legacy, message(TOOL, ARGUMENTS)),
        "MCP 2025, write": ("/mcp", legacy, message("save_order", NEW)),
        "REST, read": ("/v1/call", REST, read),
        "REST, read, named session": ("/v1/call", in_session, read),
        "REST, read, token": ("/v1/call", {**REST, "Authorization": f"Bearer {token}"}, read),
        "REST, write": ("/v1/call", REST, write),
        # In the session above, the request guard would first have to read some 50,000 results.
        "REST, write, named session": ("/v1/call", {**REST, "Reach-Session": "w"}, write),
        "REST, plan of two reads": ("/v1/run", REST, {"steps": [{"id": "a", **read}, second]}),
    }


def to_others(url):
    """Requests that nginx has no part in, each with what its answer must hold."""
    handle = json.loads(post(f"{url}/v1/call", REST, {"tool": "1_MB"}))["handle"]
    headers, call = mcp_call(TOOL, {}, KEY)
    del headers["Mcp-Name"]
    listing = {**call, "method": "tools/list", "params": {"_meta": call["params"]["_meta"]}}
    return {
        "MCP 2026, MCP source on stdio": ("/mcp", *mcp_call("stdio_echo", {"text": "echoed"}, KEY), "echoed"),
        "MCP 2026, MCP source on HTTP": ("/mcp", *mcp_call("http_echo", {"text": "echoed"}, KEY), "echoed"),
        "MCP 2026, tools/list": ("/mcp", {**headers, "Mcp-Method": "tools/list"}, listing, "find_tools"),
        "MCP 2026, describe_tool": ("/mcp", *mcp_call("describe_tool", {"tool": TOOL}, KEY), "order_id"),
        "REST, find": ("/v1/find", REST, {"text": "status of an order in shop 17"}, "get_order_17"),
        "REST, five rows of a result": ("/v1/read", REST, {"handle": handle, "offset": 900, "limit": 5}, "A904"),
    }


def over_http(folder, backend, options):
    run = partial(load, folder=folder, seconds=options.seconds)
    tools = extra_tools(folder, backend)
    with (
        mcp_sources() as sources,
        gateways.toolbox(folder, backend, 250, options.peers) as (_, peer_url),
        gateways.reach(folder, backend, 250, tools=tools, sources=sources, routing={"model": "none"}) as (_, url),
    ):

        def report(label, path, *request, **checks):
            ours = partial(run, url + path, *request, **checks)
            peer = partial(run, f"{peer_url}/mcp", *mcp_call(TOOL, ARGUMENTS), backend=backend)
            pairs = [(ours()["rate"], rested(peer, options.seconds)["rate"]) for _ in range(3)]
            rate, ratio = median(mine for mine, _ in pairs), median(mine / theirs for mine, theirs in pairs)
            alone = ours(connections=1, seconds=1)["p50"]
            print(f"{label:32} {rate:8,.0f} {ratio:10.2f} {alone:15.2f}")

        print(f"{'':32} {'calls/s':>8} {'x Toolbox':>10} {'one caller, ms':>15}")
        for label, request in to_the_shop(url).items():
            report(label, *request, backend=backend)
        for label, (*request, expect) in to_others(url).items():
            report(label, *request, expect=expect)
        for label in SIZES:
            request = mcp_call(label.replace(" ", "_"), {}, KEY)
            took = median(timed(post, f"{url}/mcp", *request) for _ in range(5))
            print(f"{f'MCP 2026, {label} result':52} {took:15.1f}")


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


def other_interfaces(folder, backend):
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


async def cpu_per_call(store, sessions):
    async with Reach(store=str(store)) as reach:

        @reach.tool(effect="read")
        async def echo(order_id: str) -> str:
            return order_id

        async def caller(session):
            for _ in range(CALLS):
                assert (await session.call("echo", ARGUMENTS)).ok

        opened = [await reach.session() for _ in range(sessions)]
        began = time.process_time()
        await asyncio.gather(*(caller(opened[number % sessions]) for number in range(CALLERS)))
        return (time.process_time() - began) / (CALLERS * CALLS) * 1e6


def in_process(folder, options):
    """Each session's results have their own place in an index, so more sessions mean more pages to write."""
    langchain = [options.peers / "bin/python", "-c", _LANGCHAIN]
    for sessions in (1, CALLERS):
        stores = (folder / f"embedded {sessions} {number}" / "reach.db" for number in range(5))
        pairs = [
            (uvloop.run(cpu_per_call(store, sessions)), float(subprocess.check_output(langchain))) for store in stores
        ]
        cost, share = median(ours for ours, _ in pairs), median(ours / theirs for ours, theirs in pairs)
        print(f"{CALLERS} in process, sessions: {sessions}: {cost:.0f} µs of CPU a call, {share:.2f} of LangChain's")


def timed(function, *given):
    began = time.perf_counter()
    function(*given)
    return (time.perf_counter() - began) * 1000


def main():
    parser = arguments(__doc__)
    parser.add_argument("--seconds", type=int, default=2)
    options = parser.parse_args()
    with TemporaryDirectory() as name, nginx(folder := Path(name)) as backend:
        over_http(folder, backend, options)
        catalogues(folder, backend, options)
        other_interfaces(folder, backend)
        in_process(folder, options)


if __name__ == "__main__":
    main()
