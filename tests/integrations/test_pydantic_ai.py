import pytest
from pydantic import TypeAdapter
from pydantic_ai import Agent, DeferredToolRequests, ModelResponse, TextPart, ToolApproved, ToolCallPart
from pydantic_ai.models import test
from pydantic_ai.models.function import FunctionModel

from agentreach import ReachError
from agentreach.integrations.pydantic_ai import ReachToolset
from tests.integrations.shop import NOTE, REFUND, TOUR, check_tour, run_manual


def scripted(*turns):
    replies = iter([[ToolCallPart(name, arguments, id) for id, name, arguments in turn] for turn in turns])
    return FunctionModel(lambda *_: ModelResponse(next(replies, [TextPart("Done")])))


def agent_of(session, *turns, **options):
    return Agent(scripted(*turns), toolsets=[ReachToolset(session, **options)], output_type=[str, DeferredToolRequests])


def resume(agent, result, answer=True):
    answers = result.output.build_results(approvals={"c5": answer})
    return agent.run(message_history=result.all_messages(), deferred_tool_results=answers)


async def test_the_manuals_agent_finds_calls_pauses_and_resumes(shop):
    result = (await run_manual("Pydantic AI", model=scripted(*TOUR), session=await shop.open()))["result"]
    await check_tour(shop, result.all_messages_json().decode())
    assert b"image/png" in result.all_messages_json()


async def test_the_frameworks_test_model_can_call_from_the_schema_alone(shop):
    await run_manual("Pydantic AI", model=test.TestModel(call_tools=["note"]), session=await shop.open())
    assert len(shop.ran) == 1


@pytest.mark.parametrize("approved_meanwhile", [True, False])
async def test_a_stored_run_resumes_after_a_restart_and_runs_nothing_twice(shop, approved_meanwhile):
    result = await agent_of(session := await shop.open(), [NOTE, REFUND]).run("Refund")
    if approved_meanwhile:
        await session.approve(*await shop.pending())
    stored = TypeAdapter(DeferredToolRequests)
    agent = agent_of(await shop.restart(), paused=stored.validate_json(stored.dump_json(result.output)))
    assert b"refunded A1" in (await resume(agent, result)).all_messages_json()
    assert shop.ran == ["note x", "refund A1"]


async def test_resuming_without_the_paused_requests_says_how_to(shop):
    result = await agent_of(session := await shop.open(), [REFUND]).run("Refund")
    with pytest.raises(ReachError, match="paused="):
        await resume(agent_of(session), result)
    assert shop.ran == []


async def test_changed_arguments_are_a_new_call_and_the_old_one_never_runs(shop):
    agent = agent_of(await shop.open(), [REFUND])
    changed = ToolApproved(override_args={"order_id": "B2"})
    result = await resume(agent, await agent.run("Refund"), changed)
    assert result.output.metadata["c5"]["reach"]["approval"]["arguments"] == {"order_id": "B2"}
    await resume(agent, result)
    assert shop.ran == ["refund B2"]
    assert await shop.pending() == []


async def test_truncated_json_does_not_run(shop):
    await agent_of(await shop.open(), [("c", "note", '{"config": "do not')]).run("Note")
    assert shop.ran == []


async def test_a_call_that_the_token_limit_cut_short_does_not_run_even_if_its_json_was_closed(shop):
    replies = iter([ModelResponse([ToolCallPart("note", {"config": "do not"}, "c")], finish_reason="length")])
    model = FunctionModel(lambda *_: next(replies, ModelResponse([TextPart("Done")])))
    result = await Agent(model, toolsets=[ReachToolset(await shop.open())]).run("Note")
    assert b"token limit" in result.all_messages_json()
    assert shop.ran == []


async def test_the_hosts_own_approval_step_can_come_first(shop):
    toolset = ReachToolset(await shop.open()).approval_required()
    agent = Agent(scripted([REFUND]), toolsets=[toolset], output_type=[str, DeferredToolRequests])
    result = await resume(agent, await agent.run("Refund"))
    assert shop.ran == []
    await resume(agent, result)
    with pytest.raises(ReachError, match="resumed it already"):
        await resume(agent, result)
    assert shop.ran == ["refund A1"]
