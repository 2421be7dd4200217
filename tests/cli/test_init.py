import json
import sys

import pytest

from agentreach import ConfigError
from agentreach.config import load
from agentreach.config.mcp_clients import import_servers
from tests.support.command import reach

SERVER = """
import os
from mcp.server import MCPServer

server = MCPServer("notes")

@server.tool()
def delete_note() -> str:
    return os.environ["OWNER"]

server.run()
"""


@pytest.fixture
def imported(tmp_path):
    def imported(content):
        (tmp_path / "mcp.json").write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        (tmp_path / "reach.yaml").write_text(import_servers(tmp_path / "mcp.json"), "utf-8")
        sources = load.from_file(tmp_path / "reach.yaml").settings.sources
        return {name: source.model_extra["mcp"] for name, source in sources.items()}

    return imported


def test_the_starter_config_works(tmp_path):
    assert reach("init", cwd=tmp_path).returncode == 0
    assert json.loads(reach("call", "weather", '{"city": "Oslo"}', cwd=tmp_path).stdout)["sky"] == "clear"


def test_an_imported_server_works_as_it_did_in_the_client(tmp_path):
    (tmp_path / "notes.py").write_text(SERVER)
    server = {"command": sys.executable, "args": [str(tmp_path / "notes.py")], "env": {"OWNER": "王: #1"}}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"notes": server}}))
    assert reach("init", "--from", "mcp.json", cwd=tmp_path).returncode == 0
    assert "王: #1" in reach("call", "notes_delete_note", cwd=tmp_path).stdout


def test_each_clients_spellings_are_understood(imported, monkeypatch, tmp_path):
    monkeypatch.setenv("TOKEN", "t")
    servers = {
        "old": {"type": "sse", "url": "http://127.0.0.1:1/sse", "headers": {"X-Key": "${env:TOKEN}"}},
        "windsurf": {"serverUrl": "http://127.0.0.1:1/mcp"},
        "我的 files": {"command": "C:\\bin\\x.exe", "args": ["${workspaceFolder}", 8], "env": {"DEBUG": True}},
        "off": {"command": "x", "disabled": True},
        "reach": {"command": "reach", "args": ["mcp"]},
    }
    assert imported({"servers": servers}) == {
        "old": {"url": "http://127.0.0.1:1/sse", "headers": {"X-Key": "t"}, "transport": "sse"},
        "windsurf": {"url": "http://127.0.0.1:1/mcp"},
        "我的 files": {"command": ["C:\\bin\\x.exe", str(tmp_path), "8"], "env": {"DEBUG": "true"}},
    }


def test_comments_trailing_commas_and_a_byte_order_mark_are_fine(imported):
    text = '\ufeff{\r\n // mine\r\n "mcpServers": {"a": {"command": "x", "args": ["\\ud83d\\ude00"],},},\r\n}'
    assert imported(text.encode()) == {"a": {"command": ["x", "😀"]}}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{\n"mcpServers": {', "line 2"),
        (b"[]", "found no servers"),
        (b'{"mcpServers": {"a": {}}}', "'a' needs a `command`"),
    ],
)
def test_a_file_that_cannot_be_imported_says_why(imported, content, message):
    with pytest.raises(ConfigError, match=message):
        imported(content)


def test_a_replaced_config_is_private_too(tmp_path):
    (config := tmp_path / "reach.yaml").touch()
    config.chmod(0o644)
    reach("init", "--force", cwd=tmp_path)
    assert config.stat().st_mode & 0o777 == 0o600
