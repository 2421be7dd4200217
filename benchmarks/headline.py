"""One MCP tools/call forwarded to nginx, through Reach, Google's MCP Toolbox and FastMCP.

Each gateway has one core; nginx and wrk share another. Every answer is checked, nginx must have served them all, and
Reach's audit must hold them all. Ratios are medians over paired rounds.
"""

import sqlite3
import time
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks import gateways
from benchmarks.common import arguments, load, mcp_call, memory_mb, nginx, post

GATEWAYS = {"Reach": gateways.reach, "Toolbox": gateways.toolbox, "FastMCP": gateways.fastmcp}


def rested(run, seconds):
    """The gateways share a core, so one's housekeeping must be over before the next is timed."""
    time.sleep(2.5)
    return run(seconds=seconds)


def main():
    parser = arguments(__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=5)
    parser.add_argument("--tools", type=int, default=250)
    options = parser.parse_args()
    with TemporaryDirectory() as name, nginx(folder := Path(name)) as backend, ExitStack() as stack:
        runs, processes, starts = {}, {}, {}
        for label, start in GATEWAYS.items():
            processes[label], url = stack.enter_context(start(folder, backend, options.tools, options.peers))
            request = mcp_call(gateways.TOOL, gateways.ARGUMENTS, gateways.KEY if label == "Reach" else None)
            post(f"{url}/mcp", *request)
            starts[label] = time.perf_counter() - processes[label].began
            runs[label] = partial(load, f"{url}/mcp", *request, folder=folder, backend=backend)
            runs[label](seconds=1)

        rounds = [{label: rested(run, options.seconds) for label, run in runs.items()} for _ in range(options.rounds)]
        direct = load(backend, {}, {}, folder=folder, seconds=2, connections=1)
        print(
            f"{'':8} {'calls/s':>8} {'Reach is':>9} {'added p50':>10} {'added p99':>10} {'peak MB':>8} {'start s':>8}"
        )
        for label, run in runs.items():
            rate = median(each[label]["rate"] for each in rounds)
            ratio = median(each["Reach"]["rate"] / each[label]["rate"] for each in rounds)
            alone = run(seconds=3, connections=1)
            p50, p99 = alone["p50"] - direct["p50"], alone["p99"] - direct["p99"]
            speed = f"{rate:8,.0f} {ratio:8.2f}x {p50:7.2f} ms {p99:7.2f} ms"
            print(f"{label:8} {speed} {memory_mb(processes[label]):8.0f} {starts[label]:8.2f}")
        with closing(sqlite3.connect(folder / ".reach" / "reach.db")) as store:
            (recorded,) = store.execute("SELECT COUNT(*) FROM audit WHERE status = 'ok'").fetchone()
        if recorded < sum(each["Reach"]["calls"] for each in rounds):
            raise SystemExit("Reach answered more calls than it recorded")


if __name__ == "__main__":
    main()
