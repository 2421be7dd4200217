"""Masks on text files that a server gives a binary type."""

from base64 import b64decode, b64encode

import pytest
from aiohttp import web

from agentreach.storage.audit import AuditQuery
from tests.support.serving import upstream

PEOPLE = "name,phone,mail\nJosé,5550100,jo@example.com\n"
MASK = [{"fields": ["phone", "téléphone", "电话", "電話"], "patterns": ["email"]}]
FILES = {
    "utf-8": PEOPLE.encode(),
    "utf-8 with a mark": PEOPLE.encode("utf-8-sig"),
    "json with a mark": '[["name", "phone"], ["Jo", "5550100"]]'.encode("utf-8-sig"),
    "short windows-1252": PEOPLE.encode("cp1252"),
    "a windows-1252 header": ("nom;téléphone\n" + "José;5550100\n" * 9).encode("cp1252"),
    "gbk": ("姓名,电话\n" + "张三,5550100\n" * 9).encode("gbk"),
    "shift-jis": ("氏名,電話\n" + "山田,5550100\n" * 9).encode("cp932"),
    "utf-16": PEOPLE.encode("utf-16"),
    "utf-16 without a mark": PEOPLE.encode("utf-16-le"),
    "big-endian utf-16 without a mark": PEOPLE.encode("utf-16-be"),
    "utf-32": PEOPLE.encode("utf-32"),
    "a DOS end of file": PEOPLE.encode() + b"\x1a",
    "a stray control character": f"{PEOPLE}Bo\x00,1,\n{PEOPLE}".encode(),
    "padding": PEOPLE.encode().ljust(512, b"\0"),
}


@pytest.fixture
async def download(start):
    async def handler(request):
        return web.Response(body=served[0], content_type=served[1])

    async def download(content, kind="application/octet-stream"):
        served[:] = [content, kind]
        return await session.call("get_file")

    served = []
    async with upstream(handler) as url:
        session = await (await start(store="memory", mask=MASK, tools={"get_file": {"http": {"url": url}}})).session()
        yield download


async def test_a_text_file_is_masked_however_it_was_saved(download):
    leaking = []
    for name, content in FILES.items():
        got = await download(content)
        letters = b64decode(got.data["base64"]).replace(b"\0", b"").decode("latin-1") + got.text
        if "5550100" in letters or "jo@" in letters or "[masked]" not in letters:
            leaking.append(name)
    assert leaking == []


async def test_the_rest_of_a_masked_file_keeps_its_charset(download):
    for charset in ("cp1252", "utf-16-be", "utf-32"):
        got = await download(PEOPLE.encode(charset))
        assert b64decode(got.data["base64"]) == "name,phone,mail\nJosé,[masked],[masked]\n".encode(charset)


async def test_a_wide_text_without_a_charset_is_read_as_text_and_masked(download):
    for charset in ("utf-16-le", "utf-16-be", "utf-32"):
        assert (await download(PEOPLE.encode(charset), "text/csv")).data == "name,phone,mail\nJosé,[masked],[masked]\n"


async def test_a_binary_file_is_left_whole(download):
    pdf = b"%PDF-1.4\n\x01" + PEOPLE.encode() * 9
    assert b64decode((await download(pdf)).data["base64"]) == pdf


@pytest.mark.parametrize("charset", ["utf-8", "utf-16", "utf-16-be", "utf-32"])
async def test_a_masked_file_cannot_be_written_back(start, charset):
    reach = await start(store="memory", mask=MASK)
    reach.tool(name="get_file", effect="read")(
        lambda lead: {"base64": b64encode((lead + PEOPLE).encode(charset)).decode()}
    )
    reach.tool(name="put_file", effect="write")(lambda file: "written")
    session = await reach.session()
    for lead in ("", "\n", "\n\n"):
        got = await session.call("get_file", {"lead": lead})
        assert "Nothing was written" in (await session.call("put_file", {"file": got.data})).text


@pytest.mark.parametrize("charset", ["utf-16-le", "utf-16-be"])
async def test_a_secret_is_hidden_in_a_utf16_file(start, charset):
    secret = "sk-live-" + "0123456789" * 9
    reach = await start(store="memory", credentials={"api": {"bearer": secret}})

    @reach.tool(effect="read")
    def get_file(name: str):
        return {"base64": b64encode(f"\ufeff{name}={secret}\n".encode(charset)).decode()}

    for name in ("A", "AB", "ABC"):
        got = await (await reach.session()).call("get_file", {"name": name})
        assert b64decode(got.data["base64"]).decode(charset) == f"\ufeff{name}=[redacted]\n"


async def table_reader(start, mask):
    reach = await start(store="memory", mask=[mask])

    @reach.tool(effect="read")
    def read_file(path: str, tail: int = 0, start_line: int = 1) -> str:
        return "".join(PEOPLE.splitlines(keepends=True)[-tail or start_line - 1 :])

    return reach, await reach.session()


@pytest.mark.parametrize("skipping", [{"tail": 1}, {"start_line": 2}])
async def test_a_table_is_not_read_past_its_header_under_a_field_mask(start, skipping):
    _, session = await table_reader(start, {"fields": ["phone"]})
    refused = await session.call("read_file", {"path": "people.CSV", **skipping})
    assert (refused.error.code, refused.executed) == ("forbidden", "no")
    assert f"Leave out '{next(iter(skipping))}'" in refused.text
    whole = await session.call("read_file", {"path": "people.csv", "tail": 0, "start_line": 1})
    assert whole.data == PEOPLE.replace("5550100", "[masked]")
    assert (await session.call("read_file", {"path": "app.log", **skipping})).ok


async def test_rows_without_their_header_stay_off_the_record_and_patterns_need_no_header(start):
    reach, session = await table_reader(start, {"fields": ["phone"], "from": "record"})
    assert "5550100" in (await session.call("read_file", {"path": "people.csv", "tail": 1})).text
    recorded = str((await reach.audit.query(AuditQuery())).records)
    assert "people.csv" in recorded
    assert "5550100" not in recorded
    _, session = await table_reader(start, {"patterns": ["email"]})
    assert (await session.call("read_file", {"path": "people.csv", "tail": 1})).data == "José,5550100,[masked]\n"
