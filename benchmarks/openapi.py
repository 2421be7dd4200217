"""Importing published OpenAPI descriptions: whether each comes in whole, and Stripe's time and memory beside FastMCP.

The folder holds gzipped descriptions, and an expected.json with the number of operations in each. Both gateways are
timed in a fresh process, imports included, from the unzipped file to the listed tools. No server is called.
"""

import asyncio
import gzip
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from agentreach import Reach
from agentreach.core.json_schema import validator
from benchmarks.common import arguments

_TIMED = """
import asyncio, json, re, sys, time
began, file, unused = time.perf_counter(), sys.argv[1], "http://127.0.0.1"
{}
count = len(asyncio.run(tools()))
peak = int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]) / 1024
print(json.dumps([count, time.perf_counter() - began, peak]))
"""

_REACH = """
from agentreach import Reach
async def tools():
    source = {"openapi": {"spec": file, "base_url": unused}}
    async with Reach(store=file + ".db", routing={"model": "none"}, sources={"api": source}) as reach:
        await reach.ready()
        return await reach.tools()
"""

_FASTMCP = """
import os
os.environ["FASTMCP_TELEMETRY_MODE"] = "off"
import httpx2, yaml
from fastmcp import FastMCP
async def tools():
    description = yaml.load(open(file, "rb"), yaml.CSafeLoader)
    client = httpx2.AsyncClient(base_url=unused)
    return await FastMCP.from_openapi(description, client=client, validate_output=False).list_tools()
"""


async def imported(file):
    """How many operations became tools. Raises for an invalid schema."""
    source = {"openapi": {"spec": str(file), "base_url": "http://127.0.0.1"}}
    async with Reach(store="memory", routing={"model": "none"}, sources={"api": source}) as reach:
        tools = await reach.tools()
    for tool in tools:
        validator(tool.input)
        validator(tool.output or {})
    return len(tools)


def timed(python, program, file):
    done = subprocess.run([python, "-c", _TIMED.format(program), file], stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def main():
    parser = arguments(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--timed", default="stripe.yaml.gz", help="the description to time")
    options = parser.parse_args()

    expected = json.loads((options.folder / "expected.json").read_text())
    counts = {name: asyncio.run(imported(options.folder / name)) for name in expected}
    for name, count in counts.items():
        print(f"{name:30}{count:5} of {expected[name]}")

    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, Path(options.timed).stem)
        file.write_bytes(gzip.decompress((options.folder / options.timed).read_bytes()))
        ours, theirs = timed(sys.executable, _REACH, file), timed(options.peers / "bin/python", _FASTMCP, file)
    print(f"\n{file.name:12}{'tools':>6}{'seconds':>9}{'peak MB':>9}")
    for name, (count, seconds, peak) in {"Reach": ours, "FastMCP": theirs}.items():
        print(f"{name:12}{count:6}{seconds:9.2f}{peak:9.0f}")
    print(f"Reach takes {ours[1] / theirs[1]:.3f} of FastMCP's time.")
    if counts != expected:
        raise SystemExit("A description did not import whole.")


if __name__ == "__main__":
    main()
