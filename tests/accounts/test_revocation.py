"""Removing an account also ends its tokens at the provider."""

import base64

import pytest
from aiohttp import web

from tests.support.records import records
from tests.support.serving import upstream


@pytest.fixture
async def revoking(provider, start):
    async def handler(request):
        if request.path.startswith("/.well-known"):
            endpoints = {"token_endpoint": f"{provider.url}/token", "revocation_endpoint": f"{url}/revoke"}
            return web.json_response({"issuer": url, **endpoints})
        assert request.headers["Authorization"].endswith(base64.b64encode(b"reach:the-client-secret").decode())
        if provider.failure:
            return web.Response(status=provider.failure)
        form = await request.post()
        {"access_token": provider.access, "refresh_token": provider.refresh}[form["token_type_hint"]].pop(form["token"])
        return web.Response()

    async def revoking(key):
        settings = provider.settings()
        settings["credentials"]["tracker"]["user_oauth"][key] = url if key == "issuer" else f"{url}/revoke"
        reach = await start(**settings)
        ann = await reach.session(agent="bot", user="ann")
        await ann.connect("tracker", **provider.grant("ann"))
        return reach, ann

    async with upstream(handler) as url:
        yield revoking


@pytest.mark.parametrize("key", ["issuer", "revoke_url"])
@pytest.mark.parametrize("erased", [False, True])
async def test_the_tokens_of_a_removed_account_are_revoked(provider, revoking, key, erased):
    reach, ann = await revoking(key)
    await (reach.erase_user("ann") if erased else ann.disconnect("tracker"))
    assert "ann" not in [*provider.access.values(), *provider.refresh.values()]


async def test_a_provider_in_trouble_does_not_keep_an_account_connected(provider, revoking, caplog):
    reach, ann = await revoking("revoke_url")
    provider.failure = 503
    assert await ann.disconnect("tracker")
    assert await ann.connections() == []
    [change] = [each for each in await records(reach, status="change") if each["action"] == "account.disconnect"]
    assert change["detail"] == {"revoked": False}
    assert "HTTP 503" in caplog.text
