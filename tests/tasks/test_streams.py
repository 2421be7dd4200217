import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing

from agentreach import BlockingReach, Progress, Work
from tests.support.serving import until


async def test_a_generators_values_are_frames_and_together_its_result(start):
    reach = await start(credentials={"shop": {"bearer": "made-up-7f3a91c2"}})
    read = asyncio.Event()

    @reach.tool(effect="read", task={"wait": 0})
    async def tail():
        """Follow the log."""
        yield {"line": "made-up-7f3a91c2"}
        await read.wait()
        yield Progress(message="nearly")
        yield {"line": "end"}

    events = []
    async for event in (await reach.session()).stream("tail"):
        events.append(event)
        read.set()
    frames = [{"line": "[redacted]"}, {"line": "end"}]
    assert events[:-1] == [Progress(1, frame=frames[0]), Progress(message="nearly"), Progress(2, frame=frames[1])]
    assert (events[-1].status, events[-1].data) == ("ok", frames)


async def test_a_stream_that_fails_ends_in_one_error(start):
    reach = await start()

    @reach.tool(effect="read")
    async def count() -> AsyncIterator[int]:
        """Count."""
        yield 1
        raise ValueError("out of numbers")

    first, last = [event async for event in (await reach.session()).stream("count")]
    assert (first.frame, last.error.message) == (1, "ValueError: out of numbers")
    assert (await reach.tools())[0].output == {"type": "array", "items": {"type": "integer"}}


async def test_a_blocking_function_that_raises_stop_iteration_fails_at_once(start):
    reach = await start()
    reach.tool(name="first", description="First of none", effect="read")(lambda: next(iter([])))
    assert "StopIteration" in (await (await reach.session()).call("first")).error.message


async def test_a_slow_reader_loses_the_oldest_events_and_is_told(start):
    reach = await start()

    @reach.tool(effect="read")
    async def flood(work: Work):
        """Report a lot."""
        for n in range(100):
            work.progress(n, frame="x" * 200_000)

    *events, outcome = [event async for event in (await reach.session()).stream("flood")]
    assert 0 < len(events) < 50
    assert events[-1].done == 99
    assert f"skipped {100 - len(events)} events" in outcome.warnings[0]


async def test_leaving_a_stream_stops_a_read(start, export):
    reach = await start()
    export.on(reach, effect="read")
    async with aclosing((await reach.session()).stream("export")) as stream:
        first = asyncio.create_task(anext(stream))
        await export.started.wait()
        export.work.progress(1)
        await first
    await until(export.ended.is_set)


def test_a_script_streams_from_a_blocking_generator():
    with BlockingReach(store="memory", routing={"model": "none"}) as reach:

        @reach.tool(effect="read")
        def count(to: int, work: Work):
            """Count."""
            work.progress(message="starting")
            yield from range(to)

        *events, outcome = reach.session().stream("count", {"to": 2})
    assert [(event.message, event.frame) for event in events] == [("starting", None), (None, 0), (None, 1)]
    assert outcome.data == [0, 1]
