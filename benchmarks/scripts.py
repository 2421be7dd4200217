"""The time to start a script, and the time that a script adds to each call, beside FastMCP's code mode.

Both run in their own process with no transport, on one Python tool that reads. Reach has its defaults: grants,
validation and the audit on disk. Rounds alternate between the two, and each figure is a median.
"""

import argparse
import asyncio
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

CALLS = 50
"""FastMCP's default limit for one script."""


async def measure(call, run, name, rounds):
    """Seconds to run an empty script, for a plain call, and for each call of a loop beyond that plain call."""
    loop = f"total = 0\nfor n in range({CALLS}):\n    total += (await {name}('echo', {{'n': n}}))['n']\nreturn total"
    samples = []
    for _ in range(rounds + 1):
        began = time.perf_counter()
        answers = [await run("return 1 + 1")]
        started = time.perf_counter()
        answers.append(sum([await call(n) for n in range(CALLS)]))
        called = time.perf_counter()
        answers.append(await run(loop))
        start, plain, scripted = started - began, called - started, time.perf_counter() - called
        if answers != [2, sum(range(CALLS)), sum(range(CALLS))]:
            raise SystemExit(f"wrong answers: {answers}")
        samples.append((start, plain / CALLS, (scripted - start - plain) / CALLS))
    return samples[1:]  # The first round starts the workers.


async def echo(n: int) -> dict:
    """Returns its argument."""
    return {"n": n}


async def reach(rounds):
    from agentreach import Reach

    agents = {"bot": {"grants": [{"tools": ["echo"]}]}}
    with tempfile.TemporaryDirectory() as folder:
        async with Reach(store=str(Path(folder, "reach.db")), routing={"model": "none"}, agents=agents) as gateway:
            gateway.tool(echo, effect="read")
            session = await gateway.session(agent="bot")

            async def call(n):
                return (await session.call("echo", {"n": n})).data["n"]

            async def run(code):
                return (await session.run_code(code)).data

            return await measure(call, run, "call", rounds)


async def fastmcp(rounds):
    from fastmcp import FastMCP
    from fastmcp.experimental.transforms.code_mode import CodeMode

    plain, scripted = FastMCP("plain", tools=[echo]), FastMCP("scripted", tools=[echo], transforms=[CodeMode()])

    async def call(n):
        return (await plain.call_tool("echo", {"n": n})).structured_content["n"]

    async def run(code):
        return int((await scripted.call_tool("execute", {"code": code})).content[0].text)

    return await measure(call, run, "call_tool", rounds)


async def in_process_of(python, gateway, rounds):
    command = [python, "-P", __file__, "--only", gateway, "--rounds", str(rounds)]
    process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
    return json.loads((await process.communicate())[0])


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, help="the venv with benchmarks/peers.txt")
    parser.add_argument("--rounds", type=int, default=50, help="scripts in each of the three turns of a gateway")
    parser.add_argument("--only", choices=["reach", "fastmcp"], help="measure one here, and print the samples")
    options = parser.parse_args()
    if options.only:
        return print(json.dumps(await {"reach": reach, "fastmcp": fastmcp}[options.only](options.rounds)))
    pythons = {"reach": sys.executable} | ({"fastmcp": options.peers / "bin/python"} if options.peers else {})
    samples = {gateway: [] for gateway in pythons}
    for _ in range(3):
        for gateway, python in pythons.items():
            samples[gateway] += await in_process_of(python, gateway, options.rounds)
    print("gateway  start ms  plain call ms  added to each call ms")
    for gateway, rows in samples.items():
        start, plain, added = (1000 * statistics.median(column) for column in zip(*rows, strict=True))
        print(f"{gateway:7}  {start:8.3f}  {plain:13.3f}  {added:21.3f}")
    return None


if __name__ == "__main__":
    asyncio.run(main())
