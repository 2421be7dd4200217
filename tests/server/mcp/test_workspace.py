"""What passes between the client of `reach mcp` and the reference servers, besides calls."""

import asyncio
import json
import sys

import mcp_types as types
import pytest
from mcp import Client, StdioServerParameters

from tests.server.mcp.support import MODERN, MODES, reach_mcp
from tests.support.command import REACH
from tests.support.mcp_upstream import command
from tests.support.node import npm_program


async def reach(*arguments):
    process = await asyncio.create_subprocess_exec(*REACH, *arguments, stdout=asyncio.subprocess.PIPE)
    return (await process.communicate())[0].decode()


@pytest.mark.filterwarnings("ignore::mcp.shared.exceptions.MCPDeprecationWarning")
async def test_roots_the_folder_instructions_titles_and_updates_pass_through(tmp_path, revision):
    project, config = tmp_path / "project", tmp_path / "reach.yaml"
    project.mkdir()
    (project / "notes.txt").write_text("hello")
    commands = {
        "files": npm_program("server-filesystem"),
        "all": npm_program("server-everything", "stdio"),
        "up": command(),
        "broken": [sys.executable, "-c", "exit('no database')"],
    }
    sources = {
        name: {"mcp": {"command": list(map(str, argv)), "workspace": True, "lazy": True}}
        for name, argv in commands.items()
    }
    config.write_text(
        json.dumps({"sources": sources, "agents": {"a": {"expose": "all", "grants": [{"tools": ["*"]}]}}})
    )
    updated = asyncio.Event()

    async def roots(context):
        return types.ListRootsResult(roots=[types.Root(uri=project.as_uri())])

    async def notice(message):
        if isinstance(message, types.ResourceUpdatedNotification):
            updated.set()

    program, *arguments = reach_mcp(config, "--agent", "a")
    server = StdioServerParameters(command=program, args=arguments, cwd=project)
    async with Client(server, mode=MODES[revision], list_roots_callback=roots, message_handler=notice) as client:
        read = await client.call_tool("files_read_text_file", {"path": str(project / "notes.txt")})
        assert read.content[0].text == "hello"
        assert str(project) in (await client.call_tool("up_state")).content[0].text
        assert {tool.name: tool.title for tool in (await client.list_tools()).tools}["all_echo"] == "Echo Tool"
        uri = (await client.list_resources()).resources[0].uri
        async with asyncio.timeout(20):
            if revision == MODERN:
                async with client.listen(resource_subscriptions=[uri]) as events:
                    await client.call_tool("all_toggle-subscriber-updates")
                    assert (await anext(aiter(events))).uri == uri
            else:
                await client.subscribe_resource(uri)
                await client.call_tool("all_toggle-subscriber-updates")
                await updated.wait()
        if revision == MODERN:
            states = json.loads(await reach("status", "--json", "-c", config))["sources"]
            assert [each["state"] for each in states] == ["ready", "ready", "ready", "failed"]
            assert "no database" in await reach("logs", "broken", "-c", config)
            return
    async with Client(server, mode=MODES[revision]) as client:
        assert "# all\nIts tools are named all_*." in client.instructions
