import asyncio

from tests.registry.support import answer, call, says, spec
from tests.support.command import reach as command
from tests.support.serving import until

SESSIONS = [f"user {number}" for number in range(40)]


async def sides(reach, **options):
    return [await answer(reach, session=name, **options) for name in SESSIONS]


async def test_a_share_of_sessions_gets_the_new_version_and_the_sides_are_compared(api, start):
    request = await api()
    await request("POST", "tools", spec("old"))
    failing = {"mock": {"error_rate": 1}, "retry": 0, "breaker": {"calls": 999}}
    await request("POST", "tools", spec("new", rollout=0.25) | failing)
    first = await sides(request.reach)
    tried = first.count("upstream_error")
    assert 5 <= tried <= 15
    assert await sides(await start()) == first
    arms = (await request("GET", "tools/t/rollout"))[1]["arms"]
    assert [(arm["version"], arm["calls"], arm["success_rate"]) for arm in arms] == [
        (1, 80 - 2 * tried, 1),
        (2, 2 * tried, 0),
    ]
    await request("POST", "tools/t/rollback")
    assert set(await sides(request.reach)) == {"old"}


async def test_a_second_trial_leaves_the_others_on_the_stable_version_until_it_ends(api):
    request = await api()
    for tool in (spec(1), spec(2, rollout=0), spec(3, rollout=0)):
        await request("POST", "tools", tool)
    assert await answer(request.reach) == 1
    await request("DELETE", "tools/t/rollout")
    assert await answer(request.reach) == 3
    assert (await request("PUT", "tools/t/rollout", {"share": 2}))[0] == 422


async def test_a_share_of_an_intent_goes_to_another_provider_that_is_granted(api):
    request = await api(tools={"t": says("ours"), "u": says("theirs")}, agents={"a": {"grants": [{"tools": "t"}]}})
    reach = request.reach
    await request("PUT", "tools/t/rollout", {"share": 0.5, "tool": "u", "intent": "parcel"})
    split = await sides(reach, intent="Where is my Parcel?")
    assert 12 <= split.count("theirs") <= 28
    moved = SESSIONS[split.index("theirs")]
    assert (await call(reach, session=moved, intent="parcel")).tool == "u"
    assert await answer(reach, session=moved, intent="refund") == "ours"
    assert set(await sides(reach, agent="a", intent="parcel")) == {"ours"}


async def test_the_command_line_sets_a_rollout_and_disables_for_a_running_server(file):
    async def run(*arguments):
        return (await asyncio.to_thread(command, *arguments, "-c", file.path)).stdout

    reach = await file.write(tools={"t": says("ours"), "u": says("theirs")}).open()
    assert await run("rollout", "t", "--share", "1", "--to", "u") == "100% go to u.\nNo calls yet.\n"
    await until(lambda: reach.engine.registry.rollouts)
    assert await answer(reach) == "theirs"
    await run("disable", "u")
    await until(lambda: "u" not in reach.engine.registry.tools)
    assert await answer(reach) == "ours"


async def test_an_edit_after_a_rollback_infers_the_effect_again(api):
    request = await api()
    for path in ("old", "new"):
        await request(
            "POST", "tools", {"name": "item", "http": {"method": "GET", "url": f"https://example.com/{path}"}}
        )
    await request("POST", "tools/item/rollback")
    editable = (await request("GET", "tools/item"))[1]["editable"]
    assert editable["http"]["url"].endswith("/old")
    assert "effect" not in editable
