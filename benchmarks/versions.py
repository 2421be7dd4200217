"""Other versions of Reach against this one, in paired rounds, on the four calls that users make most.

Each argument is the Python of a virtual environment in which another version is installed. With `--peers`, FastMCP's
proxy joins the rounds of the call to an MCP source, which is `benchmarks.mcp_source`. With `--calls others`, the rounds
are of the other requests of `benchmarks.interfaces`.
"""

import argparse
import sys
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks import gateways
from benchmarks.common import load, mcp_call, memory_mb, nginx, post
from benchmarks.gateways import ARGUMENTS, KEY, TOOL
from benchmarks.interfaces import NEW, REST, extra_tools, mcp_sources, to_others, to_the_shop

_FIRST_STEP = {"id": "a", "tool": TOOL, "arguments": ARGUMENTS}
_SECOND_STEP = {"id": "b", "tool": TOOL, "arguments": {"order_id": {"$from": "a.order_id"}}}
_ECHO = {"text": "echoed"}
CALLS = {
    "read": ("/mcp", *mcp_call(TOOL, ARGUMENTS, KEY)),
    "write": ("/mcp", *mcp_call("save_order", NEW, KEY)),
    "source": ("/mcp", *mcp_call("http_echo", _ECHO, KEY)),
    "plan": ("/v1/run", REST, {"steps": [_FIRST_STEP, _SECOND_STEP]}),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("others", nargs="+", type=Path)
    parser.add_argument("--peers", type=Path, help="a venv made from benchmarks/peers.txt")
    parser.add_argument("--calls", nargs="+", choices=[*CALLS, "others"], default=list(CALLS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=2)
    options = parser.parse_args()
    with TemporaryDirectory() as name, nginx(folder := Path(name)) as backend, ExitStack() as stack:
        sources = stack.enter_context(mcp_sources()) if {"source", "others"} & set(options.calls) else {}
        if "others" not in options.calls:
            sources.pop("stdio", None)
        sections = {"tools": extra_tools(folder, backend), "sources": sources, "routing": {"model": "none"}}
        servers = {}
        for number, python in enumerate([sys.executable, *options.others]):
            (home := folder / str(number)).mkdir()
            process, url = stack.enter_context(gateways.reach(home, backend, 250, python=python, **sections))
            post(f"{url}/mcp", *CALLS["read"][1:])
            print(f"{python}: first answer at {time.perf_counter() - process.began:.2f} s")
            servers[python] = process, url

        for call in filter(CALLS.get, options.calls):
            path, *request = CALLS[call]
            checks = {"expect": "echoed"} if call == "source" else {"backend": backend}
            runs = {
                python: partial(load, url + path, *request, folder=folder, **checks)
                for python, (_, url) in servers.items()
            }
            with ExitStack() as peers:
                if call == "source" and options.peers:
                    source = sections["sources"]["http"]["mcp"]["url"]
                    _, url = peers.enter_context(gateways.fastmcp_proxy(source, options.peers))
                    runs["FastMCP's proxy"] = partial(
                        load, url + path, *mcp_call("echo", _ECHO), folder=folder, **checks
                    )
                compare(call, runs, options)
        if "others" in options.calls:
            runs = {python: other_runs(url, backend, folder) for python, (_, url) in servers.items()}
            for label in runs[sys.executable]:
                compare(label, {python: own[label] for python, own in runs.items()}, options)
        for python, (process, _) in servers.items():
            print(f"{python}: peak {memory_mb(process):.0f} MB")


def other_runs(url, backend, folder):
    """Each server needs its own requests, since they hold its token and a handle of its own."""
    requests = {label: (request, {"backend": backend}) for label, request in to_the_shop(url).items()}
    requests |= {label: (tuple(request), {"expect": expect}) for label, (*request, expect) in to_others(url).items()}
    for label in ("30 KB", "1 MB"):
        request = "/mcp", *mcp_call(label.replace(" ", "_"), {}, KEY)
        requests[f"MCP 2026, {label} result"] = request, {"backend": backend, "connections": 2}
    return {
        label: partial(load, url + request[0], *request[1:], folder=folder, **checks)
        for label, (request, checks) in requests.items()
        if request not in CALLS.values()
    }


def compare(call, runs, options):
    """Prints the first run's rate, and its ratio to each of the others."""
    for run in runs.values():
        run(seconds=1)
    rounds = [[rate(run, options.seconds) for run in runs.values()] for _ in range(options.rounds)]
    print(f"{call}: {median(rates[0] for rates in rounds):,.0f} calls/s")
    for number, name in list(enumerate(runs))[1:]:
        ratio, theirs = median(rates[0] / rates[number] for rates in rounds), median(rates[number] for rates in rounds)
        print(f"  {ratio:.2f}x {name} ({theirs:,.0f} calls/s)")


def rate(run, seconds):
    """The servers share a core, so the last one is given a second to finish its housekeeping."""
    time.sleep(1)
    return run(seconds=seconds)["rate"]


if __name__ == "__main__":
    main()
