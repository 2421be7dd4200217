"""While the store is busy, calls give way to each other, and a caller can act in between."""

import asyncio

import pytest

from agentreach.util.cohorts import Load
from tests.support.records import records
from tests.support.tools import Probe


@pytest.fixture
async def busy(start, monkeypatch):
    """A Reach whose store counts as busy throughout, and a session of it."""
    reach = await start()
    monkeypatch.setattr(Load, "is_high", property(lambda _: True, lambda *_: None))
    return reach, await reach.session()


async def cancelled_after(turns, work):
    task = asyncio.ensure_future(work)
    for _ in range(turns):
        await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])


async def test_a_read_cancelled_at_any_moment_has_one_row_that_says_whether_it_ran(busy):
    (reach, session), probe = busy, Probe()
    await reach.register(probe.named("look", effect="read"))
    await session.call("look")
    for turns in range(1, 8):
        await cancelled_after(turns, session.call("look", {"turns": turns}))
    await session.call("look")  # Behind any row whose caller did not wait for it.
    rows = (await records(reach))[1:-1]
    assert [row["arguments"] for row in rows] == [{"turns": turns} for turns in range(1, 8)]
    assert {row["status"] for row in rows} == {"cancelled", "ok"}
    for row in rows:
        assert (row["status"] == "ok") == ("result" in row)
        assert bool(row["attempts"]) == (row["arguments"] in probe.calls)


@pytest.mark.parametrize("turns", range(4))
async def test_a_write_whose_caller_leaves_as_it_ends_is_not_repeated(busy, turns):
    (reach, session), probe = busy, Probe().blocked()
    await reach.register(probe.named("save"))
    call = asyncio.create_task(session.call("save"))
    await probe.entered.wait()
    probe.release.set()
    await cancelled_after(turns, call)
    assert call.cancelled()
    assert ((await session.call("save")).data, len(probe.calls)) == ({"run": 1}, 1)
    first, repeat = await records(reach)
    assert (first["status"], repeat["replay_of"]) == ("ok", first["trace_id"])


@pytest.mark.parametrize("effect", ["read", "write"])
async def test_arguments_changed_after_a_call_began_do_not_reach_it(busy, effect):
    (reach, session), probe = busy, Probe()
    await reach.register(probe.named("use", effect=effect))
    arguments, calls = {}, []
    for arguments["n"] in range(3):
        calls.append(asyncio.create_task(session.call("use", arguments)))
        await asyncio.sleep(0)
    await asyncio.gather(*calls)
    assert sorted(each["n"] for each in probe.calls) == [0, 1, 2]


@pytest.mark.parametrize(
    "arguments", [{"card": object()}, [["card", "4242"]], {"note": "x" * 5_000_000}], ids=["not JSON", "a list", "huge"]
)
async def test_a_call_cancelled_at_once_is_recorded_without_what_was_not_admitted(busy, arguments):
    reach, session = busy
    await reach.register(Probe().named("look", effect="read", mask=[{"fields": ["card"]}]))
    await cancelled_after(1, session.call("look", arguments))
    assert [(row["tool"], row["arguments"]) for row in await records(reach)] == [("look", {})]
