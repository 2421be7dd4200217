"""What an `http` tool sends."""

from decimal import Decimal

import pytest

from agentreach import ConfigError, Reach
from tests.support.recorder import recording


@pytest.mark.parametrize("method", ["GET", "DELETE"])
async def test_spare_arguments_go_to_the_query(http, server, method):
    call = await http("/x/{a}?v=1", method=method)
    await call(a=7, b=[True, "é&=#"], c={"city": "Oslo"}, d=None)
    assert server.last.target == "/x/7?v=1&b=true&b=%C3%A9%26%3D%23&c%5Bcity%5D=Oslo"
    assert (server.last.method, server.last.body) == (method, b"")


async def test_spare_arguments_of_a_post_are_its_json_body_with_every_digit(http, server):
    call = await http("/x/{a}", method="post")
    await call(a=9223372036854775783, b=Decimal("1234567890123456789.10"), c="温度", d=None)
    assert server.last.target == "/x/9223372036854775783"
    assert server.last.body.decode() == '{"b":1234567890123456789.10,"c":"温度","d":null}'


async def test_a_path_value_stays_one_segment(http, server):
    call = await http("/files/{a}/meta")
    await call(a="q3/a b?.txt")
    await call(a="%2e%2e")
    assert [seen.target for seen in server.seen] == ["/files/q3%2Fa%20b%3F.txt/meta", "/files/%252e%252e/meta"]
    for arguments in ({"a": ".."}, {"a": "."}, {"a": ""}, {}):
        error = (await call(**arguments)).error
        assert (error.code, error.executed) == ("invalid_params", "no")
    assert len(server.seen) == 2


async def test_templates_keep_types_and_leave_out_what_was_not_given(http, server):
    body = {"order": {"n": "{a}", "note": "for {b}", "gift": "{c}"}, "query": "{{id}} { id }"}
    call = await http(
        "/?q={b}&g={c}", method="PUT", body=body, query={"n": "{a}"}, headers={"X-B": "{b}", "X-C": "{c}"}
    )
    await call(a=2, b='A "B"', d=1)
    assert server.last.json == {"order": {"n": 2, "note": 'for A "B"'}, "query": "{id} { id }", "d": 1}
    assert server.last.target == "/?q=A%20%22B%22&n=2"
    assert (server.last.headers["x-b"], server.last.headers.get("x-c")) == ('A "B"', None)


@pytest.mark.parametrize("settings", [{"query": {"a": "mine"}}, {"method": "POST", "body": {"a": "mine"}}])
async def test_an_argument_cannot_replace_what_the_operator_fixed(http, server, settings):
    assert (await (await http(**settings))(a="theirs")).error.code == "invalid_params"
    assert not server.seen


async def test_a_value_cannot_add_a_header(http, server):
    outcome = await (await http(headers={"X-A": "{a}"}))(a="1\r\nX-Admin: yes")
    assert (outcome.error.code, server.seen) == ("invalid_params", [])


@pytest.mark.parametrize(
    ("kind", "template", "sent"),
    [
        ("application/xml", "<a>{a}</a>", "<a>&lt;&quot;&amp; +</a>"),
        ("application/json", '{"a": "{a}"}', '{"a": "<\\"& +"}'),
        ("application/x-www-form-urlencoded", "a={a}", "a=%3C%22%26+%2B"),
        ("application/x-www-form-urlencoded", None, "a=%3C%22%26+%2B"),
        ("text/plain", "say {a}", 'say <"& +'),
    ],
)
async def test_a_value_in_a_text_body_stays_a_value(http, server, kind, template, sent):
    await (await http(method="POST", body=template, headers={"Content-Type": kind}))(a='<"& +')
    assert (server.last.headers["content-type"], server.last.body.decode()) == (kind, sent)


async def test_a_multipart_body_carries_files(http, server):
    call = await http(method="POST", headers={"content-type": "multipart/form-data"})
    await call(a="温度", b={"filename": 'x"\r\n.png', "base64": "AP8="})
    assert server.last.parts == [("a", None, None, "温度".encode()), ("b", "x%22%0D%0A.png", "image/png", b"\0\xff")]


async def test_a_keyed_write_sends_one_key_on_every_attempt(http, server):
    server.reply(status=503)
    tool = {"idempotency": "key", "idempotency_key": {"header": "X-Once"}, "retry": {"times": 1, "backoff": 0.001}}
    await (await http(method="POST", tool=tool))()
    first, second = (seen.headers["x-once"] for seen in server.seen)
    assert first == second


async def test_no_cookie_carries_over(http, server):
    server.reply(Set_Cookie="user=ada")
    call = await http()
    await call()
    await call(a=1)
    assert "cookie" not in server.last.headers


async def test_loopback_is_not_sent_through_the_environments_proxy(http, server, monkeypatch):
    async with recording() as proxy:
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", proxy.url)
        assert (await (await http())()).ok
        assert (len(server.seen), proxy.seen) == (1, [])


async def test_a_service_supplies_what_its_tools_leave_out(http, server):
    server.answer = lambda _: {"code": 0, "data": 5}
    service = {"base_url": f"{server.url}/v1/", "credential": "c", "headers": {"X-A": "1", "X-B": "1"}, "envelope": {}}
    sections = {"services": {"shop": service}, "credentials": {"c": {"bearer": "out-1"}}}
    call = await http(url="/orders", service="shop", headers={"x-b": "2"}, sections=sections)
    assert ((await call()).data, server.last.target) == (5, "/v1/orders")
    assert [server.last.headers[name] for name in ("x-a", "x-b", "authorization")] == ["1", "2", "Bearer out-1"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"url": "http://{host}/x"}, "cannot be part of the host"),
        ({"url": "http://shop.test{host}"}, "cannot be part of the host"),
        ({"url": "http:/{host}/x"}, "cannot be part of the host"),
        ({"url": "shop.test/x"}, "starts with http://"),
        ({"url": "/x"}, "needs a `base_url`"),
        ({"url": "http://shop.test/{hots}"}, "Did you mean 'host'"),
        ({"url": "/x", "service": "shp"}, "Did you mean 'shop'"),
        ({"url": "http://shop.test", "headers": {"X A": "1"}}, "not a header name"),
    ],
)
def test_a_tool_that_cannot_work_is_a_config_error(settings, cause):
    with pytest.raises(ConfigError, match=cause):
        Reach(services={"shop": {}}, tools={"it": {"input": {"properties": {"host": {}}}, "http": settings}})


async def test_text_that_is_not_unicode_is_refused_before_sending(http, server):
    error = (await (await http("/{a}", method="POST"))(a="\ud800")).error
    assert (error.code, error.executed, server.seen) == ("invalid_params", "no", [])


async def test_an_integer_written_with_a_fraction_is_sent_without_it(http, server):
    await (await http("/{a}", method="POST", query={"n": "{b}"}))(a=7.0, b=1e3, c=[2.0, 2.5])
    assert (server.last.target, server.last.body) == ("/7?n=1000", b'{"c":[2,2.5]}')
