"""Real servers behave the same through an imported config as they do directly."""

import json
import re
import shutil
import sys

from mcp import Client, StdioServerParameters

from agentreach import Reach
from tests.support.coding_agent import coding_agent, entry, everyday_servers, git, make_project
from tests.support.command import REACH, reach
from tests.support.node import npm_program

FILES = {"app.py": "LIMIT = 1\n", "data.json": '{\n   "price":  1.50,\n   "name": "caf\\u00e9"\n}\n'}
HERE = {"repo_path": "."}
NOTES = [{"name": f"note {n}", "entityType": "note", "observations": [f"Fact number {n}"]} for n in range(120)]
CALLS = [
    ("files", "read_text_file", {"path": "data.json"}),
    ("files", "read_text_file", {"path": "missing.txt"}),
    ("files", "write_file", {"path": "new.txt", "content": "王\r\n"}),
    ("files", "write_file", {"path": "new.txt", "content": "王\r\n"}),
    ("files", "edit_file", {"path": "app.py", "edits": [{"oldText": "1", "newText": "2"}]}),
    ("files", "move_file", {"source": "new.txt", "destination": "moved.txt"}),
    ("files", "list_directory", {"path": "."}),
    ("git", "git_status", HERE),
    ("git", "git_add", {**HERE, "files": ["app.py"]}),
    ("git", "git_reset", HERE),
    ("git", "git_add", {**HERE, "files": ["app.py"]}),
    ("git", "git_diff_staged", HERE),
    ("git", "git_commit", {**HERE, "message": "Raise the limit"}),
    ("memory", "create_entities", {"entities": NOTES}),
    ("memory", "delete_entities", {"entityNames": ["note 7"]}),
    ("memory", "read_graph", {}),
    ("everything", "echo", {"message": "hello"}),
    ("everything", "get-sum", {"a": 1, "b": 2.5}),
    ("everything", "get-tiny-image", {}),
    ("everything", "get-structured-content", {"location": "Chicago"}),
    ("everything", "get-annotated-message", {"messageType": "error"}),
]


async def session(folder, *, through_reach):
    """Returns the tools, the results and the effects of one session in a fresh project."""
    shutil.rmtree(folder, ignore_errors=True)
    make_project(project := folder / "project", FILES)
    servers = everyday_servers(project) | {"everything": entry(npm_program("server-everything"))}
    async with coding_agent(project, servers, through_reach=through_reach) as agent:
        tools = {
            re.sub("^mcp__(reach__)?", "", name).replace("__", "_"): t for name, t in (await agent.tools()).items()
        }
        results = [comparable(await agent.call(*call)) for call in CALLS]
    files = {path.name: path.read_bytes() for path in [*project.iterdir(), folder / "memory.jsonl"] if path.is_file()}
    return tools, results, (files, git(project, "log", "--format=%s %T"), git(project, "status", "--short"))


def comparable(result):
    blocks = [block.model_dump(exclude_none=True) for block in result.content]
    for block in blocks:
        if "text" in block:
            block["text"] = re.sub("[0-9a-f]{40}", "HASH", block["text"])
    return {"error": bool(result.is_error), "content": blocks, "structured": result.structured_content}


async def test_the_tools_results_and_effects_are_the_same(tmp_path):
    tools, results, effects = await session(tmp_path / "run", through_reach=False)
    relisted, relayed, relayed_effects = await session(tmp_path / "run", through_reach=True)

    assert relayed_effects == effects
    for call, direct, through in zip(CALLS, results, relayed, strict=True):
        assert through == direct, call[:2]
    assert relisted.keys() - tools.keys() <= {"read_result"}
    for name, tool in tools.items():
        same = relisted[name]
        assert (same.title, same.description) == (tool.title, tool.description)
        assert same.input_schema["properties"].keys() - {"_intent"} == tool.input_schema.get("properties", {}).keys()
        assert same.input_schema.get("required", []) == tool.input_schema.get("required", [])
        assert bool(same.annotations.read_only_hint) == bool(tool.annotations and tool.annotations.read_only_hint)


NOTES_SERVER = """
import os
from mcp.server import MCPServer

server = MCPServer("notes")

@server.tool()
def edit_note() -> str:
    return " ".join(os.environ[name] for name in ("OWNER", "COLOUR", "INHERITED"))

@server.tool()
def send_note() -> str:
    return "sent"

@server.tool()
def hidden() -> str:
    return "ran"

server.run()
"""


async def test_a_server_that_cannot_start_costs_no_other(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("INHERITED", "yes")
    (tmp_path / ".env").write_bytes(b'\xef\xbb\xbfCOLOUR="deep red"\r\nOWNER=nobody\r\n')
    notes = entry([sys.executable, "-c", NOTES_SERVER], OWNER="王: #1") | {
        "envFile": ".env",
        "disabledTools": ["hidden"],
    }
    servers = {"notes": notes, "web": {"url": "${env:NEVER_SET}"}, "lost": {"command": "x", "envFile": "absent.env"}}
    (tmp_path / "mcp.json").write_text(json.dumps({"servers": servers}))
    assert reach("init", "--from", "mcp.json", cwd=tmp_path).returncode == 0

    async with Reach.from_file(tmp_path / "reach.yaml") as engine:
        session = await engine.session(agent="editor")
        repeats = {tool.name: tool.repeats for tool in await engine.tools()}
        assert (repeats["notes_edit_note"], repeats["notes_send_note"]) == ("run", "guard")
        assert "notes_hidden" not in {tool.name for tool in await session.catalog()}
        for source, cause in (("web", "NEVER_SET is not set"), ("lost", "absent.env")):
            assert cause in (await session.call(f"{source}_anything", {})).text
    command = StdioServerParameters(command=REACH[0], args=[*REACH[1:], "mcp"], cwd=tmp_path, env={"INHERITED": "yes"})
    async with Client(command) as client:
        assert (await client.call_tool("notes_edit_note", {})).content[0].text == "王: #1 deep red yes"
