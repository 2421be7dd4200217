"""What the size of the catalogue costs: a restart, and one registration against the same in a small catalogue."""

import asyncio
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

from agentreach import Reach

SIZES = (100, 10_000)


def spec(name: str) -> dict[str, Any]:
    schema = {"type": "object", "properties": {"id": {"type": "string"}}}
    return {"name": name, "description": f"Reads {name}", "effect": "read", "input": schema, "mock": {"data": 1}}


async def measure(size: int, store: str) -> dict[str, float]:
    async with Reach(store=store, routing={"model": "none"}) as reach:
        for start in range(0, size, 100):
            await asyncio.gather(*(reach.admin.register(spec(f"stored_{start + n}")) for n in range(100)))
    started, figures = time.perf_counter(), {}
    async with Reach(store=store, routing={"model": "none"}) as reach:
        assert (await (await reach.session()).call("stored_0")).ok
        figures["restart to first answer"] = time.perf_counter() - started
        for label, register in (("reach.register", reach.register), ("reach.admin.register", reach.admin.register)):
            times = []
            for number in range(50):
                started = time.perf_counter()
                await register(spec(f"{label} {number}"))
                times.append(time.perf_counter() - started)
            figures[label] = statistics.median(times)
    return figures


async def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        small, large = [await measure(size, str(Path(folder, f"{size}.db"))) for size in SIZES]
    for label in small:
        first, second = small[label] * 1000, large[label] * 1000
        print(f"{label}: {first:.1f} ms at {SIZES[0]} tools, {second:.1f} ms at {SIZES[1]:,} ({second / first:.1f}x)")


if __name__ == "__main__":
    asyncio.run(main())
