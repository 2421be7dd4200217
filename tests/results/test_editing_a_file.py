from tests.support.node import npm_program
from tests.support.results import pages

SOURCE = "".join(f'def step_{n}(value):\n\t# 第 {n} 步  \n\treturn value * {n} + offset("{n}")\n\n' for n in range(500))


async def test_a_2000_line_file_is_read_verbatim_then_edited_and_copied(start, tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    file, copy = folder / "steps.py", folder / "copy.py"
    file.write_text(SOURCE, "utf-8")
    server = {"mcp": {"command": npm_program("server-filesystem", folder)}, "overrides": {"*": {"confirm": False}}}
    reach = await start(sources={"files": server})
    await reach.ready()
    session = await reach.session()

    first = await session.call("files_read_text_file", {"path": str(file)}, intent="change step_480")
    read = await pages(session, first.text)
    assert len(read) > 1
    assert "".join(read) == SOURCE

    old = read[-1][read[-1].index("def step_480") : read[-1].index("def step_481")]
    edit = {"oldText": old, "newText": old.replace("value * 480", "value * 2")}
    assert (await session.call("files_edit_file", {"path": str(file), "edits": [edit]})).ok
    assert file.read_text("utf-8") == SOURCE.replace("value * 480", "value * 2")

    original = {"$from": "files_read_text_file_1.content"}
    assert (await session.call("files_write_file", {"path": str(copy), "content": original})).ok
    assert copy.read_text("utf-8") == SOURCE
