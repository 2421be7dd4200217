import random
from base64 import b64decode, b64encode

import pytest
from aiohttp import web

from tests.support.serving import upstream

PDF = b"%PDF-1.4\n" + random.Random(1).randbytes(3000)
CSV = "item,amount\ncafé au lait,10\nthé à la menthe,32\n"
DOWNLOADS = {
    "plan é.pdf": ("application/pdf", PDF),
    "logo.png": ("image/png", b"\x89PNG\r\n\x1a\n" + PDF),
    "marked.csv": ("text/csv", CSV.replace("\n", "\r\n").encode("utf-8-sig")),
    "latin.csv": ("text/csv; charset=latin-1", CSV.encode("latin-1")),
    "bytes.csv": ("application/octet-stream", CSV.encode()),
    "spaced.json": ("application/json", b'{\n  "a": 1.0\n}\n'),
    "word.txt": ("text/plain", b"QUJD"),
}
NAME = {"name": "name", "in": "path", "required": True, "type": "string"}
FILE = {"name": "attachment", "in": "formData", "type": "file"}
CONTENT = {"properties": {"content": {"type": "string", "description": "content must be base64 encoded"}}}
DESCRIPTION = {
    "swagger": "2.0",
    "paths": {
        "/raw/{name}": {"get": {"operationId": "download", "parameters": [NAME]}},
        "/contents/{name}": {"get": {"operationId": "contents", "parameters": [NAME]}},
        "/upload": {"post": {"operationId": "upload", "consumes": ["multipart/form-data"], "parameters": [FILE]}},
        "/write": {"post": {"operationId": "write", "parameters": [{"name": "body", "in": "body", "schema": CONTENT}]}},
    },
}  # fmt: skip


@pytest.fixture
def received():
    return []


@pytest.fixture
async def opened(start, received):
    async def handler(request):
        _, route, *name = request.path.split("/")
        if route == "raw":
            kind, content = DOWNLOADS[name[0]]
            disposition = f"inline; filename=\"x\"; filename*=UTF-8''{request.rel_url.raw_name}"
            return web.Response(body=content, headers={"Content-Type": kind, "Content-Disposition": disposition})
        if route == "contents":
            content = b64encode(DOWNLOADS[name[0]][1]).decode()
            return web.json_response({"name": name[0], "sha": "1", "encoding": "base64", "content": content})
        if route == "upload":
            part = (await request.post())["attachment"]
            with part.file:
                received.append((part.filename, part.content_type, part.file.read()))
        elif route == "write":
            received.append(b64decode((await request.json())["content"], validate=True))
        return web.json_response(DESCRIPTION if route == "spec" else {"ok": True})

    async with upstream(handler) as url:

        async def opened(**sections):
            reach = await start(sources={"api": {"prefix": "", "openapi": {"spec": f"{url}/spec"}}}, **sections)
            return await reach.session()

        yield opened


@pytest.mark.parametrize("tool", ["download", "contents"])
async def test_a_file_shows_no_base64_and_passes_on_byte_for_byte(opened, received, tool):
    session = await opened()
    for name, (kind, content) in DOWNLOADS.items():
        got = await session.use(tool, {"name": name})
        for text in (got.text, (await session.read(got.handle)).text):
            assert b64encode(content).decode()[:40] not in text
        assert name in got.text
        assert got.handle in got.text

        file = {"$from": got.handle}
        assert (await session.use("upload", {"attachment": file})).ok
        assert (await session.use("write", {"content": file})).ok
        steps = [
            {"id": "got", "tool": tool, "arguments": {"name": name}},
            {"tool": "upload", "arguments": {"attachment": {"$from": "got"}}},
            {"tool": "write", "arguments": {"content": {"$from": "got"}}},
        ]
        assert (await session.run(steps)).ok
        uploaded = (name, kind.partition(";")[0] if tool == "download" else received[0][1], content)
        assert received == [uploaded, content] * 2
        received.clear()


@pytest.mark.parametrize("name", ["latin.csv", "marked.csv"])
@pytest.mark.parametrize("source", ['call("download", {{"name": "{}"}})', 'call("read_result", {{"handle": "got"}})'])
async def test_a_script_passes_a_text_file_on_byte_for_byte(opened, received, name, source):
    session = await opened()
    await session.call("download", {"name": name}, save_as="got")
    outcome = await session.run_code(f"""
text = await {source.format(name)}
await call("write", {{"content": text}})
await call("upload", {{"attachment": {{"text": text, "filename": "copy.csv"}}}})
""")
    assert received == [DOWNLOADS[name][1], ("copy.csv", "text/csv", DOWNLOADS[name][1])], outcome.text


async def test_a_script_that_changes_a_files_charset_is_told_unless_it_chose_the_charset(opened, received):
    session, read = await opened(), 'text = await call("download", {"name": "latin.csv"})\n'
    edited = await session.run_code(read + 'await call("write", {"content": {"text": text + "é"}})')
    chosen = await session.run_code(read + 'await call("write", {"content": {"text": text, "charset": "utf-8"}})')
    assert received == [f"{CSV}é".encode(), CSV.encode()]
    assert ("was sent as UTF-8" in edited.text, chosen.warnings) == (True, [])


async def test_a_script_does_not_guess_between_two_files_with_one_text(opened, received, monkeypatch):
    monkeypatch.setitem(DOWNLOADS, "plain.csv", ("text/csv", CSV.encode()))
    outcome = await (await opened()).run_code("""
texts = [await call("download", {"name": name}) for name in ("plain.csv", "latin.csv")]
await call("write", {"content": texts[0]})
""")
    assert (received, "was sent as UTF-8" in outcome.text) == ([CSV.encode()], True)


async def test_a_download_is_shown_by_its_name_type_and_size_and_a_program_gets_its_bytes(opened):
    got = await (await opened()).call("download", {"name": "plan é.pdf"})
    assert "plan é.pdf, application/pdf, 3,009 bytes" in got.text
    assert (got.file.name, b64decode(got.data["base64"])) == ("plan é.pdf", PDF)


@pytest.mark.parametrize("tool", ["download", "contents"])
async def test_a_file_that_is_text_is_read_as_text_however_it_was_saved(opened, tool):
    session = await opened()
    for name in ("marked.csv", "latin.csv", "bytes.csv"):
        got = await session.use(tool, {"name": name})
        assert "thé à la menthe,32" in got.text
        assert "42" in (await session.read(got.handle, aggregate="sum(amount)")).text
        assert "café" in (await session.read(got.handle, search="lait")).text


async def test_a_base64_field_is_read_and_referred_to_by_its_path(opened, received):
    session = await opened()
    text, pdf = [(await session.use("contents", {"name": name})).handle for name in ("bytes.csv", "plan é.pdf")]
    assert (await session.read(text, path="content")).data == await session.get(f"{text}.content.text") == CSV
    assert (await session.read(text, fields="sha,content")).text.startswith('{"sha":"1","content":{"text":"item')
    assert (await session.read(pdf, path="content")).text == '{"media_type":"application/pdf","bytes":3009}'
    await session.use("upload", {"attachment": {"$from": f"{pdf}.content"}})
    assert received == [("plan é.pdf", "application/pdf", PDF)]


@pytest.mark.parametrize(
    ("given", "written"),
    [
        ({"text": "done"}, b"done"),
        ({"text": "é", "charset": "latin-1"}, b"\xe9"),
        ("a line\n", b"a line\n"),
        ("1234\n5678\n", b"1234\n5678\n"),
        ("aGVsbG8=", b"hello"),
        ({"base64": "AP8="}, b"\0\xff"),
        ({"hex": "00ff"}, b"\0\xff"),
        ("done", None),
        ({"text": "温", "charset": "latin-1"}, None),
        ({"base64": "not base64!"}, None),
    ],
)
async def test_a_base64_argument_is_written_from_text(opened, received, given, written):
    outcome = await (await opened()).use("write", {"content": given})
    assert (outcome.error and outcome.error.code, received) == (
        (None, [written]) if written else ("invalid_params", [])
    )


async def test_a_model_is_told_how_to_fill_a_file_argument(opened):
    session = await opened()
    for tool in ("write", "upload"):
        assert "$from" in (await session.use("describe_tool", {"tool": tool})).text


async def test_a_masked_value_does_not_pass_on_in_the_original_bytes(opened, received):
    session = await opened(mask=[{"patterns": ["menthe"]}])
    got = await session.use("download", {"name": "latin.csv"})
    assert got.file.base64 is None
    refused = await session.use("upload", {"attachment": {"$from": got.handle}})
    assert ("[masked]" in refused.text, received) == (True, [])


async def test_text_that_was_seen_in_part_cannot_be_written_back_through_base64(opened, received, monkeypatch):
    monkeypatch.setitem(DOWNLOADS, "long.txt", ("text/plain", b"a line of prose\n" * 5000))
    session = await opened()
    got = await session.use("contents", {"name": "long.txt"})
    page = await session.read(got.handle, path="content")
    refused = await session.use("write", {"content": {"text": page.text}})
    assert ("Nothing was written" in refused.text, received) == (True, [])


async def test_declared_and_unlabelled_base64_is_found_but_a_cursor_is_left(start):
    reach, cursor = await start(), b64encode(PDF[9:1000]).decode()
    output = {"properties": {"note": {"type": "string", "format": "byte"}}}

    @reach.tool(effect="read", output=output, budget=4000)
    def mail():
        return {"note": "aGVsbG8=", "parts": [{"blob": b64encode(PDF[9:]).decode()}], "next_token": cursor}

    text = (await (await reach.session()).call("mail")).text
    assert '{"note":{"text":"hello"},"parts":[{"blob":{"media_type":"application/octet-stream","bytes":3000}}]' in text
    assert cursor in text


@pytest.mark.parametrize(
    ("path", "kind", "is_file"),
    [("notes.md", "text/plain", True), ("export", "text/csv", True), ("ping", "text/plain", False)],
)
async def test_a_small_text_file_gets_a_handle_without_a_disposition(start, path, kind, is_file):
    async def handler(request):
        return web.Response(text="a,b\n", content_type=kind)

    async with upstream(handler) as url:
        got = await (await (await start(tools={"get": {"http": {"url": f"{url}/{path}"}}})).session()).call("get")
    assert (bool(got.handle), f"[File: {path}" in got.text) == (is_file, is_file)


async def test_the_note_about_a_file_is_not_written_back(opened, received):
    session = await opened()
    shown = await session.call("download", {"name": "word.txt"})
    assert (await session.call("write", {"content": {"text": shown.text}})).error.code == "invalid_params"
    assert received == []


async def test_a_sql_blob_is_said_to_be_binary(start):
    reach = await start(tools={"get": {"sql": {"url": "sqlite://", "query": "SELECT x'ff00' AS b"}}})
    got = await (await reach.session()).call("get")
    assert got.text.startswith('[{"b":{"hex":"ff00"}}]\n[A binary value is shown as')
