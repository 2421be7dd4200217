"""The MCP clients whose configs can be imported: where each keeps its file, and how the file is recognised."""

import json
import os
import sys
import tomllib
from enum import Enum
from pathlib import Path
from typing import Any

import json5

from agentreach.core.codec import JsonObject
from agentreach.core.errors import ConfigError


class Client(Enum):
    """An MCP client. `OTHER` is any client that has an `mcpServers` object, such as Windsurf or Cline."""

    CLAUDE_CODE = "Claude Code"
    CLAUDE_DESKTOP = "Claude Desktop"
    CURSOR = "Cursor"
    VSCODE = "VS Code"
    CODEX = "Codex"
    GEMINI = "Gemini CLI"
    OTHER = "your client"

    @property
    def passes_environment(self) -> bool:
        """Whether the client gives its servers its own environment, and not a minimal one."""
        return self in (Client.CLAUDE_CODE, Client.CURSOR, Client.VSCODE, Client.GEMINI)


BY_NAME = {client.name.lower().replace("_", "-"): client for client in Client if client is not Client.OTHER}

_BY_PATH = {
    ".claude.json": Client.CLAUDE_CODE,
    ".mcp.json": Client.CLAUDE_CODE,
    "claude_desktop_config.json": Client.CLAUDE_DESKTOP,
    ".cursor": Client.CURSOR,
    ".vscode": Client.VSCODE,
    ".gemini": Client.GEMINI,
}
_GEMINI_KEYS = {"httpUrl", "includeTools", "excludeTools", "trust"}


def locate(given: str) -> tuple[Path, Client | None]:
    """Returns the file that a path or a client's name stands for, and the client if it was named."""
    path = Path(given).expanduser()
    client = None if path.is_file() else BY_NAME.get(given)
    file = user_file(client) if client else path
    if not file.is_file():
        raise ConfigError(f"{file}: no such file. Give a client's config file, or one of {', '.join(BY_NAME)}.")
    return file.absolute(), client


def user_file(client: Client) -> Path:
    """Returns the file in which a client keeps the servers that it uses in every project."""
    home = Path.home()
    applications = {
        "darwin": home / "Library" / "Application Support",
        "win32": _folder("APPDATA", home / "AppData" / "Roaming"),
    }.get(sys.platform, _folder("XDG_CONFIG_HOME", home / ".config"))
    # On Windows, the packaged build of Claude Desktop has a private copy of the roaming folder.
    packaged = _folder("LOCALAPPDATA", home / "AppData" / "Local").glob("Packages/Claude_*/LocalCache/Roaming")
    return {
        Client.CLAUDE_CODE: _folder("CLAUDE_CONFIG_DIR", home) / ".claude.json",
        Client.CLAUDE_DESKTOP: next(packaged, applications) / "Claude" / "claude_desktop_config.json",
        Client.CURSOR: home / ".cursor" / "mcp.json",
        Client.VSCODE: applications / "Code" / "User" / "mcp.json",
        Client.CODEX: _folder("CODEX_HOME", home / ".codex") / "config.toml",
        Client.GEMINI: _folder("GEMINI_CLI_HOME", home) / ".gemini" / "settings.json",
    }[client]


def _folder(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable) or default)


def recognise(file: Path, document: JsonObject) -> Client:
    """Returns the client that a file belongs to, judged by its place and then by its content."""
    if "mcp_servers" in document:
        return Client.CODEX
    if "servers" in document or "servers" in section(document, "mcp"):
        return Client.VSCODE
    if client := _BY_PATH.get(file.name) or _BY_PATH.get(file.parent.name):
        return client
    if "projects" in document:
        return Client.CLAUDE_CODE
    servers = section(document, "mcpServers")
    if "mcp" in document or any(_GEMINI_KEYS & section(servers, name).keys() for name in servers):
        return Client.GEMINI
    return Client.OTHER


def project_of(file: Path) -> Path | None:
    """Returns the project that a client's file belongs to, or None if the file serves every project."""
    folder = file.parent.parent if file.parent.name.startswith(".") else file.parent
    for_user = file.name in (".claude.json", "claude_desktop_config.json") or folder == Path.home()
    return None if for_user or "User" in file.parts[-4:] or file in map(user_file, BY_NAME.values()) else folder


def parse(file: Path) -> JsonObject:
    """Reads a file of TOML, or of JSON that may have comments and trailing commas."""
    kind = "TOML" if file.suffix.lower() == ".toml" else "JSON"
    try:
        text = file.read_text("utf-8-sig")
        document = tomllib.loads(text) if kind == "TOML" else _json(text)
    except UnicodeError:
        raise ConfigError(f"{file}: not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{file}: not valid {kind}: {str(error).replace('<string>:', 'line ')}") from None
    return document if isinstance(document, dict) else {}


def _json(text: str) -> Any:
    # Claude Code's file runs to megabytes, which the JSON5 reader would take minutes over.
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError:
        return json5.loads(text, object_pairs_hook=_without_repeats) if text.strip() else {}


def _without_repeats(pairs: Any) -> JsonObject:
    found: JsonObject = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f'the key "{key}" is given twice')
        found[key] = value
    return found


def section(document: Any, *keys: str) -> JsonObject:
    """Returns the object at a path of keys, or an empty one if there is none."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, dict) else {}
