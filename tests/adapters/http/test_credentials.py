import asyncio
import base64
import ssl

import aiohttp
import pytest
import trustme
from aiohttp import web

from agentreach import ConfigError, Reach
from tests.support.serving import listener, serving, until


@pytest.fixture
def signed_in(http):
    def signed_in(credential, *, sections=(), **settings):
        return http(credential="c", sections={"credentials": {"c": credential}, **dict(sections)}, **settings)

    return signed_in


@pytest.fixture
def oauth2(other):
    other.answer = lambda _: {"access_token": f"token-{len(other.seen)}-8f3a", "expires_in": 3600}
    return {"token_url": f"{other.url}/token", "client_id": "shop", "client_secret": "secret 8f3a", "scope": ["a", "b"]}


@pytest.mark.parametrize(
    ("credential", "sent"),
    [
        ({"bearer": "key-8f3a\n"}, "'authorization': 'Bearer key-8f3a'"),
        ({"header": {"name": "X-Key", "value": "Token key-8f3a"}}, "'x-key': 'Token key-8f3a'"),
        ({"query": {"name": "a", "value": "key+8f3a"}}, "target='/?a=key%2B8f3a'"),
        ({"basic": {"username": "ada", "password": "key-8f3a"}}, "'authorization': 'Basic YWRhOmtleS04ZjNh'"),
        ({"python": lambda request, context: {"X-Token": "key-8f3a"}}, "'x-token': 'key-8f3a'"),
    ],
)
@pytest.mark.parametrize("backing", ["sqlite"])
async def test_a_credential_is_sent_and_its_echo_is_hidden(signed_in, server, credential, sent, caplog, tmp_path):
    call = await signed_in(credential)
    for status in (200, 500):
        server.answer = lambda _, status=status: web.Response(text=str(server.last), status=status)
        outcome = await call(a="forged")
        assert sent in str(server.last)
        assert "[redacted]" in outcome.text
    await call.reach.close()
    stored = b"".join(file.read_bytes() for file in (tmp_path / "store").iterdir() if file.is_file()).decode("latin-1")
    assert "[redacted]" in stored
    for secret in ("key-8f3a", "key%2B8f3a", "YWRhOmtleS04ZjNh"):
        assert secret not in f"{outcome}{caplog.text}{stored}"


async def test_a_secret_at_the_end_of_a_long_error_is_not_left_in_half(signed_in, server):
    server.reply(b"x" * 1990 + b" key-8f3a-0123456789 and more", "text/plain", 400)
    assert "key-8f3a" not in (await (await signed_in({"bearer": "key-8f3a-0123456789"}))()).error.message


async def test_the_callers_own_key_never_goes_upstream(signed_in, server):
    agents = {"support": {"key": "in-1", "grants": [{"tools": ["it"]}]}}
    call = await signed_in({"bearer": "out-1"}, sections={"agents": agents})
    async with serving(call.reach) as url, aiohttp.ClientSession(headers={"Authorization": "Bearer in-1"}) as client:
        await client.post(f"{url}/v1/call", json={"tool": "it"})
    assert server.last.headers["authorization"] == "Bearer out-1"
    assert "in-1" not in str(server.last)


async def test_calls_share_one_token_until_it_is_about_to_expire(signed_in, server, other, oauth2, clock):
    call = await signed_in({"oauth2": oauth2}, sections={"clock": clock})
    server.answer = lambda request: request.headers["Authorization"]
    outcomes = await asyncio.gather(*(call(a=n) for n in range(10)))
    assert {outcome.data for outcome in outcomes} == {"Bearer [redacted]"}
    assert [seen.body for seen in other.seen] == [b"grant_type=client_credentials&scope=a+b"]
    assert base64.b64decode(other.last.headers["authorization"][6:]) == b"shop:secret+8f3a"
    clock.advance(3590)
    await call()
    assert server.last.headers["authorization"] == "Bearer token-2-8f3a"


async def test_a_revoked_token_is_replaced_once_for_all_calls(signed_in, server, other, oauth2):
    call = await signed_in({"oauth2": {**oauth2, "client_auth": "body"}}, method="POST")
    server.answer = lambda request: web.Response(status=401 if "token-1" in request.headers["Authorization"] else 200)
    assert all(outcome.ok for outcome in await asyncio.gather(*(call(a=n) for n in range(10))))
    assert len(other.seen) == 2
    assert b"client_id=shop&client_secret=secret+8f3a" in other.last.body
    server.reply(status=401)
    assert "HTTP 401" in (await call()).error.message
    assert len(other.seen) == 3


@pytest.mark.parametrize(("status", "code"), [(500, "tool_offline"), (400, "upstream_error"), (200, "upstream_error")])
async def test_a_write_without_a_token_is_known_not_to_have_run(signed_in, server, other, oauth2, status, code):
    other.reply(b"{}", "application/json", status)
    error = (await (await signed_in({"oauth2": oauth2}, method="POST"))()).error
    assert (error.code, error.executed, server.seen) == (code, "no", [])


async def test_a_timeout_while_waiting_for_a_token_leaves_no_doubt(signed_in, other, oauth2, clock):
    other.answer = lambda _: asyncio.Event().wait()
    call = await signed_in({"oauth2": oauth2}, method="POST", sections={"clock": clock})
    waiting = asyncio.ensure_future(call())
    await until(lambda: other.seen)
    clock.advance(16)
    assert ((await waiting).error.code, (await waiting).executed) == ("timeout", "no")


async def test_a_function_sees_each_attempts_final_request_and_the_context(signed_in, server):
    async def sign(request, context):
        seen = [len(server.seen), context["user"], request.url, request.headers["idempotency-key"], request.body]
        request.headers["X-Seen"] = str(seen)

    server.reply(status=503)
    tool = {"idempotency": "key", "retry": {"times": 1, "backoff": 0.001}}
    call = await signed_in({"python": sign}, method="POST", query={"n": 1}, tool=tool, context={"user": "ada"})
    await call(a=1)
    assert [seen.headers["x-seen"] for seen in server.seen] == [
        str([attempt, "ada", f"{server.url}/?n=1", server.last.headers["idempotency-key"], b'{"a":1}'])
        for attempt in (0, 1)
    ]


async def test_a_function_that_fails_or_changes_the_host_sends_nothing(signed_in, server, other):
    for sign, cause in (
        (lambda request, context: context["user"], "KeyError 'user'"),
        (lambda request, context: setattr(request, "url", other.url), "changed the request's host"),
    ):
        error = (await (await signed_in({"python": sign}, method="POST"))()).error
        assert (error.executed, server.seen, other.seen) == ("no", [], [])
        assert cause in error.message


async def test_mtls_presents_a_certificate_and_checks_the_servers(signed_in, http, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    client = authority.issue_cert("reach.test")
    files = {"cert": client.cert_chain_pems[0], "key": client.private_key_pem, "ca": authority.cert_pem}
    for name, pem in files.items():
        pem.write_to_path(tmp_path / name)

    async def whoami(request):
        return web.Response(text=request.transport.get_extra_info("peercert")["subjectAltName"][0][1])

    runner, sock = web.ServerRunner(web.Server(whoami)), listener()
    await runner.setup()
    await web.SockSite(runner, sock, ssl_context=context).start()
    url = f"https://127.0.0.1:{sock.getsockname()[1]}"
    try:
        call = await signed_in({"mtls": {name: tmp_path / name for name in files}}, url=url)
        assert (await call()).data == "reach.test"
        error = (await (await http(url=url, method="POST"))()).error
        assert (error.code, error.executed) == ("tool_offline", "no")
        assert "certificate" in error.message
    finally:
        await runner.cleanup()


def config(credential, name="shop", url="https://api.shop.test/x"):
    return {"credentials": {"shop": credential}, "tools": {"it": {"http": {"url": url, "credential": name}}}}


@pytest.mark.parametrize(
    ("sections", "cause"),
    [
        (config({"bearer": "x"}, name="shpo"), "Did you mean 'shop'"),
        (config({}), "give one of bearer"),
        (config({"bearer": ""}), "at least 1 character"),
        (config({"bearer": "a\nb"}), "line break"),
        (config({"bearer": "x", "basic": {"username": "y"}}), "share the Authorization header"),
        (config({"python": "sign"}), "as in sign.py:sign"),
        (config({"mtls": {"cert": "absent.pem"}}), "cannot read .*absent.pem"),
        (config({"mtls": {"cert": __file__}}), "needs PEM files"),
        (config({"bearer": "x", "hosts": ["api.shop.test:8443"]}), "goes only to"),
        (config({"bearer": "x", "hosts": ["*.shop.test"]}, url="https://api.shop.test@else.test"), "goes only to"),
    ],
)
def test_a_credential_that_cannot_work_is_a_config_error(sections, cause):
    with pytest.raises(ConfigError, match=cause):
        Reach(**sections)


@pytest.mark.parametrize("host", ["API.shop.test", "*.shop.test", "api.shop.test:443"])
async def test_hosts_takes_names_ports_and_globs(start, host):
    assert len(await (await start(**config({"bearer": "x", "hosts": [host]}))).tools()) == 1
