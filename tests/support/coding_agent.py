"""A coding agent's real servers, reached directly and through a config that `reach init --from` wrote."""

import json
import os
import subprocess
import sys
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from mcp import Client, StdioServerParameters, types

from tests.support.command import reach
from tests.support.node import npm_program

_AUTHOR = {"NAME": "Test", "EMAIL": "test@example.com", "DATE": "2026-01-01T00:00:00Z"}
_GIT = {f"GIT_{who}_{key}": value for who in ("AUTHOR", "COMMITTER") for key, value in _AUTHOR.items()}


def git(project, *arguments):
    return subprocess.check_output(["git", *arguments], cwd=project, env=os.environ | _GIT, text=True)


def make_project(project, files):
    """Makes a repository with one commit of these files."""
    project.mkdir(parents=True)
    for name, text in files.items():
        (project / name).write_text(text, "utf-8")
    git(project, "init", "-q", "-b", "main")
    git(project, "add", ".")
    git(project, "commit", "-qm", "Start")


def entry(command, **env):
    return {"command": command[0], "args": command[1:], "env": env}


def everyday_servers(project):
    """The `mcpServers` of a client that has the filesystem, git and memory servers."""
    return {
        "files": entry(npm_program("server-filesystem", project)),
        "git": entry([sys.executable, "-m", "mcp_server_git"]),
        "memory": entry(npm_program("server-memory"), MEMORY_FILE_PATH=str(project.parent / "memory.jsonl")),
    }


class Agent:
    """Calls tools by server and name, and hides whether Reach is in between."""

    def __init__(self, clients, through_reach):
        self.clients, self.through_reach = clients, through_reach

    async def tools(self):
        """Every listed tool, under the name that Claude Code would show its model."""
        listed = {name: (await client.list_tools()).tools for name, client in self.clients.items()}
        return {f"mcp__{name}__{tool.name}": tool for name, tools in listed.items() for tool in tools}

    async def call(self, server, tool, arguments):
        if self.through_reach:
            server, tool = "reach", f"{server}_{tool}"
        return await self.clients[server].call_tool(tool, arguments)


@asynccontextmanager
async def coding_agent(project, servers, *, through_reach):
    """Starts the servers in the project's folder, or imports them and starts the entry that the import prints."""
    if through_reach:
        (home := project.parent / "client").mkdir()
        (home / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
        imported = reach("init", "--from", "mcp.json", cwd=home)
        assert imported.returncode == 0, imported.stderr
        servers = json.loads(imported.stdout.rpartition(":\n\n")[2])["mcpServers"]

    # Like the real clients, this one has roots and can ask its user a question.
    async def roots(_):
        return types.ListRootsResult(roots=[types.Root(uri=project.as_uri())])

    async def decline(*_):
        return types.ElicitResult(action="decline")

    connect = partial(Client, mode="legacy", list_roots_callback=roots, elicitation_callback=decline)
    async with AsyncExitStack() as stack:
        clients = {
            name: await stack.enter_async_context(connect(StdioServerParameters(**server, cwd=project)))
            for name, server in servers.items()
        }
        yield Agent(clients, through_reach)
