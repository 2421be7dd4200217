import pytest
from agents import Agent, Runner, RunState, ToolGuardrailFunctionOutput, set_tracing_disabled, tool_input_guardrail
from agents.testing import ScriptedModel, assistant_message, function_call

from agentreach.integrations.openai_agents import ReachToolset
from tests.integrations.shop import NOTE, OTHER_REFUND, PIXEL_BASE64, REFUND, TOUR, check_tour, run_manual

set_tracing_disabled(True)


def scripted(*turns):
    steps = [[function_call(name, arguments, call_id=id) for id, name, arguments in turn] for turn in turns]
    return ScriptedModel([*steps, [assistant_message("Done")]])


async def agent_of(session, *turns):
    toolset = ReachToolset(session)
    return Agent(name="Support", model=scripted(*turns), tools=await toolset.tools()), toolset


def approving(state, **options):
    for item in state.get_interruptions():
        state.approve(item, **options)
    return state


async def test_the_manuals_agent_finds_calls_pauses_and_resumes(shop):
    result = (await run_manual("OpenAI Agents SDK", model=scripted(*TOUR), session=await shop.open()))["result"]
    await check_tour(shop, str(result.to_input_list()))
    assert f"data:image/png;base64,{PIXEL_BASE64}" in str(result.to_input_list())


@pytest.mark.parametrize("approved_meanwhile", [True, False])
async def test_a_saved_run_resumes_after_a_restart_and_runs_nothing_twice(shop, approved_meanwhile):
    agent, toolset = await agent_of(session := await shop.open(), [NOTE, REFUND])
    saved = toolset.save((await Runner.run(agent, "Refund")).to_state())
    if approved_meanwhile:
        await session.approve(toolset.held["c5"].id)
    agent, toolset = await agent_of(await shop.restart())
    result = await Runner.run(agent, approving(await toolset.load(agent, saved)))
    assert "refunded A1" in str(result.to_input_list())
    assert shop.ran == ["note x", "refund A1"]


async def test_resuming_without_the_saved_approvals_says_how_to(shop):
    agent, _ = await agent_of(session := await shop.open(), [REFUND])
    saved = (await Runner.run(agent, "Refund")).to_state().to_json()
    agent, _ = await agent_of(session)
    with pytest.raises(Exception, match="`save`"):
        await Runner.run(agent, approving(await RunState.from_json(agent, saved)))
    assert shop.ran == []


async def test_always_approving_covers_a_named_tool_and_not_call_tool(shop):
    later = [
        ("c7", "refund", {"order_id": "C3"}),
        ("c8", "call_tool", {"tool": "refund", "arguments": {"order_id": "D4"}}),
    ]
    agent, _ = await agent_of(await shop.open(), [REFUND, OTHER_REFUND], later)
    await Runner.run(agent, approving((await Runner.run(agent, "Refund")).to_state(), always_approve=True))
    assert sorted(shop.ran) == ["refund A1", "refund B2", "refund C3"]


async def test_a_call_that_a_guardrail_rejects_does_not_run_and_others_still_pause(shop):
    @tool_input_guardrail
    def no_notes(data):
        rejected = ToolGuardrailFunctionOutput.reject_content("No notes.")
        return rejected if data.context.tool_name == "note" else ToolGuardrailFunctionOutput.allow()

    agent, _ = await agent_of(await shop.open(), [NOTE, REFUND])
    for tool in agent.tools:
        tool.tool_input_guardrails = [no_notes]
    result = await Runner.run(agent, approving((await Runner.run(agent, "Refund")).to_state()))
    assert "No notes." in str(result.to_input_list())
    assert shop.ran == ["refund A1"]


async def test_truncated_json_does_not_run_even_if_approved(shop):
    agent, _ = await agent_of(await shop.open(), [("c", "note", '{"config": "do not')])
    result = await Runner.run(agent, approving((await Runner.run(agent, "Note")).to_state()))
    assert "JSON object" in str(result.to_input_list())
    assert shop.ran == []


async def test_approving_a_call_never_runs_an_abandoned_one_that_had_its_id(shop):
    agent, _ = await agent_of(await shop.open(), [REFUND], [("c5", "refund", '{"order_id": "B')])
    await Runner.run(agent, "Refund")
    await Runner.run(agent, approving((await Runner.run(agent, "No, the other one")).to_state()))
    assert shop.ran == []
