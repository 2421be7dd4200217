"""What a call with a user's own account costs, beside the same call with a shared key.

Both tools call one nginx through the SDK, one call at a time, from the same sessions and in alternating rounds.
The figure is the median of the rounds' ratios. It exits with an error if that is more than 15% for active users.

    python -m benchmarks.accounts [--users 100000] [--active 1000] [--rounds 15] [--store postgresql://…]
"""

import argparse
import asyncio
import os
import random
import secrets
import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from agentreach import Reach
from agentreach.accounts.table import Tokens, User
from benchmarks.common import GATEWAY_CORE, ORDER, nginx

MOST_OVERHEAD = 0.15
CALLS_IN_A_ROUND = 1000


async def store_users(reach, count):
    """Inserts in bulk, since connecting each user would sync the disk every time."""
    table, now = reach.engine.accounts.table, time.time()
    for start in range(0, count, 1000):
        users = [User(f"t{number % 100}", f"u{number}") for number in range(start, min(start + 1000, count))]
        rows = (table.insert(user, "own", Tokens(secrets.token_urlsafe(30), "r", now + 9e4), now) for user in users)
        await reach.engine.store.database.write(*rows)


async def seconds_per_call(sessions, tool):
    began = time.perf_counter()
    for session in sessions:
        if (outcome := await session.call(tool)).data != ORDER:
            raise SystemExit(f"{tool} failed: {outcome.text}")
    return (time.perf_counter() - began) / len(sessions)


async def compare(label, rounds):
    """Prints the medians of the rounds, each a list of sessions, and returns the overhead."""
    times = {"shared": [], "own": []}
    for number, sessions in enumerate(rounds):
        for tool in sorted(times, reverse=number % 2 == 1):
            times[tool].append(await seconds_per_call(sessions, tool))
    overhead = statistics.median(own / shared for shared, own in zip(*times.values(), strict=True)) - 1
    shared, own = (statistics.median(each) * 1e6 for each in times.values())
    print(f"{label}: shared key {shared:.0f} µs, own account {own:.0f} µs, {overhead:+.1%}")
    return overhead


async def measure(options, url, folder):
    async with Reach(
        store=options.store or str(folder / "reach.db"),
        secret_key="a key for this benchmark alone, of some length",
        routing={"model": "none"},
        credentials={"shared": {"bearer": secrets.token_urlsafe(30)}, "own": {"user_token": {}}},
        tools={name: {"http": {"url": f"{url}/order", "credential": name}} for name in ("shared", "own")},
    ) as reach:
        await store_users(reach, options.users)
        numbers = random.Random(1).sample(range(options.users), 2 * options.active)
        sessions = [await reach.session(user=f"u{number}", tenant=f"t{number % 100}") for number in numbers]
        active, new = sessions[: options.active], sessions[options.active :]
        for tool, warmed in (("shared", sessions), ("own", active)):
            await seconds_per_call(warmed, tool)
        rounds = [random.Random(seed).choices(active, k=CALLS_IN_A_ROUND) for seed in range(options.rounds)]
        overhead = await compare(f"{options.active:,} active users of {options.users:,}", rounds)
        await compare("A user's first call in a process", [new[start::5] for start in range(5)])
    if overhead > MOST_OVERHEAD:
        raise SystemExit(f"A user's own account costs more than {MOST_OVERHEAD:.0%} extra.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=100_000)
    parser.add_argument("--active", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--store", help="an empty PostgreSQL database. Default: a SQLite file")
    options = parser.parse_args()
    with TemporaryDirectory() as name, nginx(Path(name)) as url:
        os.sched_setaffinity(0, {GATEWAY_CORE})
        asyncio.run(measure(options, url, Path(name)))


if __name__ == "__main__":
    main()
