import asyncio
import io
from unittest.mock import patch

import aiohttp
import pytest

from agentreach import StoreError
from agentreach.storage.approvals import ApprovalTable
from tests.support.serving import serving, until
from tests.support.tools import Probe

ORDER = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
CONFIG = {
    "operator_key": "admin-key",
    "operators": {"ada": {"key": "auditor-key", "roles": ["auditor"]}},
    "tools": {
        "get_order": {"description": "One order", "effect": "read", "input": ORDER, "mock": {"data": {"total": 5}}},
        "delete_order": {"input": ORDER, "mock": {"data": "gone"}},
        "hidden": {"effect": "read", "mock": {"data": 1}},
    },
    "agents": {
        "support": {
            "key": "agent-key",
            "host_key": "host-key",
            "grants": [{"tools": ["get_order"], "where": {"id": {"context": "orders"}}}, {"tools": ["delete_order"]}],
        }
    },
}


@pytest.fixture
async def api(start):
    async with serving(await start(**CONFIG)) as url, aiohttp.ClientSession(url) as client:

        async def api(key, method, path, body=None, headers=(), **options):
            headers = {**({"Authorization": f"Bearer {key}"} if key else {}), **dict(headers)}
            async with client.request(method, path, json=body, headers=headers, **options) as response:
                return response.status, await response.json()

        yield api


async def test_a_token_calls_under_its_sessions_context(api):
    _, session = await api("host-key", "POST", "/v1/sessions", {"id": "u", "context": {"orders": ["A1"]}})
    status, outcome = await api(session["token"], "POST", "/v1/call", {"tool": "get_order", "arguments": {"id": "A1"}})
    assert (status, outcome["data"]) == (200, {"total": 5})
    status, outcome = await api(session["token"], "POST", "/v1/call", {"tool": "get_order", "arguments": {"id": "B2"}})
    assert (status, outcome["error"]["code"]) == (403, "forbidden")


async def test_the_openapi_document_describes_the_routes(api):
    _, document = await api("agent-key", "GET", "/openapi.json")
    assert {"/v1/call", "/v1/tools/{name}", "/v1/admin/audit"} <= set(document["paths"])


async def test_a_named_session_beside_an_agent_key_is_never_the_hosts(api):
    await api("host-key", "POST", "/v1/sessions", {"id": "u", "context": {"orders": ["A1"]}})
    call = {"tool": "get_order", "arguments": {"id": "A1"}}
    assert (await api("agent-key", "POST", "/v1/call", call, {"Reach-Session": "u"}))[0] == 403
    assert (await api("host-key", "POST", "/v1/call", call, {"Reach-Session": "u"}))[0] == 200


async def test_a_context_update_reaches_tokens_already_issued(api):
    token = (await api("host-key", "POST", "/v1/sessions", {"id": "u"}))[1]["token"]
    await api("host-key", "PATCH", "/v1/sessions/u", {"context": {"orders": ["A1"]}})
    assert (await api(token, "POST", "/v1/call", {"tool": "get_order", "arguments": {"id": "A1"}}))[0] == 200


async def test_only_a_host_or_an_approver_decides_and_only_a_host_sets_context(api):
    token = (await api("host-key", "POST", "/v1/sessions", {"id": "u"}))[1]["token"]
    status, held = await api(token, "POST", "/v1/call", {"tool": "delete_order", "arguments": {"id": "A1"}})
    id = held["approval"]["id"]
    assert (status, (await api(token, "GET", f"/v1/tasks/{id}"))[1]["status"]) == (202, "needs_approval")
    for key in (token, "agent-key", "auditor-key"):
        assert (await api(key, "POST", f"/v1/approvals/{id}", {"approve": True}))[0] == 403
        assert (await api(key, "POST", "/v1/sessions", {"id": "u", "context": {}}))[0] == 403
    assert (await api("agent-key", "GET", f"/v1/tasks/{id}"))[0] == 404
    assert [each["id"] for each in (await api("host-key", "GET", "/v1/approvals"))[1]["approvals"]] == [id]
    assert (await api("host-key", "POST", f"/v1/approvals/{id}", {"approve": True}))[1]["data"] == "gone"
    assert (await api(token, "GET", f"/v1/tasks/{id}"))[1]["data"] == "gone"


async def test_tools_are_listed_in_pages_and_only_as_granted(api):
    _, first = await api("agent-key", "GET", "/v1/tools?limit=1")
    _, second = await api("agent-key", "GET", f"/v1/tools?limit=1&cursor={first['next']}")
    assert ([page["tools"][0]["name"] for page in (first, second)], second["next"]) == (
        ["delete_order", "get_order"],
        None,
    )
    assert (await api("agent-key", "GET", "/v1/tools/get_order"))[1]["input"] == ORDER
    assert (await api("agent-key", "GET", "/v1/tools/hidden"))[0] == 404


async def test_the_audit_is_for_auditors_and_has_the_requests_that_were_turned_away(api):
    assert (await api("wrong", "POST", "/v1/call", {"tool": "get_order"}))[0] == 401
    assert (await api("agent-key", "POST", "/v1/call", {"tool": "get_order", "argumnets": {}}))[0] == 422
    assert (await api("agent-key", "GET", "/v1/admin/audit"))[0] == 403
    records = (await api("auditor-key", "GET", "/v1/admin/audit"))[1]["records"]
    assert [(each["agent"], each["code"]) for each in records] == [
        ("support", "invalid_params"),
        ("(unauthenticated)", "unauthenticated"),
    ]


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"{", 422),
        (b"[]", 422),
        (b'{"tool": "\xff"}', 422),
        (b'{"tool":"x","arguments":' + b"[" * 100_000, 413),
        (b" " * 5_000_000, 413),
    ],
    ids=["cut off", "list", "not UTF-8", "deep", "large"],
)
async def test_a_bad_body_gets_an_outcome(api, body, status):
    answer = await api("agent-key", "POST", "/v1/call", data=io.BytesIO(body))
    assert (answer[0], answer[1]["status"]) == (status, "error")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "rebound.example"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
    ],
)
async def test_a_foreign_host_or_origin_is_refused(api, headers, status):
    assert (await api("agent-key", "GET", "/v1/tools", headers=headers))[0] == status


async def test_a_page_of_a_listed_origin_may_call_and_read_the_answer(start):
    reach, page = await start(operator_key="k", server={"origins": ["https://app.example"]}), "https://app.example"
    async with serving(reach) as url, aiohttp.ClientSession(url, headers={"Origin": page}) as client:
        asked = await client.options("/v1/tools", headers={"Access-Control-Request-Method": "GET"})
        answer = await client.get("/v1/tools", headers={"Authorization": "Bearer k"})
        other = await client.get("/v1/tools", headers={"Authorization": "Bearer k", "Origin": "https://other.example"})
        allowed = [(each.status, each.headers.get("Access-Control-Allow-Origin")) for each in (asked, answer, other)]
    assert allowed == [(200, page), (200, page), (403, None)]


async def test_a_write_whose_client_left_is_finished_and_handed_over(start):
    reach, probe = await start(operator_key="k"), Probe().blocked()
    await reach.register(probe.named("save"))
    async with serving(reach) as url, aiohttp.ClientSession(url, headers={"Authorization": "Bearer k"}) as client:
        first = asyncio.ensure_future(client.post("/v1/call", json={"tool": "save"}))
        await probe.entered.wait()
        first.cancel()
        await until(lambda: reach.engine.store.database.read("SELECT 1 FROM journal WHERE owed = 1"))
        probe.release.set()
        assert (await (await client.post("/v1/call", json={"tool": "save"})).json())["data"] == {"run": 1}


async def test_without_its_store_the_server_does_not_say_that_a_held_call_never_ran(api):
    _, held = await api("agent-key", "POST", "/v1/call", {"tool": "delete_order", "arguments": {"id": "A1"}})
    await api("host-key", "POST", f"/v1/approvals/{held['approval']['id']}", {"approve": True})
    with patch.object(ApprovalTable, "get", side_effect=StoreError("down")):
        status, outcome = await api("agent-key", "GET", f"/v1/tasks/{held['approval']['id']}")
    assert (status, outcome["error"]["executed"]) == (503, "unknown")
