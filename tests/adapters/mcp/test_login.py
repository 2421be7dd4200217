import asyncio

import pytest

from agentreach.core.errors import ReachError
from tests.support.mcp_guarded import Guarded, signed_in
from tests.support.mcp_upstream import READ, command, tool
from tests.support.serving import until


@pytest.fixture
async def guarded(serve):
    guarded = Guarded()
    guarded.origin = await serve(guarded)
    guarded.settings = {"url": f"{guarded.origin}/mcp"}
    return guarded


async def test_a_source_names_the_login_command_and_joins_once_another_process_ran_it(guarded, connect):
    waiting = await connect(guarded.settings)
    assert "reach login up" in waiting.engine.registry.problems[0]
    await signed_in(connect, guarded.settings)
    await until(lambda: "up_echo" in waiting.engine.registry.tools)
    assert (await (await waiting.session()).call("up_echo")).ok


async def test_two_processes_renew_a_rejected_token_once(guarded, connect):
    reaches = [await signed_in(connect, guarded.settings), await connect(guarded.settings)]
    guarded.access = None
    outcomes = await asyncio.gather(*[(await reach.session()).call("up_echo") for reach in reaches * 2])
    assert all(outcome.ok for outcome in outcomes)
    assert (guarded.grants, len(guarded.server.calls)) == (["authorization_code", "refresh_token"], 4)


async def test_a_cancelled_call_does_not_lose_the_token_that_it_was_renewing(guarded, connect, serve):
    guarded.server.tools = [tool("echo", annotations=READ)]
    spent, go_on = asyncio.Event(), asyncio.Event()

    async def slow_to_renew(request):
        response = await guarded(request)
        if request.path == "/token" and "refresh_token" in guarded.grants:
            spent.set()
            await go_on.wait()
        return response

    session = await (await signed_in(connect, {"url": f"{await serve(slow_to_renew)}/mcp"})).session()
    guarded.access = None
    call = asyncio.create_task(session.call("up_echo"))
    await spent.wait()
    call.cancel()
    await asyncio.wait([call])
    go_on.set()

    assert (await session.call("up_echo")).ok
    assert guarded.grants == ["authorization_code", "refresh_token"]


@pytest.mark.parametrize("backing", ["sqlite"])
async def test_tokens_stay_out_of_results_and_are_stored_encrypted(guarded, connect, tmp_path):
    session = await (reach := await signed_in(connect, guarded.settings)).session()
    echoed = await session.call("up_answer", {"isError": True, "content": [{"type": "text", "text": guarded.access}]})
    assert echoed.error.message == "[redacted]"
    await reach.close()
    stored = b"".join(path.read_bytes() for path in (tmp_path / "store").glob("reach.db*") if path.is_file())
    assert stored
    assert guarded.refresh.encode() not in stored


@pytest.mark.parametrize("how", ["revoked", "logout"])
async def test_once_signed_out_a_call_is_not_run_and_names_the_login_command(guarded, connect, how):
    reach = await signed_in(connect, guarded.settings)
    if how == "logout":
        await reach.engine.registry.sources["up"].logout()
    else:
        guarded.access = guarded.refresh = None
    error = (await (await reach.session()).call("up_echo")).error
    assert "reach login up" in error.message
    assert (error.executed, guarded.server.calls) == ("no", [])


async def test_a_login_that_cannot_succeed_says_why(guarded, connect):
    guarded.consent = {"error": "access_denied"}
    with pytest.raises(ReachError, match="sign-in to up failed"):
        await signed_in(connect, guarded.settings)
    with pytest.raises(ReachError, match="has no sign-in"):
        await signed_in(connect, {"command": command()})
