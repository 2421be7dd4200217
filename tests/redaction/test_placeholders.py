import base64

import pytest
from aiohttp import ClientSession

from agentreach.core.errors import CallError
from tests.support.serving import serving

KEY = "k" * 32
SECRET = "sk-4f9a1c77e0b2d8"
ENV = f"PORT=80\nTOKEN={SECRET}\nDEBUG=no\n"
SHOWN = ENV.replace(SECRET, "[redacted]")
NOTES = "Logs show [redacted] for a key.\nTOKEN=[redacted]\nand [masked] for a phone.\n"


@pytest.fixture
def files():
    return {".env": ENV, "notes": NOTES, "people": "Bo: bo@example.com\n"}


@pytest.fixture
def replica(start, files):
    """Opens a new Reach on the same store."""

    async def replica():
        reach = await start(
            agents={"a": {"key": KEY, "grants": [{"tools": ["*"]}]}},
            credentials={"shop": {"bearer": SECRET}},
            mask=[{"patterns": ["email"]}],
        )

        @reach.tool(effect="read")
        async def read(path: str) -> str:
            return files[path]

        @reach.tool(effect="read")
        async def echo(text: str) -> str:
            return text

        async def write(path: str, content: str) -> str:
            files[path] = content
            return "written"

        reach.tool(effect="write")(write)
        reach.tool(name="overwrite", effect="destructive")(write)
        return reach

    return replica


@pytest.fixture
def opening(replica):
    async def opening(id="s"):
        return await (await replica()).session(id)

    return opening


def is_refused(outcome, placeholder="[redacted]"):
    return outcome.executed == "no" and f"the arguments hold {placeholder}" in outcome.text


@pytest.mark.parametrize("tool", ["write", "overwrite"])
@pytest.mark.parametrize(("path", "placeholder"), [(".env", "[redacted]"), ("people", "[masked]")])
async def test_a_hidden_value_is_not_written_back_nor_put_to_an_approver(opening, files, tool, path, placeholder):
    session, before = await opening(), dict(files)
    read = await session.call("read", {"path": path}, save_as="file")
    for content in (f"# Edited\n{read.data}", {"$from": "file"}, placeholder):
        assert is_refused(await session.call(tool, {"path": path, "content": content}), placeholder)
    assert files == before
    assert (await session.call("write", {"path": path, "content": "PORT=81"})).ok


async def test_a_plan_does_not_write_it_back_even_after_a_pause(opening, files):
    steps = [
        {"id": "r", "tool": "read", "arguments": {"path": ".env"}},
        {"tool": "overwrite", "arguments": {"path": "log", "content": "begun"}},
        {"tool": "write", "arguments": {"path": ".env", "content": {"$from": "r"}}},
    ]
    held = await (await opening()).run(steps)
    outcome = await (await opening()).approve(held.approval.id)
    assert "[redacted]" in outcome.steps[2].error.message
    assert files[".env"] == ENV


async def test_another_process_refuses_it_too(opening):
    await (await opening()).call("read", {"path": ".env"})
    assert is_refused(await (await opening()).call("write", {"path": ".env", "content": SHOWN}))


async def test_a_caller_with_no_session_is_refused_too(replica):
    for tool, arguments in (("read", {"path": ".env"}), ("write", {"path": ".env", "content": SHOWN})):
        async with serving(await replica()) as url, ClientSession(headers={"Authorization": f"Bearer {KEY}"}) as client:
            answer = await (await client.post(f"{url}/v1/call", json={"tool": tool, "arguments": arguments})).json()
    assert "the arguments hold [redacted]" in answer["error"]["message"]


async def test_it_is_found_in_base64_wherever_a_line_ends(opening):
    session = await opening()
    await session.call("read", {"path": ".env"})
    for lead in range(57):
        content = base64.encodebytes(b"#" * lead + SHOWN.encode()).decode()
        assert is_refused(await session.call("write", {"path": ".env", "content": content}))


async def test_a_file_that_really_holds_the_words_can_be_written_back(opening, files):
    session = await opening()
    for path in files:
        await session.call("read", {"path": path})
    edited = "# Notes\n" + NOTES.replace("for a key", "for any key")
    for content in (base64.b64encode(edited.encode()).decode(), edited):
        assert (await session.call("write", {"path": "notes", "content": content})).ok
    assert files["notes"] == edited
    assert is_refused(await session.call("write", {"path": ".env", "content": SHOWN}))


async def test_passing_it_through_another_tool_does_not_make_it_genuine(opening):
    session = await opening()
    await session.call("read", {"path": ".env"})
    echoed = await session.call("echo", {"text": "export SHOP=[redacted]"})
    assert is_refused(await session.call("write", {"path": ".env", "content": echoed.data}))


async def test_a_caller_from_whom_nothing_was_hidden_can_write_the_words(opening):
    await (await opening()).call("read", {"path": ".env"})
    assert (await (await opening("other")).call("write", {"path": "new", "content": SHOWN + "[masked]"})).ok


async def test_a_definition_that_was_shown_without_its_secret_cannot_be_saved_so(start):
    http = {"url": "https://example.com/", "headers": {"Authorization": "Bearer [redacted]"}}
    with pytest.raises(CallError, match="in place of a secret"):
        await (await start()).admin.register({"name": "shop", "http": http})
