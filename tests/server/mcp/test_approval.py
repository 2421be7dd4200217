import pytest
from mcp_types import ElicitResult

from agentreach import tool
from tests.server.mcp.support import AGENTS, connect, event, legacy, open_session, post, request, send
from tests.support.records import records
from tests.support.serving import serving

FORMS = {"elicitation": {}}
REFUND = {"name": "refund", "arguments": {"amount": 20}}
YES = {"action": "accept", "content": {}}


@pytest.fixture
def paid():
    return []


@pytest.fixture
def refund(paid):
    async def refund(amount: int, note: str = "") -> str:
        paid.append(amount)
        return "refunded"

    return refund


def answering(asked, action, content=None):
    async def answer(context, params):
        asked.append(params.message)
        return ElicitResult(action=action, content=content)

    return answer


async def test_the_user_sees_the_exact_call_and_their_yes_runs_it(serve, revision, refund, paid):
    reach, url = await serve(refund)
    asked = []
    async with connect(url, revision, elicitation_callback=answering(asked, "accept")) as client:
        result = await client.call_tool("refund", {"amount": "20", "note": "a\u202eb"})
    assert (result.is_error, paid) == (False, [20])
    [message] = asked
    assert all(part in message for part in ("refund", '"amount": 20', r"a\u202eb"))
    assert "mcp elicitation" in str(await records(reach, trace_id=result.meta["agentreach/traceId"]))


async def test_a_held_http_read_is_put_to_the_user_once(serve, revision):
    _, backend = await serve()
    reach, url = await serve(tools={"health": {"confirm": True, "http": {"url": f"{backend}/healthz"}}})
    asked = []
    async with connect(url, revision, elicitation_callback=answering(asked, "accept")) as client:
        result = await client.call_tool("health")
    assert (result.is_error, len(asked)) == (False, 1)
    assert [row["status"] for row in await records(reach, tool="health")] == ["needs_approval", "ok"]


async def test_a_call_through_a_built_in_tool_is_put_to_the_user_too(serve, revision, refund, paid):
    _, url = await serve(refund)
    async with connect(url, revision, elicitation_callback=answering([], "accept")) as client:
        await client.call_tool("call_tool", {"tool": "refund", "arguments": {"amount": 20}, "_intent": "undo it"})
    assert paid == [20]


async def test_a_bare_key_cannot_approve_a_sessions_call_by_asking_after_it(serve, revision, refund, paid):
    reach, url = await serve(refund)
    held = await (await reach.session("user-1", agent="bot")).call("refund", {"amount": 20})
    asked = []
    async with connect(url, revision, elicitation_callback=answering(asked, "accept")) as client:
        result = await client.call_tool("get_task", {"id": held.approval.id})
    assert (result.meta["agentreach/error"]["code"], asked, paid) == ("not_found", [], [])


@pytest.mark.parametrize(
    ("action", "content", "status"),
    [("decline", None, "error"), ("accept", {"approve": False}, "error"), ("cancel", None, "needs_approval")],
)
async def test_anything_but_a_yes_runs_nothing(serve, revision, refund, paid, action, content, status):
    reach, url = await serve(refund)
    asked = []
    async with connect(url, revision, elicitation_callback=answering(asked, action, content)) as client:
        result = await client.call_tool("refund", {"amount": 20})
    assert (result.is_error, result.meta["agentreach/status"], paid, len(asked)) == (True, status, [], 1)
    assert len(await reach.engine.approvals.pending()) == (status == "needs_approval")


async def test_a_client_that_cannot_ask_is_told_which_approval_waits(serve, revision, refund, paid):
    _, url = await serve(refund)
    async with connect(url, revision) as client:
        result = await client.call_tool("refund", {"amount": 20})
    assert f"waiting for approval ({result.meta['agentreach/approvalId']})" in result.content[0].text
    assert paid == []


async def test_the_user_is_not_asked_for_what_an_approver_must_decide(serve, revision, refund, paid):
    _, url = await serve(tool(approver="approver")(refund))
    asked = []
    async with connect(url, revision, elicitation_callback=answering(asked, "accept")) as client:
        result = await client.call_tool("refund", {"amount": 20})
    assert (result.meta["agentreach/status"], asked, paid) == ("needs_approval", [], [])


async def test_a_resumed_call_runs_once_and_only_as_it_was_shown(serve, http, refund, paid):
    agents = {**AGENTS, "other": {"key": "other-key", "grants": [{"tools": ["*"]}]}}
    (_, url), (_, replica) = await serve(refund, agents=agents), await serve(refund, agents=agents)

    async def call(params, key="bot-key", at=url):
        return (await send(http, at, *request("tools/call", params, FORMS), key=key))[1]

    question = (await call(REFUND))["result"]
    answers = {"inputResponses": dict.fromkeys(question["inputRequests"], YES)}
    resumed = {**REFUND, **answers, "requestState": question["requestState"]}
    assert "error" in await call({**resumed, "arguments": {"amount": 200}})
    assert "error" in await call({**resumed, "requestState": "A" + question["requestState"]})
    assert "error" in await call(resumed, key="other-key")
    assert (await call({**REFUND, **answers}))["result"]["resultType"] == "input_required"
    assert (await call({**resumed, "inputResponses": {}}))["result"]["resultType"] == "input_required"
    assert paid == []
    assert not (await call(resumed, at=replica))["result"]["isError"]
    assert (await call(resumed))["result"]["isError"]
    assert paid == [20]


async def test_a_legacy_answer_counts_on_any_replica_but_only_from_the_caller(serve, http, refund, paid):
    agents = {**AGENTS, "other": {"key": "other-key"}}
    (_, url), (_, replica) = await serve(refund, agents=agents), await serve(refund, agents=agents)
    session = await open_session(http, replica, FORMS)
    async with post(http, url, legacy("tools/call", REFUND), session) as stream:
        answer = {"jsonrpc": "2.0", "id": (await event(stream))["id"]}
        await send(http, url, {**answer, "result": {"action": "decline"}}, session, key="other-key")
        await send(http, replica, {**answer, "result": YES}, session)
        assert not (await event(stream))["result"]["isError"]
    assert paid == [20]


async def test_a_decision_made_elsewhere_withdraws_the_question(serve, http, refund, paid):
    reach, url = await serve(refund, operator_key="admin-key")
    async with post(http, url, legacy("tools/call", REFUND), await open_session(http, url, FORMS)) as stream:
        question = await event(stream)
        [hold] = await reach.engine.approvals.pending()
        operator = {"Authorization": "Bearer admin-key"}
        (await http.post(f"{url}/v1/approvals/{hold.id}", json={"approve": True}, headers=operator)).release()
        assert (await event(stream))["params"] == {"requestId": question["id"]}
        assert "refunded" in (await event(stream))["result"]["content"][0]["text"]
    assert paid == [20]


async def test_shutdown_leaves_an_unanswered_call_held(start, http, refund, paid):
    reach = await start(agents=AGENTS)
    await reach.register(refund)
    async with serving(reach) as url:
        stream = await post(http, url, legacy("tools/call", REFUND), await open_session(http, url, FORMS))
        await event(stream)
    assert (await event(stream))["result"]["_meta"]["agentreach/status"] == "needs_approval"
    assert (len(await (await start()).engine.approvals.pending()), paid) == (1, [])
