"""What a call costs a replica on PostgreSQL and Redis, beside the same gateway on SQLite.

The gateway has one core; load, back end, PostgreSQL and Redis share another. So calls a second understate a replica,
and the figure to compare is the gateway's own CPU per call.
"""

import argparse
import asyncio
import os
import re
import tempfile
from contextlib import contextmanager
from pathlib import Path

import asyncpg
from redis import Redis as Client

from benchmarks import gateways
from benchmarks.common import OTHER_CORE, load, nginx
from tests.support.backing import Postgres, Redis
from tests.support.postgres import SECRET_KEY

HEADERS = {"Authorization": f"Bearer {gateways.KEY}", "Content-Type": "application/json"}


def cpu_seconds(pid):
    """Of the process, its children, and those that have ended."""
    ticks = sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]))
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return ticks / os.sysconf("SC_CLK_TCK") + sum(map(cpu_seconds, children))


def redis_info(url):
    with Client.from_url(url) as client:
        return client.info("all")


@contextmanager
def statements_logged(postgres):
    """Yields a count of what clients have sent since. Each script or bound statement is one round trip."""

    async def log(what):
        connection = await asyncpg.connect(postgres.url)
        await connection.execute(f"ALTER SYSTEM SET log_statement = '{what}'")
        await connection.execute("SELECT pg_reload_conf()")
        await connection.close()

    asyncio.run(log("all"))
    start = (file := postgres.folder / "log").stat().st_size
    yield lambda: len(re.findall(rb"LOG:  (?:statement|execute)", file.read_bytes()[start:]))
    asyncio.run(log("none"))


def measure(folder, backend, tool, seconds, connections, postgres=None, redis=None):
    tools = {"save": {"effect": "write", "input": gateways.INPUT, "http": {"method": "POST", "url": f"{backend}/save"}}}
    state = {name: server.url for name, server in (("store", postgres), ("redis", redis)) if server}
    state |= {"secret_key": SECRET_KEY} if postgres else {}
    with gateways.reach(folder, backend, 1, routing={"model": "none"}, tools=tools, **state) as (gateway, url):

        def calls(seconds):
            body = {"tool": tool, "arguments": {"order_id": "SERIAL"}}
            options = {"folder": folder, "seconds": seconds, "connections": connections, "backend": backend}
            return load(f"{url}/v1/call", HEADERS, body, **options)

        pids = {"gateway": gateway.pid}
        if postgres:
            pids["postgres"] = int((postgres.folder / "data/postmaster.pid").read_text().split()[0])
        if redis:
            pids["redis"] = redis_info(redis.url)["process_id"]
        calls(2)
        before = {name: cpu_seconds(pid) for name, pid in pids.items()}
        run = calls(seconds)
        figures = {f"{name} µs": (cpu_seconds(pid) - before[name]) / run["calls"] * 1e6 for name, pid in pids.items()}
        # Counted in a run of their own, since logging costs PostgreSQL time.
        if postgres:
            scripts = redis and redis_info(redis.url)["cmdstat_evalsha"]["calls"]
            with statements_logged(postgres) as sent:
                count = calls(1)["calls"]
                figures["postgres trips"] = sent() / count
            if redis:
                figures["redis trips"] = (redis_info(redis.url)["cmdstat_evalsha"]["calls"] - scripts) / count
    return {"calls/s": run["rate"], **figures}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=5)
    parser.add_argument("--connections", type=int, default=32)
    options = parser.parse_args()
    os.sched_setaffinity(0, {OTHER_CORE})
    with (
        tempfile.TemporaryDirectory() as name,
        nginx(folder := Path(name)) as backend,
        Postgres.running(fsync=True) as postgres,
        Redis.running() as redis,
    ):
        modes = {"SQLite": (), "PostgreSQL": (postgres,), "PostgreSQL + Redis": (postgres, redis)}
        for kind, tool in (("read", gateways.TOOL), ("write", "save")):
            runs = {}
            for mode, servers in modes.items():
                runs[mode] = run = measure(folder, backend, tool, options.seconds, options.connections, *servers)
                share = runs["SQLite"]["gateway µs"] / run["gateway µs"]
                shown = ", ".join(f"{value:.{2 if 'trips' in unit else 0}f} {unit}" for unit, value in run.items())
                print(f"{kind:5} {mode:18} {share:4.0%} of SQLite per gateway core; {shown}", flush=True)


if __name__ == "__main__":
    main()
