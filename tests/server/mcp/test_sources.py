"""What passes through from MCP sources: questions, progress, resources and prompts."""

import pytest
from mcp.shared.exceptions import MCPError
from mcp_types import ElicitResult, PromptReference

from tests.server.mcp.support import LEGACY, MODERN, UPSTREAM, connect, request, send

ASKING = {"name": "a_test_input_required_result_elicitation"}


async def test_an_approved_call_still_reports_progress_and_asks_its_questions(serve):
    _, url = await serve(sources={"a": {**UPSTREAM, "overrides": {"test_*": {"confirm": True}}}})
    for revision in (MODERN, LEGACY):
        asked, progress = [], []

        async def answer(context, params, asked=asked):
            asked.append(params.message.split()[-1])
            return ElicitResult(action="accept", content={"color": "blue"})

        async def note(done, total, message, progress=progress):
            progress.append(done)

        async with connect(url, revision, elicitation_callback=answer) as client:
            result = await client.call_tool("a_test_input_required_result_multi_round")
            assert asked[1:] == ["step1.", "step2."]
            assert "blue" in result.content[0].text
            await client.call_tool("a_test_tool_with_progress", progress_callback=note)
            assert progress == [0, 50, 100]


async def test_a_question_that_is_never_answered_lets_its_call_go(serve, http, clock):
    _, url = await serve(sources={"a": UPSTREAM}, clock=clock)
    _, asked = await send(http, url, *request("tools/call", ASKING, {"elicitation": {}}))
    clock.advance(601)
    late = {
        **ASKING,
        "requestState": asked["result"]["requestState"],
        "inputResponses": {"user_name": {"action": "accept"}},
    }
    _, reply = await send(http, url, *request("tools/call", late, {"elicitation": {}}))
    assert reply["result"]["_meta"]["agentreach/error"]["code"] == "not_found"


async def test_two_sources_resources_and_prompts_stay_apart_and_follow_grants(serve):
    narrow = [
        {"tools": ["a_resources/*"]},
        {"tools": ["a_resources/read"], "where": {"uri": {"enum": ["test://static-text"]}}},
    ]
    agents = {
        "bot": {"key": "bot-key", "grants": [{"tools": ["*"]}]},
        "narrow": {"key": "narrow-key", "grants": narrow},
    }
    _, url = await serve(sources={"a": UPSTREAM, "b": UPSTREAM}, agents=agents)
    for revision in (MODERN, LEGACY):
        async with connect(url, revision) as client:
            uris = [resource.uri for resource in (await client.list_resources()).resources]
            assert {"test://static-text", "agentreach://b/test://static-text"} < set(uris)
            for uri in [*uris, "test://template/7/data"]:
                assert (await client.read_resource(uri)).contents
            assert {"a_test_simple_prompt", "b_test_simple_prompt"} < {
                one.name for one in (await client.list_prompts()).prompts
            }
            prompt = await client.get_prompt("b_test_prompt_with_arguments", {"arg1": "salt", "arg2": "pepper"})
            assert prompt.messages[0].content.text == "salt and pepper"
            completed = await client.complete(
                PromptReference(name="b_test_simple_prompt"), {"name": "arg1", "value": "Par"}
            )
            assert completed.completion.values == ["Paris"]
        async with connect(url, revision, "narrow-key") as client:
            assert [resource.uri for resource in (await client.list_resources()).resources] == ["test://static-text"]
            assert (await client.list_prompts()).prompts == []
            for uri in ("test://static-binary", "agentreach://b/test://static-text"):
                with pytest.raises(MCPError):
                    await client.read_resource(uri)
            with pytest.raises(MCPError):
                await client.get_prompt("a_test_simple_prompt")


async def test_a_secret_in_a_sources_question_is_not_shown(serve, http):
    _, url = await serve(sources={"a": {"mcp": {**UPSTREAM["mcp"], "env": {"API_KEY": "made-up-7f3a91c2"}}}})
    _, asked = await send(http, url, *request("tools/call", ASKING, {"elicitation": {}}))
    assert asked["result"]["inputRequests"]["user_name"]["params"]["message"] == "For [redacted], give user_name."
