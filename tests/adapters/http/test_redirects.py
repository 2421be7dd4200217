import socket
from contextlib import nullcontext
from itertools import pairwise
from types import SimpleNamespace

import pytest
from aiohttp import web

from agentreach.adapters.http.redirects import RedirectGuard, redirected
from agentreach.adapters.transport.request import Request
from agentreach.core.errors import Declined
from agentreach.core.secrets import Secrets

KEYS = {
    "bearer": "bearer-8f3a",
    "header": {"name": "X-Key", "value": "header-8f3a"},
    "query": {"name": "k", "value": "query-8f3a"},
}
SIGNED_IN = {"credential": "c", "sections": {"credentials": {"c": KEYS}}}


def moved(to, status=302):
    """Sends /old on with its query, as web servers do."""

    def answer(request):
        location = {"Location": f"{to}?{request.query_string}"}
        return web.Response(status=status, headers=location) if request.path == "/old" else "arrived"

    return answer


async def test_another_origin_sees_no_key(http, server, other):
    server.answer = moved(f"{other.url}/new")
    assert (await (await http("/old", headers={"X-Tenant": "tenant-8f3a"}, **SIGNED_IN))(a=1)).ok
    assert other.last.target == "/new?a=1"
    assert "8f3a" not in str(other.last)


async def test_the_same_origin_keeps_the_credential(http, server):
    server.answer = moved("/new")
    assert (await (await http("/old", **SIGNED_IN))()).data == "arrived"
    assert (server.last.target, server.last.headers["x-key"]) == ("/new?k=query-8f3a", "header-8f3a")


async def test_another_origin_cannot_steer_the_credential_to_a_path_of_its_choice(http, server, other):
    server.answer, other.answer = moved(f"{other.url}/old"), moved(f"{server.url}/admin")
    await (await http("/old", **SIGNED_IN))()
    assert server.last.target == "/admin"
    assert "8f3a" not in str(server.last)


@pytest.mark.parametrize(("status", "executed"), [(301, "unknown"), (302, "unknown"), (303, "yes"), (307, "no")])
async def test_a_write_is_not_sent_again(http, server, status, executed):
    server.answer = moved("/new", status)
    outcome = await (await http("/old", method="POST"))(a=1)
    assert (outcome.executed, len(server.seen)) == (executed, 1)
    assert "/new" in outcome.text


async def test_a_reads_body_follows_within_its_origin_only(http, server, other):
    call = await http("/old", method="POST", tool={"effect": "read"})
    server.answer = moved("/new", 307)
    assert ((await call(a=1)).data, server.last.json) == ("arrived", {"a": 1})
    server.answer = moved(other.url, 307)
    assert "not followed" in (await call(a=1)).error.message
    assert not other.seen


@pytest.mark.parametrize(("to", "cause"), [("/old", "more than 10 times"), ("mailto:a@shop.test", "not an HTTP URL")])
async def test_a_redirect_that_leads_nowhere_is_an_error(http, server, to, cause):
    server.answer = moved(to)
    assert cause in (await (await http("/old"))()).error.message


@pytest.mark.parametrize(
    ("hosts", "refusal"),
    [
        ("11.0.0.1 localhost", "this machine"),
        ("11.0.0.1 0x7f.1", "this machine"),
        ("10.0.0.1 [fe80::1]", "this machine"),
        ("11.0.0.1 10.0.0.1", "private network"),
        ("11.0.0.1 [::ffff:192.168.0.1]", "private network"),
        ("11.0.0.1 [fd00::1]", "private network"),
        ("10.0.0.1 11.0.0.1 10.0.0.2", "private network"),
        ("10.0.0.1 192.168.0.1 11.0.0.1", None),
        ("localhost 10.0.0.1", None),
        ("11.0.0.1 11.0.0.2", None),
    ],
)
async def test_redirects_lead_inwards_only_from_within(hosts, refusal):
    """Only the decision is made here; nothing is sent."""
    urls = [f"https://{host}" for host in hosts.split()]
    trail = RedirectGuard(urls[0])
    *earlier, last = pairwise(urls)
    for hop in earlier:
        await trail.pin_for(*hop)
    with pytest.raises(Declined, match=refusal) if refusal else nullcontext():
        assert await trail.pin_for(*last) is None


@pytest.mark.parametrize(("to", "cause"), [("http://shop.test", "leaves HTTPS"), ("", "no address")])
def test_a_redirect_off_https_or_to_nothing_is_refused(to, cause):
    """Only the decision is made here; nothing is sent."""
    reply = SimpleNamespace(status=302, header=lambda _: to)
    with pytest.raises(Declined, match=cause):
        redirected(Request("GET", "https://shop.test"), reply, Secrets())


@pytest.fixture
def inner(other, monkeypatch):
    """The URL of `other`, by a name that only this process can resolve."""
    resolve = socket.getaddrinfo
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda host, *rest: resolve("127.0.0.1" if host == "inner.test" else host, *rest)
    )
    monkeypatch.setenv("no_proxy", "inner.test")
    monkeypatch.setenv("NO_PROXY", "inner.test")
    return other.url.replace("127.0.0.1", "inner.test")


async def test_an_outside_host_cannot_redirect_to_a_name_of_this_machine(http, server, other, inner, monkeypatch):
    # As the proxy, `server` answers for the outside host.
    monkeypatch.setenv("http_proxy", server.url)
    monkeypatch.setenv("HTTP_PROXY", server.url)
    server.answer = moved(inner)
    assert "private" in (await (await http(url="http://shop.test/old"))()).error.message
    assert not other.seen


async def test_a_redirect_goes_to_the_address_that_was_checked(http, server, other, inner):
    server.answer = moved(inner)
    assert (await (await http("/old"))()).ok
    assert other.last.headers["host"].startswith("inner.test")
