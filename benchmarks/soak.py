"""100 callers over slow, flaky and huge tools, watching the server's memory, files and children, and its audit."""

import argparse
import asyncio
import json
import random
import re
import sqlite3
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp

from benchmarks import gateways
from benchmarks.common import ORDER, nginx
from benchmarks.gateways import INPUT, KEY, TOOL

WEIGHTS = {
    TOOL: 600,
    "save_order": 150,
    "slow": 100,
    "flaky": 100,
    "flaky_write": 30,
    "stuck": 10,
    "program": 8,
    "huge": 2,
}


def tools(folder, backend):
    (folder / "huge.json").write_text(json.dumps([{**ORDER, "order_id": f"A{row}"} for row in range(3000)]))
    read = {"effect": "read", "input": INPUT}
    return {
        "save_order": {"input": INPUT, "http": {"method": "POST", "url": f"{backend}/orders"}},
        "slow": {**read, "mock": {"delay": 1}},
        "flaky": {**read, "mock": {"error_rate": 0.3}},
        "flaky_write": {"input": INPUT, "mock": {"error_rate": 0.2}},
        "stuck": {**read, "timeout": 1, "command": {"argv": ["sleep", "600"]}},
        "program": {**read, "command": {"argv": ["date"]}},
        "huge": {**read, "timeout": 30, "http": {"url": f"{backend}/files/huge.json"}},
    }


def vitals(pid):
    process = Path(f"/proc/{pid}")
    return {
        "MB": int(re.search(r"VmRSS:\s+(\d+)", (process / "status").read_text())[1]) // 1024,
        "files": len(list((process / "fd").iterdir())),
        "threads": len(list((process / "task").iterdir())),
        "children": len((process / "task" / str(pid) / "children").read_text().split()),
    }


async def soak(url, pid, seconds):
    end, ends = time.monotonic() + seconds, Counter()

    async def caller(client, chance):
        while time.monotonic() < end:
            (tool,) = chance.choices(list(WEIGHTS), list(WEIGHTS.values()))
            body = {"tool": tool, "arguments": {"order_id": f"A{chance.randrange(10**9)}"}}
            async with client.post(
                "/v1/call", json=body, headers={"Reach-Session": str(chance.randrange(10**6))}
            ) as answer:
                outcome = await answer.json()
            ends[(outcome["error"] or {}).get("code") or outcome["status"]] += 1
            await asyncio.sleep(chance.random())

    async with aiohttp.ClientSession(url, headers={"Authorization": f"Bearer {KEY}"}) as client:
        callers = asyncio.gather(*(caller(client, random.Random(seed)) for seed in range(100)))
        while not (await asyncio.wait([callers], timeout=seconds / 10))[0]:
            print(f"{ends.total():9,} calls", vitals(pid), flush=True)
        await callers
    return ends


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    with TemporaryDirectory() as name, nginx(folder := Path(name)) as backend:
        with gateways.reach(folder, backend, 250, tools=tools(folder, backend)) as (process, url):
            ends = asyncio.run(soak(url, process.pid, parser.parse_args().minutes * 60))
        with closing(sqlite3.connect(folder / ".reach" / "reach.db")) as store:
            (rows,) = store.execute("SELECT COUNT(*) FROM audit").fetchone()
    print(dict(ends), f"{rows:,} audit rows for {ends.total():,} calls")
    if rows != ends.total() or ends["internal"]:
        raise SystemExit("a row was lost, or a call failed inside Reach")


if __name__ == "__main__":
    main()
