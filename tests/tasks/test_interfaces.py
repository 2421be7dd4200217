import json

import aiohttp
import pytest

from agentreach import Work
from tests.server.mcp.support import AGENTS, LEGACY, MODERN, connect, event, post, request, send
from tests.support.serving import serving, until

TASKS = {"extensions": {"io.modelcontextprotocol/tasks": {}}}


@pytest.fixture
async def served(start, export):
    operators = {role: {"key": f"{role}-key", "roles": [role]} for role in ("approver", "metrics")}
    reach = await start(agents={**AGENTS, "other": {**AGENTS["bot"], "key": "other-key"}}, operators=operators)
    export.on(reach).on(reach, name="wipe", effect="destructive")

    @reach.tool(effect="read")
    async def tail():
        """Follow the log."""
        for line in ("a\n\ndata: b", "丙"):
            yield {"line": line}

    @reach.tool(effect="read", task={"wait": 0})
    async def book(work: Work):
        """Book a room."""
        return await work.ask("Which floor?", floor={"type": "integer"})

    async with serving(reach) as url, aiohttp.ClientSession(headers={"Authorization": "Bearer bot-key"}) as http:
        yield http, url


async def rest(served, method, path, **options):
    http, url = served
    async with http.request(method, f"{url}/v1/{path}", **options) as response:
        return response.status, await response.json()


async def test_rest_follows_a_task_for_its_caller_alone(served, export):
    status, pending = await rest(served, "POST", "call", json={"tool": "export"})
    path = f"tasks/{pending['task']['id']}"
    assert (status, (await rest(served, "GET", path))[0]) == (202, 202)
    assert (await rest(served, "GET", path, headers={"Authorization": "Bearer other-key"}))[0] == 404
    export.release.set()
    status, final = await rest(served, "GET", f"{path}?wait=20")
    assert (status, final["data"]) == (200, {"rows": 3})


async def test_an_approver_follows_the_task_by_its_approval_id_only(served, export):
    approver, metrics = ({"Authorization": f"Bearer {role}-key"} for role in ("approver", "metrics"))
    id = (await rest(served, "POST", "call", json={"tool": "wipe"}))[1]["approval"]["id"]
    _, pending = await rest(served, "POST", f"approvals/{id}", json={"approve": True}, headers=approver)
    export.release.set()
    assert (await rest(served, "GET", f"tasks/{id}?wait=20", headers=approver))[1]["data"] == {"rows": 3}
    assert (await rest(served, "GET", f"tasks/{pending['task']['id']}", headers=approver))[0] == 404
    assert (await rest(served, "GET", f"tasks/{id}", headers=metrics))[0] == 403


async def test_rest_cancels_and_answers(served):
    id = (await rest(served, "POST", "call", json={"tool": "export"}))[1]["task"]["id"]
    assert (await rest(served, "POST", f"tasks/{id}/cancel"))[1]["error"]["code"] == "outcome_unknown"
    id = (await rest(served, "POST", "call", json={"tool": "book"}))[1]["task"]["id"]
    (key,) = (await rest(served, "GET", f"tasks/{id}?wait=20"))[1]["task"]["questions"]
    answers = {key: {"action": "accept", "content": {"floor": 2}}}
    await rest(served, "POST", f"tasks/{id}/answers", json={"answers": answers})
    assert (await rest(served, "GET", f"tasks/{id}?wait=20"))[1]["data"] == {"floor": 2}


async def test_rest_streams_whole_frames_and_one_outcome(served):
    http, url = served
    async with http.post(f"{url}/v1/call", json={"tool": "tail"}, headers={"Accept": "text/event-stream"}) as response:
        events = [block.split("\ndata: ") for block in (await response.text()).strip().split("\n\n")]
    assert [name for name, _ in events] == ["event: progress", "event: progress", "event: outcome"]
    *progress, outcome = (json.loads(data) for _, data in events)
    assert [each["frame"] for each in progress] == outcome["data"] == [{"line": "a\n\ndata: b"}, {"line": "丙"}]


async def test_mcp_progress_carries_each_frame(served):
    async with post(*served, *request("tools/call", {"name": "tail", "_meta": {"progressToken": 1}})) as response:
        first, second, last = [await event(response) for _ in range(3)]
    frames = [each["params"]["_meta"]["agentreach/frame"] for each in (first, second)]
    assert frames == last["result"]["structuredContent"]
    assert json.loads(second["params"]["message"]) == {"line": "丙"}


async def test_an_mcp_task_is_its_callers_alone_and_a_cancelled_write_says_it_may_have_run(served):
    id = (await send(*served, *request("tools/call", {"name": "export"}, TASKS)))[1]["result"]["taskId"]

    async def ask(method, key="bot-key"):
        message, headers = request(method, {"taskId": id}, TASKS)
        return (await send(*served, message, headers | {"Mcp-Name": id}, key))[1]

    async def cancelled():
        return (task := (await ask("tasks/get"))["result"])["status"] == "cancelled" and task

    assert (await ask("tasks/cancel", "other-key"))["error"]["code"] == -32602
    await ask("tasks/cancel")
    assert "may have taken effect" in (await until(cancelled))["statusMessage"]


@pytest.mark.parametrize("revision", [MODERN, LEGACY])
async def test_a_client_without_the_extension_uses_get_task_and_is_still_asked(served, revision):
    async def answer(context, params):
        return {"action": "accept", "content": {"floor": 2}}

    async with connect(served[1], revision, elicitation_callback=answer) as client:
        assert "get_task" in [tool.name for tool in (await client.list_tools()).tools]
        id = (await client.call_tool("book", {})).meta["agentreach/taskId"]

        async def result():
            return (await client.call_tool("get_task", {"id": id})).structured_content

        assert await until(result) == {"floor": 2}
