"""Time and memory of joining pages, for each row: python -m benchmarks.pages

Both should stay level as the pages and the rows on each grow. The tool is a Python function, so no network is timed.
"""

import argparse
import asyncio
import time
import tracemalloc

from agentreach import Reach
from benchmarks.common import ORDER


async def joined(session, pages, size):
    outcome = await session.call("orders", {"size": size}, pages=pages)
    if [row["id"] for row in outcome.data["items"]] != list(range(pages * size)):
        raise SystemExit(f"wrong rows: {outcome.text}")


async def main(sizes, repeats):
    async with Reach(store="memory", routing={"model": "none"}) as reach:

        @reach.tool(effect="read")
        async def orders(size: int, cursor: int = 0) -> dict:
            return {"items": [{"id": cursor + at, **ORDER} for at in range(size)], "next_cursor": cursor + size}

        session = await reach.session()
        await joined(session, 2, 10)
        print("| Pages | Rows | Time for a row, µs | Peak memory for a row, bytes |\n|---|---|---|---|")
        for size in sizes:
            for pages in (10, 25, 50, 100):
                seconds = []
                for _ in range(repeats):
                    began = time.perf_counter()
                    await joined(session, pages, size)
                    seconds.append(time.perf_counter() - began)
                tracemalloc.start()
                await joined(session, pages, size)
                peak, rows = tracemalloc.get_traced_memory()[1], pages * size
                tracemalloc.stop()
                print(f"| {pages} | {rows:,} | {min(seconds) / rows * 1e6:.1f} | {peak / rows:,.0f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100, 1000], help="the rows on each page")
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    asyncio.run(main(given.rows, given.repeats))
