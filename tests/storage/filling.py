"""Fills a store, restarts on it and lets its results expire. It needs a process of its own, with a limit or a mount."""

import asyncio
import resource
import sys
from contextlib import suppress
from pathlib import Path

from agentreach import Reach
from agentreach.storage import sqlite
from agentreach.testing import FakeClock
from tests.support.serving import until

MB = 1024 * 1024


async def main(folder, cause):
    file, clock = folder / "reach.db", FakeClock()
    tools = {"look": {"effect": "read", "mock": {"data": "x" * (MB // 2)}}}

    sections = {"store": str(file), "routing": {"model": "none"}, "results": {"lifetime": 30}, "tools": tools}

    async def fill():
        stored = 0
        while (await session.call("look")).ok:
            stored += 1
            if cause == "another program" and stored == 12:
                take_all_space(folder / "other")
        assert stored >= 12

    async def recover():
        async def has_shrunk():
            # Before the first checkpoint, the file is small however much its log holds.
            [(pages,)] = await reach.engine.store.database.read("PRAGMA page_count")
            size = max(file.stat().st_size, pages * 4096)
            return size < 3 * MB and not await reach.engine.store.unavailable()

        # The second step reaches the sweep of each minute.
        clock.advance(31)
        clock.advance(30)
        await until(has_shrunk, 15)
        assert (await (await reach.session("s")).call("look")).ok
        (folder / "other").unlink(missing_ok=True)

    if cause == "another program":
        # The worst moment to lose the disk is while the log holds more than the reserve.
        sqlite._CHECKPOINT_SECONDS = 1000
    if cause == "size limit":
        resource.setrlimit(resource.RLIMIT_FSIZE, (16 * MB, 16 * MB))
    async with Reach(clock=clock, **sections) as reach:
        session = await reach.session("s")
        await fill()
        await recover()
        await fill()
    if cause == "another program":
        take_all_space(folder / "other")
    async with Reach(clock=clock, **sections) as reach:
        await asyncio.sleep(0)
        await recover()
    sys.stdout.write("recovered\n")


def take_all_space(path):
    with suppress(OSError), path.open("ab", buffering=0) as file:
        while True:
            file.write(bytes(4096))


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), sys.argv[2]))
