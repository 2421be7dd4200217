"""The official client, through Reach, to the reference servers and a REST service."""

import json
import subprocess
import sys

import pytest
from aiohttp import web
from mcp import Client, StdioServerParameters

from tests.server.mcp.support import AGENTS, LEGACY, MODERN, MODES, connect, reach_mcp
from tests.support.node import npm_program
from tests.support.programs import program
from tests.support.serving import upstream


@pytest.fixture
async def sections(tmp_path):
    folder = tmp_path / "project"
    subprocess.run([program("git", "apt-get install git"), "init", "-q", folder], check=True)
    (folder / "notes.txt").write_text("温度 21", "utf-8")

    async def shop(request):
        return web.json_response({"path": request.path})

    async with upstream(shop) as url:
        order = {"type": "object", "properties": {"id": {"type": "string"}}}
        yield {
            "agents": AGENTS,
            "tools": {"get_order": {"input": order, "http": {"method": "GET", "url": url + "/orders/{id}"}}},
            "sources": {
                "files": {"mcp": {"command": npm_program("server-filesystem", folder)}},
                "all": {"mcp": {"command": npm_program("server-everything", "stdio")}},
                "repo": {"mcp": {"command": [sys.executable, "-m", "mcp_server_git"]}},
            },
        }


async def use_every_back_end(client, folder):
    async def text(name, **arguments):
        result = await client.call_tool(name, arguments)
        assert not result.is_error, result
        return result.content[0].text

    assert "温度 21" in await text("files_read_text_file", path=str(folder / "notes.txt"))
    assert "notes.txt" in await text("repo_git_status", repo_path=str(folder))
    assert "/orders/A1" in await text("get_order", id="A1")
    assert "image" in [block.type for block in (await client.call_tool("all_get-tiny-image")).content]
    [resource, *_] = (await client.list_resources()).resources
    assert (await client.read_resource(resource.uri)).contents
    assert (await client.get_prompt("all_simple-prompt")).messages
    # So many tools are past what a model is shown directly.
    assert {"find_tools", "call_tool"} <= {tool.name for tool in (await client.list_tools()).tools}
    assert "repo_git_status" in await text("find_tools", query="show the working tree status")


async def test_over_http(serve, sections, tmp_path):
    _, url = await serve(**sections)
    for revision in (MODERN, LEGACY):
        async with connect(url, revision) as client:
            await use_every_back_end(client, tmp_path / "project")


async def test_over_stdio(sections, revision, tmp_path):
    config = tmp_path / "reach.yaml"
    config.write_text(json.dumps({**sections, "routing": {"model": "none"}}), "utf-8")
    command, *arguments = reach_mcp(config, "--agent", "bot")
    async with Client(StdioServerParameters(command=command, args=arguments), mode=MODES[revision]) as client:
        assert client.protocol_version == revision
        await use_every_back_end(client, tmp_path / "project")
