import asyncio
from contextlib import AsyncExitStack
from types import SimpleNamespace

import aiohttp
import jwt
import pytest
from aiohttp import web
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from agentreach import ConfigError, Reach
from tests.support.recorder import recording
from tests.support.serving import serving, upstream

KEYS = {
    "first": ("RS256", rsa.generate_private_key(65537, 2048)),
    "second": ("ES256", ec.generate_private_key(ec.SECP256R1())),
}
ORDER = {"type": "object", "properties": {"id": {"type": "string"}}}
GRANTS = [{"tools": ["get_order"], "where": {"id": {"context": "orders"}}}, {"tools": ["delete_order"]}]


@pytest.fixture
def tenant_claim():
    return None


@pytest.fixture
def scope():
    return "tools"


@pytest.fixture
async def site(start, clock, tenant_claim, scope):
    """Reach, served, and the identity provider that it trusts."""
    site = SimpleNamespace(published=["first"], fetches=0, down=False)

    async def provider(request):
        if request.path == "/.well-known/oauth-authorization-server":
            return web.json_response({"issuer": issuer, "jwks_uri": f"{issuer}/keys"})
        if request.path != "/keys":
            return web.Response(status=404)
        site.fetches += 1
        keys = [
            jwt.get_algorithm_by_name(KEYS[id][0]).to_jwk(KEYS[id][1].public_key(), as_dict=True) | {"kid": id}
            for id in site.published
        ]
        return web.Response(status=503) if site.down else web.json_response({"keys": keys})

    def token(key="first", kid=None, signing=None, **claims):
        usual = {"iss": issuer, "aud": "reach", "sub": "ann", "exp": clock.now() + 300, "scope": "a tools"}
        claims = {name: value for name, value in (usual | {"shop": {"orders": ["A1"]}} | claims).items() if value}
        algorithm, secret = signing or KEYS[key]
        return jwt.encode(claims, secret, algorithm, {"kid": kid or key})

    async def send(bearer, path, body=None, headers=()):
        headers = {"Authorization": f"Bearer {bearer}", **dict(headers)}
        async with site.client.request("POST" if body else "GET", path, json=body, headers=headers) as response:
            return response.status, await response.json()

    async def status(bearer, id="A1"):
        return (await send(bearer, "/v1/call", {"tool": "get_order", "arguments": {"id": id}}))[0]

    async with AsyncExitStack() as stack:
        issuer = await stack.enter_async_context(upstream(provider))
        reach = await start(
            clock=clock,
            tools={name: {"input": ORDER, "mock": {"data": "done"}} for name in ("get_order", "delete_order")},
            agents={"support": {"key": "agent-key", "grants": GRANTS}, "idle": {}},
            jwt={
                "issuer": issuer,
                "audience": "reach",
                "scopes": [scope],
                "context": {"orders": "shop.orders"},
                "agent": "support",
                "agent_claim": "agent",
                "tenant_claim": tenant_claim,
                "roles": {"leads": ["approver"]},
            },
        )
        site.url = await stack.enter_async_context(serving(reach))
        site.client = await stack.enter_async_context(aiohttp.ClientSession(site.url))
        vars(site).update(issuer=issuer, token=token, send=send, status=status)
        yield site


async def test_claims_give_the_agent_and_its_context(site):
    assert await site.status(site.token()) == 200
    assert await site.status(site.token(), "B2") == 403
    assert await site.status(site.token(shop=None)) == 403
    assert await site.status(site.token(agent="idle")) == 404
    assert await site.status(site.token(agent=["idle", "support"])) == 403
    assert site.fetches == 1


async def test_keys_on_this_machine_are_not_fetched_through_the_environments_proxy(site, monkeypatch):
    async with recording() as proxy:
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", proxy.url)
        assert await site.status(site.token()) == 200
        assert (site.fetches, proxy.seen) == (1, [])


async def test_a_token_that_fails_any_check_is_refused(site, clock):
    wrong = {
        "issuer": site.token(iss=site.issuer[:-1]),
        "audience": site.token(aud="other"),
        "no audience": site.token(aud=None),
        "expired": site.token(exp=clock.now() - 60),
        "endless": site.token(exp=None),
        "wordy expiry": site.token(exp="soon"),
        "early": site.token(nbf=clock.now() + 60),
        "no subject": site.token(sub=None),
        "another client": site.token(aud=None, client_id="other"),
        "client for another audience": site.token(aud="other", client_id="reach"),
        "another key": site.token("second", kid="first"),
        "shared secret": site.token(signing=("HS256", "s" * 32)),
        "unsigned": site.token(signing=("none", None)),
        "garbled": "a.b.c",
    }
    assert {why: await site.status(token) for why, token in wrong.items()} == dict.fromkeys(wrong, 401)


async def test_a_token_with_no_audience_passes_by_its_client_id_as_cognitos_does(site):
    assert await site.status(site.token(aud=None, client_id="reach")) == 200


@pytest.mark.parametrize("scope", ["api://app/tools"])
async def test_a_scope_may_be_issued_without_its_prefix_as_entra_does(site):
    assert [await site.status(site.token(scope=None, scp=each)) for each in ("a tools", "a")] == [200, 403]


async def test_a_missing_scope_is_named_in_a_403(site):
    async with site.client.post(
        "/mcp", json={}, headers={"Authorization": f"Bearer {site.token(scope='a')}"}
    ) as answer:
        assert answer.status == 403
        assert answer.headers["WWW-Authenticate"].startswith('Bearer error="insufficient_scope", ')
        assert answer.headers["WWW-Authenticate"].endswith('scope="tools"')


async def test_an_accepted_token_still_expires(site, clock):
    token = site.token(exp=clock.now() + 1)
    assert await site.status(token) == 200
    clock.advance(32)
    assert await site.status(token) == 401


async def test_new_keys_are_fetched_at_a_bounded_rate_and_withdrawn_ones_end(site, clock):
    assert await asyncio.gather(*(site.status(site.token(kid=f"k{n}")) for n in range(10))) == [401] * 10
    site.published = ["first", "second"]
    assert (await site.status(site.token("second")), site.fetches) == (401, 1)
    clock.advance(31)
    assert (await site.status(site.token("second")), site.fetches) == (200, 2)
    site.published = ["second"]
    clock.advance(601)
    assert await site.status(site.token("first")) == 401


async def test_known_keys_outlast_an_outage_of_the_provider(site, clock):
    site.down = True
    assert await site.status(site.token()) == 503
    for site.down in (False, True):
        clock.advance(601)
        assert await site.status(site.token()) == 200
    assert site.fetches == 3


async def test_each_subject_is_its_own_session_and_only_an_operator_approves(site):
    ann, lead = site.token(), site.token(sub="lee", roles=["leads"])
    _, held = await site.send(ann, "/v1/call", {"tool": "delete_order"})
    id, approve = held["approval"]["id"], {"approve": True}
    assert (await site.send(site.token(sub="bob"), f"/v1/tasks/{id}"))[0] == 404
    for name in ("ann", "jwt→ann"):
        assert (await site.send("agent-key", f"/v1/tasks/{id}", headers={"Reach-Session": name}))[0] == 404
    escaped = {"Reach-Session": "UTF-8''jwt%E2%86%92ann"}
    assert (await site.send("agent-key", f"/v1/tasks/{id}", headers=escaped))[0] == 403
    assert (await site.send(ann, "/v1/sessions", {"context": {}}))[0] == 403
    for token in (ann, site.token(roles=["admin"]), site.token(roles=["leads"], agent="support")):
        assert (await site.send(token, f"/v1/approvals/{id}", approve))[0] == 403
    assert await site.status(lead) == 403
    assert (await site.send(lead, f"/v1/approvals/{id}", approve))[1]["data"] == "done"
    assert (await site.send(ann, f"/v1/tasks/{id}"))[1]["data"] == "done"


async def test_the_challenge_leads_an_mcp_client_to_the_issuer(site):
    address = f"{site.url}/.well-known/oauth-protected-resource/mcp"
    async with site.client.post("/mcp", json={}) as response:
        assert response.status == 401
        assert response.headers["WWW-Authenticate"] == f'Bearer resource_metadata="{address}", scope="tools"'
    async with site.client.get(address.removeprefix(site.url)) as response:
        metadata = await response.json()
    assert (metadata["resource"], metadata["authorization_servers"]) == (f"{site.url}/mcp", [site.issuer])


@pytest.mark.parametrize(
    ("settings", "told"),
    [
        ({"algorithms": ["HS256"]}, "RS256"),
        ({"jwks_url": "http://id.example/keys"}, "https"),
        ({"agent": None}, "whom a token stands for"),
    ],
)
def test_unsafe_settings_are_config_errors(settings, told):
    with pytest.raises(ConfigError, match=told):
        Reach(agents={"a": {}}, jwt={"issuer": "https://id.example", "audience": "r", "agent": "a"} | settings)


async def test_half_a_character_is_refused_only_in_a_claim_that_is_used(site):
    tokens = [site.token(sub="\ud800"), site.token(shop={"orders": ["A1", "\ud800"]}), site.token(name="\ud800")]
    assert [await site.status(token) for token in tokens] == [401, 401, 200]


@pytest.mark.parametrize("tenant_claim", ["org"])
async def test_a_token_names_its_user_and_tenant_and_confines_an_operator(site):
    for org in ("acme", 7):
        _, held = await site.send(site.token(org=org), "/v1/call", {"tool": "delete_order"})
        assert (held["approval"]["user"], held["approval"]["tenant"]) == ("ann", str(org))
    assert (await site.send(site.token(org="acme"), f"/v1/tasks/{held['approval']['id']}"))[0] == 404
    _, listed = await site.send(site.token(org="acme", roles=["leads"]), "/v1/approvals")
    assert [hold["tenant"] for hold in listed["approvals"]] == ["acme"]
    assert (await site.send(site.token(roles=["leads"]), "/v1/approvals"))[0] == 403
    assert await site.status(site.token(org=["acme", "globex"])) == 401
