import aiohttp
import pytest

from tests.support.serving import serving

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
