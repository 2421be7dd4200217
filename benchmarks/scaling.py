"""What ten times the input costs, for each kind of work whose size a caller chooses.

python -m benchmarks.scaling [--size BYTES] [NAME ...]

Each case runs at `size` and at ten times that. The table has the CPU time of the process for each, their ratio, and the
most CPU that the event loop's thread spent in one go, which is how long another caller would have been kept waiting.
"""

import argparse
import asyncio
import time
from functools import cache

from agentreach import Reach

PROPERTIES = {"text": {"type": "string"}, "rows": {"type": "array", "items": {"properties": {"n": {"type": "number"}}}}}
TAKES = {"input": {"properties": PROPERTIES}, "mock": {"data": "done"}}
SETTINGS = {
    "store": "memory",
    "routing": {"model": "none"},
    "results": {"query_timeout": 60},
    "tools": {
        "take": TAKES | {"effect": "read", "description": "Take some rows"},
        "write": TAKES | {"effect": "write"},
        "masked_write": TAKES | {"effect": "write", "mask": [{"fields": ["ssn"]}]},
        "guarded": TAKES | {"effect": "read"},
        "masked": TAKES | {"effect": "read", "mask": [{"fields": ["ssn"], "patterns": ["email", r"\w+-\d+"]}]},
    },
    "agents": {
        "bot": {
            "grants": [{"tools": ["*"]}, {"tools": ["guarded"], "where": {"text": {"pattern": r"[^@]+@[^@]+\.[^@]+"}}}]
        }
    },
}


@cache
def rows(size, number=lambda n: n + 0.5):
    return [{"n": number(n), "note": "plain"} for n in range(size // 30)]


async def query(session, size, **options):
    return await session.read(f"rows{size}", **options)


CASES = {
    "arguments": lambda session, size: session.call("take", {"rows": rows(size)}),
    "write": lambda session, size: session.call("write", {"rows": rows(size)}),
    "masked arguments": lambda session, size: session.call("masked", {"rows": rows(size)}),
    "masked write": lambda session, size: session.call("masked_write", {"rows": rows(size)}),
    "plan": lambda session, size: session.run(
        [{"id": "a", "tool": "take"}, {"tool": "take", "arguments": {"rows": rows(size), "text": {"$from": "a"}}}]
    ),
    "repair in a plan": lambda session, size: session.run(
        [{"tool": "take", "arguments": {"rows": rows(size // 50, str)}}] * 50
    ),
    "grant pattern": lambda session, size: session.call("guarded", {"text": f"a@{'.' * size}@"}),
    "result": lambda session, size: session.call("give", {"size": size}),
    "masked result": lambda session, size: session.call("give_masked", {"size": size}),
    "html": lambda session, size: session.call("page", {"size": size}),
    "filter": lambda session, size: query(session, size, filter="n > 5 AND note LIKE '%ai%'", sort="n desc"),
    "search": lambda session, size: query(session, size, search="plain 7.5"),
    "references": lambda session, size: session.call(
        "take", {"rows": [{"$from": f"rows{size}[0]"}] * min(size // 300, 1000)}
    ),
    "find_tools": lambda session, size: session.use("find_tools", {"query": "take rows " * (size // 10)}),
    "ask": lambda session, size: session.ask("take 5 rows, " * min(size // 10_000, 300)),
}


def give(size: int) -> list:
    return rows(size)


def page(size: int) -> str:
    return "<html><body>" + "<p><a href='https://example.com'>link</a> <b x='<" * (size // 50)


async def measure(case, session, size):
    """Returns the outcome's status, the CPU seconds of the process, and the most that the loop spent in one go."""
    start, longest = time.process_time(), 0
    last, running = time.thread_time(), asyncio.ensure_future(case(session, size))
    while not running.done():
        await asyncio.wait([running], timeout=0.005)
        now = time.thread_time()
        longest, last = max(longest, now - last), now
    outcome = running.result()
    return outcome.error.code if outcome.error else outcome.status, time.process_time() - start, longest


async def main(size, names):
    async with Reach(**SETTINGS) as reach:
        reach.tool(give, effect="read")
        reach.tool(give, name="give_masked", effect="read", mask=SETTINGS["tools"]["masked"]["mask"])
        reach.tool(page, effect="read")
        session = await reach.session(agent="bot")
        for each in (size, 10 * size):
            await session.set(f"rows{each}", rows(each))
        print(f"{'case':18} {'ends':15} {'CPU s':>8} {'x10 s':>8} {'ratio':>6} {'loop ms':>8}")
        for name in names or CASES:
            await measure(CASES[name], session, size)
            _, small, _ = await measure(CASES[name], session, size)
            status, large, stall = await measure(CASES[name], session, 10 * size)
            print(f"{name:18} {status:15} {small:8.3f} {large:8.3f} {large / small:6.1f} {stall * 1000:8.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=300_000, help="bytes of the smaller input")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"cases to run, out of: {', '.join(CASES)}")
    given = parser.parse_args()
    asyncio.run(main(given.size, given.names))
