"""What every adapter promises, against a real server of its protocol."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from agentreach.core import limits
from tests.adapters import backends
from tests.adapters.backends import BACKENDS, INPUT, SERVERS, Rig
from tests.support.serving import until

TIMEOUT = 60
# SQLite has no link to lose, and neither it nor a child process has a connection that a server could count.
LINKED = [kind for kind in BACKENDS if kind not in (backends.sqlite, backends.sqlite_source)]
NETWORKED = [kind for kind in LINKED if kind is not backends.command]
# These protocols have no way to tell a server that a request is no longer wanted.
DEAF = (backends.http, backends.openapi, backends.soap, backends.websocket, backends.graphql)


@pytest.fixture(params=BACKENDS)
def kind(request):
    return request.param


@pytest.fixture
def server(kind, request):
    return request.getfixturevalue(SERVERS[kind]) if kind in SERVERS else None


@pytest.fixture
async def backend(kind, server, tmp_path):
    async with AsyncExitStack() as stack:
        yield await kind(Rig(stack, tmp_path, server))


@pytest.fixture
def connect(backend, start, clock):
    """`call = await connect(effect)`, and then `await call("echo", text=…)`."""

    async def connect(effect="read", retry=0):
        policy = {"effect": effect, "retry": retry, "timeout": TIMEOUT, "confirm": False, "task": False}
        tools = {name: {**tool, **policy, "input": INPUT} for name, tool in (backend.tools or {}).items()}
        sources = {"shop": {**backend.source, "overrides": {"*": policy}}} if backend.source else {}
        reach = await start(tools=tools, sources=sources, store="memory", clock=clock)
        await reach.ready()
        names = {spec.name.rpartition("_")[2].lower(): spec.name for spec in await reach.tools()}
        session = await reach.session()

        def call(tool, text="", number=1):
            item = {"text": text, "number": number}
            tool, arguments = backend.route(tool, item) if backend.route else (tool, backend.arguments(item))
            return session.call(names[tool], arguments)

        return call

    return connect


def failure(outcome):
    assert outcome.error, outcome
    return outcome.error.code, outcome.error.executed


async def stall(call, backend):
    task = asyncio.create_task(call("stall"))
    await until(backend.stalled)
    return task


async def stalled_calls(backend):
    count = backend.stalled()
    return await count if asyncio.iscoroutine(count) else count


async def assert_work_stops(kind, backend):
    async def stopped():
        return kind in DEAF or not await stalled_calls(backend)

    await until(stopped)


@pytest.mark.parametrize("kind", [backends.command, backends.ssh])
async def test_a_command_line_that_is_too_long_is_refused_unsent(connect):
    call = await connect("write")
    assert failure(await call("echo", "x" * 2_200_000)) == ("invalid_params", "no")


@pytest.mark.parametrize("effect", ["read", "write"])
async def test_a_call_succeeds_with_text_and_numbers_exact(backend, connect, effect):
    call = await connect(effect)
    text = "温度 25°C 🌡️ 'a' \"b\" \\ <c/> &amp; $(d) `e` %s {number} :number\nsecond line"

    outcome = await call("echo", text, 9223372036854775783)

    assert outcome.ok, outcome.error
    item = backend.item(outcome.data)
    assert (item["text"], str(item["number"])) == (text, "9223372036854775783")


async def test_a_business_error_is_reported_and_is_no_outage(connect):
    call = await connect("write", retry=3)

    for number in range(11):
        outcome = await call("refuse", number=number)
        assert failure(outcome) in (("upstream_error", "no"), ("upstream_error", "yes"))
        assert "no such order" in outcome.error.message
    assert (await call("echo")).ok


@pytest.mark.parametrize(("effect", "code"), [("read", "timeout"), ("write", "outcome_unknown")])
async def test_a_timeout_stops_the_work_and_leaves_the_adapter_usable(kind, backend, connect, clock, effect, code):
    call = await connect(effect)
    task = await stall(call, backend)

    clock.advance(TIMEOUT)

    assert failure(await task) == (code, "unknown")
    await assert_work_stops(kind, backend)
    assert backend.item((await call("echo", "next")).data)["text"] == "next"


async def test_a_caller_that_leaves_stops_a_read(kind, backend, connect):
    call = await connect()
    task = await stall(call, backend)

    task.cancel()

    with pytest.raises(asyncio.CancelledError):
        await task
    await assert_work_stops(kind, backend)
    assert backend.item((await call("echo", "next")).data)["text"] == "next"


async def test_a_refused_connection_proves_that_a_write_did_not_run(backend, connect):
    call = await connect("write")
    await (backend.relay.stop if backend.relay else backend.remove)()
    await noticed()

    outcomes = await asyncio.gather(*(call("echo", number=number) for number in range(5)))

    assert set(map(failure, outcomes)) == {("tool_offline", "no")}


# An A2A task belongs to no connection, and is followed over a new one.
@pytest.mark.parametrize("kind", [kind for kind in LINKED if kind is not backends.a2a])
async def test_a_write_whose_connection_is_lost_is_in_doubt_and_is_not_sent_again(backend, connect, clock):
    call = await connect("write", retry=3)
    task = await stall(call, backend)

    await (backend.relay.cut if backend.relay else backend.cut)()

    # The clock stands still, so a retry would wait for ever.
    assert failure(await asyncio.wait_for(task, 30)) == ("outcome_unknown", "unknown")
    assert await stalled_calls(backend) <= 1


async def test_an_oversize_result_is_refused(connect, monkeypatch):
    monkeypatch.setattr(limits, "RESULT_BYTES", 200_000)
    call = await connect()

    assert failure(await call("big", number=2_000_000)) == ("too_large", "yes")
    assert (await call("big", number=1000)).ok


@pytest.mark.parametrize("kind", NETWORKED)
async def test_calls_reuse_a_connection(backend, connect):
    call = await connect()
    for number in range(3):
        await call("echo", number=number)
    opened = backend.relay.connections

    for number in range(3, 15):
        assert (await call("echo", number=number)).ok

    assert backend.relay.connections == opened


@pytest.mark.parametrize("kind", NETWORKED)
async def test_the_first_write_after_a_restart_succeeds_without_a_retry(backend, connect):
    call = await connect("write")
    assert (await call("echo", "before")).ok
    await backend.relay.stop()
    await noticed()
    assert failure(await call("echo", "during")) == ("tool_offline", "no")
    await backend.relay.start()
    assert (await call("echo", "after")).ok

    await backend.relay.cut()
    await noticed()

    assert (await call("echo", "again")).ok


async def test_more_calls_at_once_than_connections_each_get_their_own_answer(backend, connect):
    call = await connect()

    outcomes = await asyncio.gather(*(call("echo", f"call {number}") for number in range(30)))

    assert [outcome.error for outcome in outcomes] == [None] * 30
    assert [backend.item(outcome.data)["text"] for outcome in outcomes] == [f"call {number}" for number in range(30)]


async def noticed():
    """Libraries learn of a closed socket on threads of their own, which give no sign when they have."""
    await asyncio.sleep(0.1)
