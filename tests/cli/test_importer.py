"""`reach init --from`, on files in each client's own format."""

import json
import sys
import tomllib

import pytest
from click.testing import CliRunner

from agentreach.cli.init import init
from agentreach.config import load


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "XDG_CONFIG_HOME", "APPDATA", "TOKEN"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)
    return home


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
    return path


def run(*files, options=()):
    return CliRunner().invoke(init, [*(word for file in files for word in ("--from", str(file))), *options])


class Imported:
    def __init__(self, tmp_path, *files):
        result = run(*files)
        assert result.exit_code == 0, result.output
        self.output = result.output
        self.config = load.from_file(tmp_path / "reach.yaml")
        self.sources = self.config.settings.sources
        self.printed = self.output.rpartition(":\n\n")[2]

    def mcp(self, source):
        return self.sources[source].model_extra["mcp"]

    def switches(self, source):
        overrides = self.sources[source].overrides
        return {name: each.enabled for name, each in overrides.items() if "enabled" in each.model_fields_set}

    def granted(self, agent):
        return self.config.settings.agents[agent].grants[0].tools


def test_the_config_behaves_like_going_direct(tmp_path):
    done = Imported(tmp_path, save(tmp_path / "mcp.json", {"mcpServers": {"git": {"command": "x"}}}))
    settings, every = done.config.settings, done.sources["git"].overrides["*"]
    assert (settings.agents[settings.default_agent].expose, settings.results.whole) == ("all", 25_000)
    assert (every.confirm, every.repeats) == ("client", "run")
    assert done.mcp("git") == {"command": ["x"], "lazy": True, "timeout": "client", "workspace": True}
    assert "expose: search" in (tmp_path / "reach.yaml").read_text()
    for words in ("allow and deny rules", str(tmp_path / ".reach"), "To undo"):
        assert words in done.output
    assert json.loads(done.printed)["mcpServers"]["reach"]["args"][-3:] == ["mcp", "-c", str(tmp_path / "reach.yaml")]


def test_claude_code_keeps_each_projects_servers_to_that_project(tmp_path, home):
    shop, blog = tmp_path / "shop", tmp_path / "blog"
    projects = {
        str(shop): {"mcpServers": {"db": {"command": "shop-db"}, "db_prod": {"command": "prod", "timeout": 90_000}}},
        str(blog): {"mcpServers": {}, "disabledMcpServers": ["git"]},
        str(tmp_path / "plain"): {"mcpServers": {}},
    }
    save(home / ".claude.json", {"mcpServers": {"git": {"command": "g"}, "db": {"command": "d"}}, "projects": projects})
    done = Imported(tmp_path, "claude-code")
    entries = json.loads(done.printed)["projects"]
    agents = {folder: entry["mcpServers"]["reach"]["args"][-1] for folder, entry in entries.items()}
    assert done.granted("editor") == ["git_*", "db_*"]
    assert {folder: done.granted(agent) for folder, agent in agents.items()} == {
        str(shop): ["git_*", "db-2_*", "db-prod_*"],
        str(blog): ["db_*"],
    }
    assert (done.mcp("db-2")["cwd"], done.mcp("db-prod")["timeout"]) == (str(shop), 90)

    merged = Imported(tmp_path, save(home / ".cursor/mcp.json", {"mcpServers": {"web": {"command": "w"}}}))
    assert merged.granted("editor") == ["git_*", "db_*", "web_*"]
    assert merged.granted(agents[str(blog)]) == ["db_*", "web_*"]


def test_what_claude_code_denies_is_disabled(tmp_path, home):
    servers = {name: {"command": name} for name in ("git", "my.db", "mail", "old", "banned")}
    save(home / ".claude/settings.json", {"permissions": {"deny": ["mcp__git__git_reset", "Bash(rm:*)", "mcp__mail"]}})
    rules = {"deny": ["mcp__my_db__drop_*"], "ask": ["mcp__git__git_commit"]}
    local = {"permissions": rules, "disabledMcpjsonServers": ["old"], "deniedMcpServers": [{"serverName": "banned"}]}
    save(tmp_path / ".claude/settings.local.json", local)
    done = Imported(tmp_path, save(tmp_path / ".mcp.json", {"mcpServers": servers}))
    assert {name: done.switches(name) for name in done.sources} == {
        "git": {"git_reset": False},
        "my.db": {"drop_*": False},
    }
    assert "`mcp__git__git_commit` must become `mcp__reach__git_git_commit`" in done.output


def test_vs_code_still_asks_for_inputs_and_a_sandboxed_server_stays_out(tmp_path, monkeypatch):
    monkeypatch.setenv("API_KEY", "k")
    inputs = [{"id": "api-key", "type": "promptString", "password": True}]
    servers = {
        "web": {"type": "sse", "url": "http://127.0.0.1:1/sse", "headers": {"X-Key": "${input:api-key}"}},
        "files": {"command": "x", "args": ["${workspaceFolder}", 8], "envFile": ".env", "dev": {"watch": "*"}},
        "boxed": {"command": "x", "sandboxEnabled": True},
    }
    done = Imported(tmp_path, save(tmp_path / "app/.vscode/mcp.json", {"servers": servers, "inputs": inputs}))
    assert (done.mcp("web")["headers"], done.mcp("web")["transport"]) == ({"X-Key": "k"}, "sse")
    assert done.mcp("files")["command"] == ["x", str(tmp_path / "app"), "8"]
    assert done.mcp("files")["env_file"] == str(tmp_path / "app/.env")
    assert "boxed" not in done.sources
    assert "cannot enforce its `sandboxEnabled`" in done.output
    assert "`dev` is not carried over" in done.output
    printed = json.loads(done.printed)
    assert (printed["inputs"], printed["servers"]["reach"]["env"]) == (inputs, {"API_KEY": "${input:api-key}"})


def test_cursors_own_file_follows_the_open_workspace(tmp_path, home, monkeypatch):
    monkeypatch.setenv("WORKSPACE_FOLDER", "/open")
    servers = {
        "files": {"command": "npx -y files ${workspaceFolder}"},
        "web": {"url": "https://example.com/mcp", "auth": {"CLIENT_ID": "me", "scopes": ["read"]}},
    }
    save(home / ".cursor/mcp.json", {"mcpServers": servers})
    save(home / ".cursor/cli-config.json", {"permissions": {"deny": ["Mcp(files:write_*)", "Shell(rm)"]}})
    done = Imported(tmp_path, "cursor")
    assert (done.mcp("files")["command"], done.switches("files")) == (
        ["npx", "-y", "files", "/open"],
        {"write_*": False},
    )
    assert done.mcp("web")["oauth"] == {"scopes": ["read"]}
    assert "client_id" in done.output
    assert json.loads(done.printed)["mcpServers"]["reach"]["env"] == {"WORKSPACE_FOLDER": "${workspaceFolder}"}


CODEX = """
model = "any"
[mcp_servers.docs]
command = 'C:\\bin\\docs.exe'
args = ["${literal}"]
env_vars = ["REGION"]
enabled_tools = ["search", "purge"]
disabled_tools = ["purge"]
tool_timeout_sec = 300
startup_timeout_sec = 20
tools.search.approval_mode = "prompt"
[mcp_servers.web]
url = "https://example.com/mcp"
bearer_token_env_var = "TOKEN"
[mcp_servers.off]
command = "x"
enabled = false
"""


def test_codex_gets_an_entry_in_toml_that_forwards_the_variables(tmp_path, home):
    save(home / ".codex/config.toml", CODEX)
    done = Imported(tmp_path, "codex")
    assert (done.mcp("docs")["command"], done.mcp("docs")["timeout"]) == (["C:\\bin\\docs.exe", "${literal}"], 300)
    assert done.switches("docs") == {"*": False, "search": True, "purge": False}
    assert done.config.unfilled == {"web": "the environment variable TOKEN is not set"}
    assert set(done.sources) == {"docs", "web"}
    assert "`startup_timeout_sec` is not carried over" in done.output
    entry = tomllib.loads(done.printed)["mcp_servers"]["reach"]
    assert (entry["env_vars"], entry["tool_timeout_sec"]) == (["REGION", "TOKEN"], 300)
    assert entry["tools"] == {"docs_search": {"approval_mode": "prompt"}}


def test_a_merged_entry_forwards_the_variables_of_earlier_imports(tmp_path, home):
    Imported(tmp_path, save(tmp_path / ".mcp.json", {"mcpServers": {"a": {"command": "x", "args": ["${EARLY:-1}"]}}}))
    done = Imported(tmp_path, save(home / ".codex/config.toml", CODEX))
    assert set(tomllib.loads(done.printed)["mcp_servers"]["reach"]["env_vars"]) == {"EARLY", "REGION", "TOKEN"}


def test_gemini_clis_lists_and_policies_are_followed(tmp_path, home, monkeypatch):
    monkeypatch.setenv("TOKEN", "t")
    servers = {
        "a": {"command": "x", "env": {"KEY": "$TOKEN"}, "timeout": 1500, "trust": True, "excludeTools": ["wipe"]},
        "b": {"httpUrl": "https://example.com/mcp", "includeTools": []},
        "c": {"command": "c"},
        "d": {"command": "d"},
        "e": {"httpUrl": "https://example.com/e", "authProviderType": "google_credentials"},
    }
    settings = {"mcpServers": servers, "mcp": {"excluded": ["c"]}, "tools": {"exclude": ["mcp_a_drop"]}}
    save(home / ".gemini/settings.json", settings)
    save(home / ".gemini/mcp-server-enablement.json", {"d": {"enabled": False}})
    save(home / ".gemini/policies/mine.toml", '[[rule]]\nmcpName = "a"\ntoolName = ["send"]\ndecision = "deny"')
    done = Imported(tmp_path, "gemini")
    assert {name: done.switches(name) for name in done.sources} == {
        "a": {"wipe": False, "drop": False, "send": False},
        "b": {"*": False},
    }
    assert (done.mcp("a")["env"], done.mcp("a")["timeout"]) == ({"KEY": "t"}, 1.5)
    assert "`trust` is not carried over" in done.output
    assert json.loads(done.printed)["mcpServers"]["reach"]["env"] == {"TOKEN": "${TOKEN}"}


@pytest.mark.parametrize(
    ("platform", "client", "file"),
    [
        ("darwin", "claude-desktop", "Library/Application Support/Claude/claude_desktop_config.json"),
        ("win32", "claude-desktop", "AppData/Roaming/Claude/claude_desktop_config.json"),
        ("darwin", "vscode", "Library/Application Support/Code/User/mcp.json"),
        ("win32", "vscode", "AppData/Roaming/Code/User/mcp.json"),
        ("linux", "vscode", ".config/Code/User/mcp.json"),
    ],
)
def test_a_clients_name_stands_for_its_file_on_each_system(home, monkeypatch, platform, client, file):
    from agentreach.cli.importer.clients import locate

    save(home / file, {})
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        assert locate(client)[0] == home / file


def test_a_placeholder_that_the_program_fills_in_itself_is_left_alone(tmp_path):
    server = {"command": "mcp-remote", "args": ["Authorization:${AUTH}"], "env": {"AUTH": "Bearer x"}}
    done = Imported(tmp_path, save(tmp_path / "mcp.json", {"mcpServers": {"remote": server}}))
    assert done.mcp("remote")["command"] == ["mcp-remote", "Authorization:${AUTH}"]


def test_two_files_merge_and_a_shared_server_keeps_every_restriction(tmp_path):
    first = save(tmp_path / "a.json", {"mcpServers": {"git": {"command": "g"}, "db": {"command": "one"}}})
    servers = {"git": {"command": "g", "disabledTools": ["reset"]}, "db": {"command": "two"}}
    second = save(tmp_path / "b.json", {"mcpServers": servers})
    done = Imported(tmp_path, first, second)
    assert (set(done.sources), done.switches("git")) == ({"git", "db", "db-2"}, {"reset": False})

    assert run(first, options=["--force"]).exit_code == 0
    assert "it denies reset" in run(second).output


def test_a_later_import_keeps_the_users_edits_and_repeats_nothing(tmp_path):
    servers = {"git": {"command": "g"}, "off": {"command": "x", "disabled": True}}
    Imported(tmp_path, first := save(tmp_path / "a.json", {"mcpServers": servers}))
    config = tmp_path / "reach.yaml"
    config.write_text(edited := config.read_text().replace("expose: all", "expose: search") + "# Mine.\n")
    Imported(tmp_path, first)
    assert config.read_text() == edited
    servers = {"web": {"command": "w"}, "reach": {"command": "C:\\bin\\reach.exe", "args": ["mcp"]}}
    done = Imported(tmp_path, save(tmp_path / "b.json", {"mcpServers": servers}))
    assert (set(done.sources), done.config.settings.agents["editor"].expose) == ({"git", "web"}, "search")


def test_a_config_that_was_not_imported_is_left_alone(tmp_path):
    save(tmp_path / "reach.yaml", "tools: {}")
    assert "exists" in run(save(tmp_path / "a.json", {"mcpServers": {"a": {"command": "x"}}})).output
    assert (tmp_path / "reach.yaml").read_text() == "tools: {}"


@pytest.mark.parametrize(
    "broken",
    [
        [],
        {},
        {"command": 1},
        {"command": "x", "args": "y"},
        {"command": "x", "disabledTools": 1},
        {"command": "x", "disabledTools": [{}]},
        {"command": "x", "allowedPaths": []},
        {"url": "example.com"},
        {"type": "ws", "url": "https://example.com"},
    ],
)
def test_a_broken_server_costs_only_itself(tmp_path, broken):
    done = Imported(tmp_path, save(tmp_path / "a.json", {"mcpServers": {"bad": broken, "good": {"command": "x"}}}))
    assert set(done.sources) == {"good"}
    assert "bad: disabled, because" in done.output


def test_comments_trailing_commas_and_a_byte_order_mark_are_fine(tmp_path):
    text = '\ufeff{\r\n // mine\r\n "mcpServers": {"我的": {"command": "x", "args": ["\\ud83d\\ude00\\u0085"],},},\r\n}'
    assert Imported(tmp_path, save(tmp_path / "a.json", text)).mcp("我的")["command"] == ["x", "😀\x85"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", '{\n"mcpServers": {', "line 2"),
        ("a.json", '{"a": 1, "a": 2}', "given twice"),
        ("a.toml", "\n[mcp_servers", "not valid TOML"),
        ("a.json", "[]", "found no servers"),
        ("a.json", '{"mcpServers": {"a": {}}}', "'a': it has neither a `command`"),
    ],
)
def test_a_file_that_cannot_be_imported_says_why(tmp_path, name, content, message):
    result = run(save(tmp_path / name, content))
    assert (result.exit_code, message in result.output) == (2, True)
    assert not (tmp_path / "reach.yaml").exists()
