"""What an `http` tool makes of an answer."""

import asyncio
import gzip
from decimal import Decimal

import pytest
from aiohttp import web

from agentreach.core import limits
from tests.support.serving import until

SSE = "text/event-stream"


@pytest.mark.parametrize(
    ("body", "kind", "data"),
    [
        (b"", "application/json", {"status": 200}),
        (
            b"[9223372036854775783, 0.1234567890123456789]",
            "application/json",
            [2**63 - 25, Decimal("0.1234567890123456789")],
        ),
        (b'\xef\xbb\xbf{"a": 1}', "application/vnd.shop+json", {"a": 1}),
        ('{"a": "温度喆"}'.encode("gbk"), "application/json; charset=GB2312", {"a": "温度喆"}),
        ("café".encode("latin-1"), 'text/plain; charset="ISO-8859-1"', "café"),
        ("温度".encode("utf-16"), "text/csv; charset=utf-16", "温度"),
        (
            b"<?xml version='1.0' encoding='latin-1'?><a>\xe9</a>",
            "text/xml",
            "<?xml version='1.0' encoding='latin-1'?><a>é</a>",
        ),
        ("a\tb".encode("utf-16"), "text/csv", "a\tb"),
        ('{"a": 1}'.encode("utf-16"), "application/json", {"a": 1}),
        ("<a>温度</a>".encode("utf-16"), "application/xml", "<a>温度</a>"),
        (b'<?xml encoding="utf-16"?><a/>', "text/xml", '<?xml encoding="utf-16"?><a/>'),
        ("<p><meta charset=GBK>温度".encode("gbk"), "text/html", "<p><meta charset=GBK>温度"),
        ("<meta charset=GBK>温度".encode(), "text/plain", "<meta charset=GBK>温度"),
        (b"\0\xff", "application/pdf", {"media_type": "application/pdf", "bytes": 2, "base64": "AP8="}),
    ],
)
async def test_every_ordinary_answer_becomes_data(http, server, body, kind, data):
    server.reply(body, kind)
    outcome = await (await http())()
    assert (outcome.status, outcome.data, outcome.warnings) == ("ok", data, [])


@pytest.mark.parametrize(
    ("body", "kind", "data"),
    [
        (b'{"a": ', "application/json", '{"a": '),
        (b"caf\xe9", "text/plain", "caf\ufffd"),
        (b"a", f"{SSE}; charset=nope", {"media_type": SSE, "bytes": 1, "base64": "YQ=="}),
        ("1\n2\n".encode("utf-16"), "application/x-ndjson; charset=utf-16", "1\n2\n"),
    ],
)
async def test_an_answer_that_is_not_what_it_claims_is_delivered_with_a_warning(http, server, body, kind, data):
    server.reply(body, kind)
    outcome = await (await http())()
    assert (outcome.data, len(outcome.warnings)) == (data, 1)


async def test_a_head_gives_its_headers_but_none_that_signs_in(http, server):
    server.reply(b"12345", "text/csv", ETag='"7"', Set_Cookie="id=1", X_Auth_Token="t", X_Owner="é")
    data = (await (await http(method="HEAD"))()).data
    assert data["status"] == 200
    assert data["headers"].items() >= {"etag": '"7"', "content-length": "5"}.items()
    assert not data["headers"].keys() & {"set-cookie", "x-auth-token"}


@pytest.mark.parametrize(
    ("status", "headers", "told"),
    [
        (200, [("Link", '</a?page=1>; rel="prev", </a?n=1,2&page=3>; rel="next"')], ["/a?n=1,2&page=3"]),
        (200, [("Link", "</a>; rel=first"), ("Link", '</b>; rel="last next"')], ["/b"]),
        (200, [("Link", '</next>; rel="prev"; title="next", </b>; rel=next-archive')], []),
        (201, [("Location", "/orders/4")], ["/orders/4"]),
        (201, [("Location", "/orders/41")], []),
    ],
)
async def test_a_next_page_or_a_new_address_that_only_a_header_names_is_told(http, server, status, headers, told):
    server.answer = lambda _: web.json_response({"id": 41}, status=status, headers=headers)
    outcome = await (await http())()
    assert (outcome.data, [warning.split()[-1].removeprefix(server.url) for warning in outcome.warnings]) == (
        {"id": 41},
        told,
    )


async def test_an_image_is_a_media_block_and_not_text(http, server):
    server.reply(b"\x89PNG", "image/png")
    outcome = await (await http())()
    assert outcome.media == [{"type": "image", "data": "iVBORw==", "mimeType": "image/png"}]
    assert "iVBORw" not in outcome.text


async def test_an_envelope_names_its_fields_by_any_path(http, server):
    call = await http(envelope={"code": '$["x.status"]', "ok": [0], "data": "pages[0].rows[*].id"})
    server.reply(b'{"x.status": 0, "pages": [{"rows": [{"id": 1}, {"id": 2}]}]}', "application/json")
    assert (await call()).data == [1, 2]


async def test_an_envelope_is_unwrapped_and_its_error_code_is_an_error(http, server):
    call = await http(envelope={"code": "meta.status", "ok": [0, 200], "data": "result", "message": "msg"})
    server.reply(b'{"meta": {"status": "200"}, "result": [1]}', "text/html")
    assert (await call()).data == [1]
    for status in (4004, False):
        server.answer = lambda _, status=status: {"meta": {"status": status}, "msg": "没有订单"}
        error = (await call()).error
        assert error.code == "upstream_error"
        assert f"{str(status).lower()}: 没有订单" in error.message
    server.answer = lambda _: {"other": 1}
    outcome = await call()
    assert (outcome.data, len(outcome.warnings)) == ({"other": 1}, 1)


@pytest.mark.parametrize(
    ("status", "code", "executed"),
    [(404, "upstream_error", "no"), (429, "upstream_error", "no"), (500, "outcome_unknown", "unknown")],
)
async def test_a_status_says_whether_a_write_may_have_run(http, server, status, code, executed):
    server.reply(b"<html><style>p {}</style><p>No such order</p></html>", "text/html", status)
    error = (await (await http(method="POST"))()).error
    assert (error.code, error.executed) == (code, executed)
    assert f"HTTP {status}: No such order" in error.message


async def test_retry_after_is_passed_on_as_seconds_or_a_date(http, server):
    call = await http()
    for given, wait in (("90", 90), ("Wed, 21 Oct 2015 07:28:00 GMT", 0), ("soon", None)):
        server.reply(status=429, Retry_After=given)
        assert (await call(a=given)).error.retry_after == wait


async def test_a_write_dropped_on_a_reused_connection_is_sent_once_and_in_doubt(http, server):
    call = await http(method="POST", tool={"retry": 3})
    assert (await call(a=1)).ok
    server.answer = lambda request: request.transport.close()
    assert (await call(a=2)).error.code == "outcome_unknown"
    assert len(server.seen) == 2


async def test_a_connection_that_timed_out_is_not_left_open(http, server):
    requests, finish = [], asyncio.Event()
    server.answer = lambda request: requests.append(request) or finish.wait()
    assert (await (await http(tool={"timeout": 1}))()).error.code == "timeout"
    await until(lambda: requests[0].transport is None)
    finish.set()


@pytest.mark.parametrize("kind", ["text/plain", SSE])
async def test_the_result_limit_counts_decompressed_bytes(http, server, monkeypatch, kind):
    monkeypatch.setattr(limits, "RESULT_BYTES", 100_000)
    server.reply(gzip.compress(b" " * 1_000_000), kind, Content_Encoding="gzip")
    assert (await (await http())()).error.code == "too_large"


def streamed(kind, chunks, then=None):
    async def answer(request):
        response = web.StreamResponse(headers={"Content-Type": kind})
        await response.prepare(request)
        for chunk in chunks:
            await response.write(chunk)
            await asyncio.sleep(0.001)
        if then:
            await then.wait()
        return response

    return answer


@pytest.mark.parametrize(
    ("kind", "text", "frames", "warnings"),
    [
        (
            SSE,
            ': ping\r\n\r\ndata: {"t":\r\ndata: "温"}\r\n\r\nevent: end\rid: 7\rdata:[DONE]\r\r',
            [{"t": "温"}, {"event": "end", "id": "7", "data": "[DONE]"}],
            0,
        ),
        (SSE, "data: 1\n\ndata: 2", [1], 1),
        ("application/x-ndjson", '{"t":"温\u2028"}\n\n[2]', [{"t": "温\u2028"}, [2]], 0),
    ],
)
async def test_frames_are_whole_however_the_bytes_are_split(http, server, kind, text, frames, warnings):
    server.answer = streamed(kind, [bytes([byte]) for byte in text.encode()])
    outcome = await (await http())()
    assert (outcome.data, len(outcome.warnings)) == (frames, warnings)


async def test_frames_are_read_as_they_come_and_an_endless_stream_stops_at_its_limit(http, server):
    server.answer = streamed(SSE, [b"data: 1\n\n", b"data: 2\n\n"], then=asyncio.Event())
    outcome = await (await http(stream={"frames": 2}))()
    assert outcome.data == [1, 2]
    assert "`stream` limit" in outcome.warnings[0]


async def test_a_part_of_the_content_is_not_passed_off_as_all_of_it(http, server):
    server.reply(b"hello", "text/plain", 206, content_range="bytes 0-4/100")
    assert "bytes 0-4/100" in (await (await http())()).text


async def test_bytes_that_a_frame_loses_are_reported(http, server):
    server.reply(b"data: caf\xe9\n\n", SSE)
    outcome = await (await http())()
    assert outcome.data == ["caf\ufffd"]
    assert "not valid in its charset" in outcome.text


async def test_a_frame_that_is_too_deep_is_refused_before_it_is_reported(http, server):
    server.reply(b"[" * 900 + b"]" * 900, "application/x-ndjson")
    session, reported = await (await http()).reach.session(), []
    outcome = await session.call("it", on_progress=reported.append)
    assert (outcome.error.code, reported) == ("too_large", [])
