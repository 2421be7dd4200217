import asyncio
import os
import shlex
import signal
import subprocess
import time

import pytest
from aiohttp import web

from agentreach.core.caller import Caller
from agentreach.sessions.session import Session
from tests.support.mcp_upstream import Upstream, command
from tests.support.serving import free_port, until, upstream


def alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


def launcher(folder, then):
    """A shell that leaves a sleeper behind, which ignores the polite signal."""
    return {"command": ["sh", "-c", f"(trap '' TERM; exec sleep 600) & echo $! >> pids; {then}"], "cwd": str(folder)}


async def sleeper(folder):
    return int((await until(lambda: (folder / "pids").exists() and (folder / "pids").read_text())).split()[0])


async def pid_of(session):
    return (await session.call("up_state")).data["pid"]


async def test_closing_ends_what_a_launcher_started(connect, tmp_path):
    reach = await connect(launcher(tmp_path, shlex.join(command())))
    pids = [await pid_of(await reach.session()), await sleeper(tmp_path)]
    assert all(map(alive, pids))
    await reach.close()
    await until(lambda: not any(map(alive, pids)))


async def test_a_start_that_times_out_leaves_nothing_behind(start, tmp_path, clock):
    reach = await start(sources={"up": {"mcp": launcher(tmp_path, "cat > /dev/null")}}, clock=clock)
    pid = await sleeper(tmp_path)
    clock.advance(115)
    await reach.engine.registry.ready()
    assert "no answer within" in reach.engine.registry.problems[0]
    await until(lambda: not alive(pid))


async def test_a_failed_start_is_explained_by_its_last_output(connect, capfd):
    script = 'echo "温度: key $API_KEY refused" >&2; exit 3'
    reach = await connect({"command": ["sh", "-c", script], "env": {"API_KEY": "out-1-secret"}})
    [problem] = reach.engine.registry.problems
    assert "status 3" in problem
    assert "温度: key [redacted] refused" in problem
    assert capfd.readouterr().out == ""


async def test_a_missing_program_is_named(connect):
    assert "no-such-program" in (await connect({"command": ["no-such-program"]})).engine.registry.problems[0]


async def test_a_child_gets_only_the_environment_it_was_given(connect, monkeypatch, tmp_path):
    monkeypatch.setenv("OPERATOR_KEY", "in-1")
    reach = await connect({"command": command(), "env": {"MODE": 7}, "cwd": str(tmp_path)})
    state = (await (await reach.session()).call("up_state")).data
    assert (state["env"]["MODE"], state["cwd"]) == ("7", str(tmp_path))
    assert "OPERATOR_KEY" not in state["env"]


async def test_a_server_that_exits_on_the_probe_is_greeted_the_old_way(connect):
    assert "up_echo" in (await connect({"command": command(dies_on_probe=True)})).engine.registry.tools


async def test_a_killed_child_is_started_again_by_the_next_call(connect):
    session = await (await connect({"command": command()}, overrides={"*": {"retry": 0}})).session()
    os.kill(pid := await pid_of(session), signal.SIGKILL)
    await until(lambda: not alive(pid))
    assert (await session.call("up_state")).data["calls"] == ["state"]


@pytest.mark.parametrize("transport", ["over_http", "over_sse"])
async def test_after_a_restart_each_call_runs_once(connect, transport):
    port, second = free_port(), Upstream()
    async with upstream(getattr(Upstream(), transport), port) as url:
        session = await (await connect({"url": url}, overrides={"*": {"retry": 0}})).session()
    down = await session.call("up_echo")
    assert (down.error.code, down.error.executed) == ("tool_offline", "no")
    async with upstream(getattr(second, transport), port):
        outcomes = await asyncio.gather(*(session.call("up_echo", {"n": n}) for n in range(5)))
    assert [outcome.data for outcome in outcomes] == [{"n": n} for n in range(5)]
    assert (len(second.calls), len(second.sessions)) == (5, 1)


async def test_a_session_refused_with_400_is_opened_again(connect, serve):
    server = Upstream()

    async def handler(request):
        response = await server.over_http(request)
        return web.Response(status=400, text="No valid session ID provided") if response.status == 404 else response

    reach = await connect({"url": await serve(handler)})
    server.sessions.clear()
    assert (await (await reach.session()).call("up_echo")).ok
    await reach.close()
    assert (server.calls, server.sessions) == (["echo"], {})


async def test_isolated_sessions_each_keep_a_server_until_idle(connect, clock):
    reach = await connect({"command": command(), "isolate": {"idle": 600, "sessions": 2}}, clock=clock)
    one, two, three = [await reach.session(name) for name in "abc"]
    pids = [await pid_of(session) for session in (one, two, one)]
    assert pids[0] == pids[2] != pids[1]
    assert (await three.call("up_state")).error.code == "rate_limited"

    clock.advance(601)
    await until(lambda: not any(map(alive, pids)))
    again = await one.call("up_state")
    assert again.data["calls"] == ["state"]
    assert "lost its state" in again.warnings[0]


async def test_an_isolated_source_refuses_a_call_with_no_session(connect):
    reach = await connect({"command": command(), "isolate": True})
    assert "Reach-Session" in (await Session(reach.engine, Caller()).call("up_echo")).error.message


async def test_a_call_to_a_server_that_hangs_on_reconnecting_ends_in_time_as_unsent(connect, serve, clock):
    server, hanging = Upstream(), []

    async def handler(request):
        if hanging and b"initialize" in await request.read():
            hanging.append(request)
            await asyncio.Future()
        return await server.over_http(request)

    reach = await connect({"url": await serve(handler)}, clock=clock, overrides={"echo": {"timeout": 2}})
    server.sessions.clear()
    hanging.append(None)
    call = asyncio.create_task((await reach.session()).call("up_echo"))
    await until(lambda: len(hanging) > 1)
    clock.advance(3)
    assert ((await call).error.code, (await call).error.executed) == ("timeout", "no")


async def test_closing_at_the_moment_of_starting_leaves_nothing_behind(start, tmp_path):
    reach = await start(sources={"up": {"mcp": launcher(tmp_path, "cat > /dev/null")}})
    pids = tmp_path / "pids"
    while not (pids.exists() and pids.read_text()):
        # Each turn of the loop is made long enough for the shell to get ahead of it.
        time.sleep(0.02)
        await asyncio.sleep(0)
    await reach.close()
    await until(lambda: not alive(int(pids.read_text())))


async def test_a_child_that_stops_answering_is_replaced(connect, clock):
    reach = await connect({"command": command()}, clock=clock, overrides={"*": {"timeout": 2}})
    session = await reach.session()
    os.kill(pid := await pid_of(session), signal.SIGSTOP)

    assert (await clock.run(session.call("up_echo"))).error.executed == "unknown"
    await clock.run(until(lambda: not alive(pid)), step=1)

    assert (await session.call("up_state")).data["calls"] == ["state"]


async def test_a_child_that_still_answers_after_a_timeout_is_kept(connect, clock):
    reach = await connect({"command": command()}, clock=clock, overrides={"wait": {"timeout": 2}})
    session = await reach.session()
    pid = await pid_of(session)

    assert not (await clock.run(session.call("up_wait"))).ok
    # The child answers in order, so by the second of these it has answered Reach's own question.
    assert [await pid_of(session), await pid_of(session)] == [pid, pid]
    clock.advance(60)

    assert [await pid_of(session), await pid_of(session)] == [pid, pid]
