"""The examples of the HTTP, OpenAPI and credentials pages."""

import hmac
import json

import pytest

from agentreach import Reach
from tests.support.docs import examples


@pytest.fixture
def example(server, tmp_path, monkeypatch):
    for name in ("SHOP", "BILLING", "AUTH"):
        monkeypatch.setenv(name, server.url)
    for name in ("SHOP_TOKEN", "BILLING_KEY", "SIGNING_KEY", "CLIENT_SECRET"):
        monkeypatch.setenv(name, f"{name}-8f3a")

    async def call(page, heading, tool, arguments, context=None):
        (tmp_path / "reach.yaml").write_text(examples(page, "yaml", heading)[0])
        async with Reach.from_file(tmp_path / "reach.yaml", store="memory", routing={"model": "none"}) as reach:
            return await (await reach.session(context=context)).call(tool, arguments)

    return call


async def test_http(example, server):
    assert (await example("docs/adapters/http.md", None, "query_order", {"order_id": "A1", "lines": True})).ok
    assert server.last.target == "/orders/A1?lines=true"


async def test_templates(example, server):
    await example("docs/adapters/http.md", "Templates", "add_note", {"order_id": "A1", "text": "Hi", "pinned": True})
    assert server.last.target == "/orders/A1/notes?notify=false"
    assert server.last.json == {"note": {"text": "Hi", "pinned": True}, "origin": "agent"}


async def test_services(example, server):
    server.answer = lambda _: {"code": 0, "data": {"units": 3}}
    assert (await example("docs/adapters/http.md", "Services and envelopes", "stock", {"sku": "cup"})).data == {
        "units": 3
    }


async def test_oauth2(example, server):
    server.answer = lambda _: {"access_token": "token-8f3a"}
    await example("docs/credentials.md", None, "list_orders", {})
    assert server.last.headers["authorization"] == "Bearer token-8f3a"


async def test_your_own_function(example, server, tmp_path):
    (tmp_path / "sign.py").write_text(examples("docs/credentials.md", "python")[0])
    await example("docs/credentials.md", "Your own function", "renew_loans", {}, {"user_token": "ada-8f3a"})
    signature = hmac.new(b"SIGNING_KEY-8f3a", f"POST {server.url}/renewals\n{{}}".encode(), "sha256").hexdigest()
    assert [server.last.headers[name] for name in ("x-signature", "authorization")] == [signature, "Bearer ada-8f3a"]


@pytest.mark.parametrize(("heading", "header"), [(None, "authorization"), ("Security", "x-key")])
async def test_openapi(example, server, tmp_path, heading, header):
    operation = {"operationId": "getInvoice", "tags": ["invoices"], "security": [{"ApiKey": []}]}
    schemes = {"securitySchemes": {"ApiKey": {"type": "apiKey", "in": "header", "name": "X-Key"}}}
    description = {"openapi": "3.1.0", "paths": {"/invoices/{id}": {"get": operation}}, "components": schemes}
    (tmp_path / "billing.yaml").write_text(json.dumps(description))
    await example("docs/adapters/openapi.md", heading, "billing_getInvoice", {"id": "7"})
    assert server.last.target == "/invoices/7"
    assert server.last.headers[header].endswith("BILLING_KEY-8f3a")
