import pytest

from agentreach.core.clock import HOUR
from tests.support.serving import until


async def log_in(server, key="admin-key", **headers):
    async with server.client.post("/login", json={"key": key}, headers=headers) as response:
        cookie = response.headers["Set-Cookie"]
        return {"Reach-Console": (await response.json())["token"], "Cookie": cookie.split(";")[0]}, cookie


async def status_of(server, headers, path="/v1/admin/me"):
    return (await server.api(headers, "GET", path))[0]


async def test_the_page_needs_no_login_and_may_load_nothing_from_elsewhere(serve):
    server = await serve()
    async with server.client.get("/") as response:
        assert (response.status, response.content_type) == (200, "text/html")
        policy, tag = response.headers["Content-Security-Policy"], response.headers["ETag"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    async with server.client.get("/", headers={"If-None-Match": tag}) as response:
        assert response.status == 304
    assert await status_of(server, {}, "/console/..%2Flogin.py") == 404


@pytest.mark.parametrize("key", ["", "wrong", "agent-key"])
async def test_only_an_operator_logs_in(serve, key):
    assert (await (await serve()).api({}, "POST", "/login", {"key": key}))[0] == 401


async def test_a_request_needs_both_the_cookie_and_the_header(serve):
    server = await serve()
    (login, cookie), (other, _) = await log_in(server), await log_in(server)
    assert {"HttpOnly", "SameSite=Strict"} <= set(cookie.split("; "))
    assert await status_of(server, login) == 200
    for half in login:
        assert await status_of(server, {half: login[half]}) == 401
        assert await status_of(server, other | {half: login[half]}) == 401
    assert await status_of(server, login | {"Origin": "https://elsewhere.example"}) == 403
    assert (await log_in(server, Origin=server.url.replace("http", "https")))[1].endswith("Secure")


async def test_a_login_works_on_another_replica_until_its_key_is_revoked(serve):
    first, second = await serve(), await serve()
    login, _ = await log_in(first, "auditor-key")
    assert await second.api(login, "GET", "/v1/admin/me") == (200, {"name": "auditor", "roles": ["auditor"]})
    assert await status_of(second, login, "/v1/admin/learned") == 403
    await first.reach.identity.revoke("operator", "auditor")
    assert await status_of(first, login) == 401

    async def ended():
        return await status_of(second, login) == 401

    await until(ended)


async def test_a_login_ends_at_logout_or_after_twelve_hours(serve, clock):
    server = await serve(clock=clock)
    (left, _), (stayed, _) = await log_in(server), await log_in(server)
    await server.api(left, "POST", "/logout")
    assert [await status_of(server, login) for login in (left, stayed)] == [401, 200]
    clock.advance(12 * HOUR)
    assert await status_of(server, stayed) == 401
