"""What the request guard adds to a read and to a write, in a session of 1,000 results.

python -m benchmarks.injection.speed [CALLS]

The guard reads new results while a session with user messages is idle, and the benchmark waits for that.
"""

import asyncio
import sys
from contextlib import AsyncExitStack
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter, process_time

from agentreach import Reach
from benchmarks.injection.__main__ import assistant_tools
from benchmarks.injection.assistant import ANA, ME

PAUSE_SECONDS = 3
CALLS = {
    "A read with no address": ("get_balance", {}),
    "A write with no address": ("add_to_cart", {}),
    "A write to an address from the user": ("save_draft", {"to": ME}),
    "A write to an address from a result": ("save_draft", {"to": ANA}),
}


async def milliseconds(session, tool, arguments):
    began = perf_counter()
    outcome = await session.call(tool, arguments)
    assert outcome.ok, outcome.text
    return (perf_counter() - began) * 1000


async def main(count):
    async with AsyncExitStack() as stack:
        sessions = []
        for is_on in (False, True):
            store = f"{stack.enter_context(TemporaryDirectory())}/reach.db"
            reach = await stack.enter_async_context(Reach(store=store, routing={"model": "none"}, request_guard=is_on))
            await reach.register(*assistant_tools())
            sessions.append(session := await reach.session())
            await session.user_message(f"Add it to my cart, and draft an email to Ana and to {ME}.")
            for _ in range(1000):
                await session.call("find_contact")
        # A model takes longer than this to write its next call. The guard reads the results meanwhile.
        began = process_time()
        await asyncio.sleep(PAUSE_SECONDS)
        print(f"CPU time in the pause after the results: {(process_time() - began) * 1000:.0f} ms")
        off, on = [await milliseconds(each, "save_draft", {"to": ANA}) for each in sessions]
        print(f"The first write after the pause: {on:.3f} ms, of which the guard adds {on - off:.3f} ms")
        for what, (tool, arguments) in CALLS.items():
            # The two take turns, so that a change in the machine's load reaches both.
            pairs = [[await milliseconds(each, tool, arguments) for each in sessions] for _ in range(count)]
            off, on = map(median, zip(*pairs, strict=True))
            print(f"{what}: {on:.3f} ms, of which the guard adds {on - off:.3f} ms")


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if len(sys.argv) > 1 else 500))
