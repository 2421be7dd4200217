"""What a view puts in place of the parts that it leaves out never reaches a back end."""

import pytest

LONG = "".join(f"line {number} of the file\n" for number in range(3000))


@pytest.fixture
def files():
    return {"long": LONG, "rows": [{"id": n, "body": "word " * 400 + str(n)} for n in range(50)]}


@pytest.fixture
async def reach(start, files):
    reach = await start()

    @reach.tool(effect="read")
    async def read(path: str):
        return files[path]

    @reach.tool(effect="write")
    async def write(path: str, content: str) -> str:
        files[path] = content
        return "written"

    return reach


@pytest.mark.parametrize("path", ["long", "rows"])
async def test_a_view_cannot_be_written_back(reach, files, path):
    session, before = await reach.session("s"), files[path]
    view = await session.call("read", {"path": path}, budget=400)
    page = await session.read(view.handle, offset=5, limit=3)
    for text in (view.text, page.text):
        refused = await session.call("write", {"path": path, "content": text})
        assert (refused.error.code, refused.executed, files[path]) == ("invalid_params", "no", before)
        assert "saw in part" in refused.text


async def test_the_marker_of_a_list_of_one_cannot_be_written_back(reach, files):
    files["nested"] = [{"id": n, "parts": [{"name": f"part {n}", "body": "word " * 100}]} for n in range(50)]
    session = await reach.session("s")
    assert "<1 item>" in (await session.call("read", {"path": "nested"}, budget=400)).text
    assert "saw in part" in (await session.call("write", {"path": "nested", "content": "parts: <1 item>"})).text


async def test_the_whole_value_and_the_same_words_from_elsewhere_can_be_written(reach, files):
    session, other = await reach.session("s"), await reach.session("other")
    view = await session.call("read", {"path": "long"}, budget=400)
    assert (await session.call("write", {"path": "copy", "content": {"$from": view.handle}})).ok
    assert files["copy"] == LONG
    assert (await other.call("write", {"path": "notes", "content": view.text})).ok
    files["manual"] = "A list is shown as <3 items>.\n" + LONG
    await session.call("read", {"path": "manual"}, budget=400)
    assert (await session.call("write", {"path": "manual", "content": "Lists are shown as <3 items>."})).ok
