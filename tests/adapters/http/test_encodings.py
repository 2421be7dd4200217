"""Compressed answers, charset labels and repeated keys: an answer arrives whole, or the outcome says why not."""

import asyncio
import gzip
import random
import zlib

import pytest
from aiohttp import web

from agentreach.core import limits

NDJSON = "application/x-ndjson"


def raw_deflate(data):
    return zlib.compress(data, wbits=-zlib.MAX_WBITS)


def zstd(data):
    """A frame of one uncompressed block, for up to 255 bytes."""
    return b"\x28\xb5\x2f\xfd\x20" + bytes([len(data)]) + (len(data) << 3 | 1).to_bytes(3, "little") + data


def brotli(data):
    """One uncompressed meta-block, and then an empty last one."""
    return ((len(data) - 1) << 4 | 1 << 20).to_bytes(3, "little") + data + b"\x03"


CODINGS = [
    ("gzip", gzip.compress),
    ("X-GZIP", lambda data: gzip.compress(data) + b"\0\0"),
    ("deflate", zlib.compress),
    ("deflate", raw_deflate),
    ("deflate, gzip", lambda data: gzip.compress(zlib.compress(data))),
    ("zstd", zstd),
]


def in_chunks(kind, coding, chunks):
    async def answer(request):
        response = web.StreamResponse(headers={"Content-Type": kind, "Content-Encoding": coding})
        await response.prepare(request)
        for chunk in chunks:
            await response.write(chunk)
            await asyncio.sleep(0.001)
        return response

    return answer


@pytest.mark.parametrize(("coding", "compress"), CODINGS)
async def test_every_member_of_a_compressed_answer_is_read(http, server, coding, compress):
    call, members = await http(), [compress(b"1\n"), compress(b""), compress(b"2\n")]
    body = b"".join(members)
    for chunks in ([body], members, [bytes([byte]) for byte in body]):
        for kind, data in (("text/plain", "1\n2\n"), (NDJSON, [1, 2])):
            server.answer = in_chunks(kind, coding, chunks)
            outcome = await call()
            assert (outcome.data, outcome.warnings) == (data, [])


@pytest.mark.parametrize(("coding", "compress"), [*CODINGS, ("br", brotli)])
@pytest.mark.parametrize("kind", ["text/plain", NDJSON])
async def test_compressed_data_that_is_cut_short_is_an_error(http, server, coding, compress, kind):
    call, member = await http(), compress(b"1\n2\n3\n4\n")
    server.reply(member, "text/plain", Content_Encoding=coding)
    assert (await call()).data == "1\n2\n3\n4\n"
    # Brotli data has only one member.
    for body in [member[:-3]] if coding == "br" else [member[:-3], member + member[:-3], member + member[:2]]:
        server.reply(body, kind, Content_Encoding=coding)
        outcome = await call()
        assert not outcome.ok, (body, outcome.data)


async def test_a_large_compressed_answer_is_whole_and_its_members_share_the_limit(http, server, monkeypatch):
    call, parts = await http(), [random.Random(1).randbytes(300_000).hex(), "x" * 2**20, "end"]
    server.reply(b"".join(gzip.compress(part.encode()) for part in parts), "text/plain", Content_Encoding="gzip")
    assert (await call()).data == "".join(parts)

    monkeypatch.setattr(limits, "RESULT_BYTES", 100_000)
    for body in (gzip.compress(b"x" * 1000) * 101, gzip.compress(b"") * 20_000):
        server.reply(body, "text/plain", Content_Encoding="gzip")
        assert (await call()).error.code == "too_large"


async def test_a_coding_that_names_no_compression_is_ignored(http, server):
    server.reply(b"plain", "text/plain", Content_Encoding="UTF-8")
    assert (await (await http())()).data == "plain"


@pytest.mark.parametrize(
    ("body", "kind", "data"),
    [
        (b"\x93a\x94 \x805\x81", "text/plain; charset=iso-8859-1", "“a” €5\x81"),
        (b'["\x93a\x94"]', "application/json; charset=latin-1", ["“a”"]),
        (b"data: \x93a\x94\n\n", "text/event-stream; charset=us-ascii", ["“a”"]),
        (b"<meta charset=latin1>\x97", "text/html", "<meta charset=latin1>—"),
        (b"\x80\xf0", "text/plain; charset=iso-8859-9", "€ğ"),
        (b"\x80\xa1", "text/plain; charset=tis-620", "€ก"),
        (b"\x87\x40", "text/plain; charset=x-sjis", "①"),
        (b"\x8c\x63", "text/plain; charset=ks_c_5601-1987", "똠"),
        ("é".encode("utf-8-sig"), "text/plain; charset=iso-8859-1", "é"),
        ("\ufeffé".encode("utf-16-be"), "text/plain; charset=utf-16", "é"),
        ("é".encode("utf-32"), "text/plain; charset=utf-32", "é"),
        ("한".encode("iso-2022-kr"), "text/plain; charset=iso-2022-kr", "한"),
    ],
)
async def test_a_charset_label_means_what_it_does_on_the_web(http, server, body, kind, data):
    server.reply(body, kind)
    outcome = await (await http())()
    assert (outcome.data, outcome.warnings) == (data, [])


@pytest.mark.parametrize("kind", ["application/json", NDJSON])
@pytest.mark.parametrize(
    ("body", "reported"),
    [
        (b'{"amount": 1, "amount": 999}', True),
        (b'[{"a": {"amount": 1, "\\u0061mount": true}}]', True),
        (b'{"amount": 1, "amount": "\\u003a"}', True),
        (b'{"amount": 1, "amount": 1}', False),
        (b'[{"amount": "12\\u003A00"}, {"amount": "12:00"}]', False),
    ],
)
async def test_a_value_lost_to_a_repeated_key_is_reported(http, server, kind, body, reported):
    server.reply(body, kind)
    outcome = await (await http())()
    assert outcome.ok
    assert ['"amount"' in warning for warning in outcome.warnings] == [True] * reported
