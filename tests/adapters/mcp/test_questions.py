import asyncio

from tests.support.mcp_upstream import Upstream, command
from tests.support.serving import until


def ask_as(session, name, asked, **arguments):
    async def ask_user(params):
        asked.append((name, params["message"]))
        return {"action": "accept", "content": {"name": name}}

    return session.use("up_ask", {"question": f"for {name}", **arguments}, ask_user=ask_user)


async def overlapping(reach, asked, **arguments):
    """Two users' calls, both under way before either asks."""
    calls = [asyncio.ensure_future(ask_as(await reach.session(n), n, asked, wait=True, **arguments)) for n in "ab"]
    host = await reach.session()

    async def both_arrived():
        return (await host.call("up_state")).data["calls"].count("ask") == 2

    await until(both_arrived)
    await host.call("up_release")
    return await asyncio.gather(*calls)


async def test_a_question_reaches_the_user_whose_time_is_not_counted(connect, anywhere, clock):
    async def ask_user(params):
        clock.advance(1000)
        await asyncio.sleep(0)
        return {"action": "accept", "content": {"name": params["message"]}}

    session = await (await connect(anywhere, clock=clock)).session()
    assert (await session.use("up_ask", {"question": "Who?"}, ask_user=ask_user)).data["content"] == {"name": "Who?"}


async def test_with_nobody_to_ask_it_is_declined_with_a_warning(connect):
    outcome = await (await (await connect({"command": command()})).session()).call("up_ask", {"question": "Who?"})
    assert outcome.data == {"action": "decline"}
    assert "Who?" in outcome.warnings[0]


async def test_overlapping_calls_over_http_each_get_their_own_question(connect, serve):
    asked = []
    outcomes = await overlapping(await connect({"url": await serve(Upstream().over_http)}), asked)
    assert sorted(asked) == [("a", "for a"), ("b", "for b")]
    assert [outcome.data["content"]["name"] for outcome in outcomes] == ["a", "b"]


async def test_a_question_over_stdio_is_never_put_on_a_guess_and_later_calls_take_turns(connect):
    reach, asked = await connect({"command": command()}), []
    for outcome in await overlapping(reach, asked):
        assert outcome.data == {"action": "decline"}
        assert "several users" in outcome.warnings[0]
    assert asked == []

    await asyncio.gather(*[ask_as(await reach.session(name), name, asked) for name in "abc"])
    assert sorted(asked) == [(name, f"for {name}") for name in "abc"]


async def test_a_timed_out_call_s_late_question_is_not_put_to_another_user(connect, serve, clock):
    class Stubborn(Upstream):
        async def handle(self, message, send):
            if message.get("method") != "notifications/cancelled":
                await super().handle(message, send)

    server, asked = Stubborn(), []
    reach = await connect({"url": await serve(server.over_sse)}, clock=clock, overrides={"ask": {"timeout": 5}})
    first = asyncio.ensure_future(ask_as(await reach.session("a"), "a", asked, wait=True))
    await until(lambda: server.calls)
    clock.advance(6)
    assert not (await first).ok

    async def ask_user(params):
        asked.append(params)

    async def wait_for_the_answer(send, params):
        server.released.set()
        await until(lambda: server.answered)
        return {"content": []}

    server.tool_echo = wait_for_the_answer
    second = await (await reach.session("b")).use("up_echo", {}, ask_user=ask_user)
    assert (asked, server.answered) == ([], [{"action": "decline"}])
    assert "several users" in second.warnings[0]
