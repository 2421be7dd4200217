from contextlib import AsyncExitStack
from types import SimpleNamespace

import aiohttp
import pytest

from tests.support.serving import serving

ORDER = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
CONFIG = {
    "operator_key": "admin-key",
    "operators": {role: {"key": f"{role}-key", "roles": [role]} for role in ("auditor", "approver", "metrics", "cfo")},
    "tools": {
        "get_order": {"description": "Status of one order", "effect": "read", "input": ORDER, "mock": {"data": "sent"}},
        "get_stock": {"description": "Units in the warehouse", "effect": "read", "mock": {"data": list(range(3000))}},
        "delete_order": {"input": {"type": "object", "additionalProperties": True}, "mock": {"data": "gone"}},
        "restock": {"effect": "write", "mock": {"error_rate": 1}},
        "book": {"effect": "write", "approver": "cfo", "confirm": False, "mock": {"error_rate": 1}},
    },
    "agents": {
        "support": {
            "key": "agent-key",
            "grants": [{"tools": ["get_order"], "where": {"id": {"context": "orders"}}}, {"tools": ["*"]}],
        }
    },
}


@pytest.fixture
async def serve(start):
    """`await serve(**sections)` gives a served Reach, its `url`, and `api(who, method, path, body)`."""
    async with AsyncExitStack() as stack:

        async def serve(**sections):
            reach = await start(**CONFIG | sections)
            url = await stack.enter_async_context(serving(reach))
            client = await stack.enter_async_context(aiohttp.ClientSession(url))

            async def api(who, method, path, body=None):
                """`who` is a key's holder, or the headers to send."""
                headers = {"Authorization": f"Bearer {who}-key"} if isinstance(who, str) else who
                async with client.request(method, path, json=body, headers=headers) as response:
                    return response.status, await response.json()

            return SimpleNamespace(reach=reach, url=url, api=api, client=client)

        yield serve
