"""Applies a client's permission rules, which are often in other files than its servers.

The rules name servers and tools that the client no longer sees, so they would all stop working in silence. What they
deny is disabled in Reach, and the rules that allow or ask are listed under their new names.
"""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from agentreach.cli.importer.clients import Client, parse, section, user_file
from agentreach.cli.importer.servers import Server
from agentreach.core.codec import JsonObject

_GEMINI_TOOLS = re.compile(r".*\(.*|run_shell_command|ShellTool|web_fetch|google_web_search|save_memory|replace|glob")
"""Gemini CLI's own tools, which share a list with those of its servers."""


def apply_rules(client: Client, file: Path, document: JsonObject, project: Path | None, servers: list[Server]) -> None:
    """Disables the servers and tools that the client denies.

    Args:
        client: The client that the file belongs to.
        file: The file that the servers came from.
        document: The content of that file.
        project: The project that the file belongs to, if any.
        servers: The servers, which are changed in place.

    Raises:
        ConfigError: A file of rules cannot be read, so what it denies is not known.
    """
    if client is Client.GEMINI:
        _gemini(file, document, servers)
    elif client is Client.CURSOR:
        _cursor(file, servers)
    elif client is Client.CLAUDE_CODE:
        _claude_code(file, document, project, servers)
    elif client is Client.OTHER:
        _claude_settings(document, servers)


def _read(*files: Path) -> Iterator[JsonObject]:
    return (parse(file) for file in dict.fromkeys(files) if file.is_file())


def _listed(document: JsonObject, key: str) -> list[Any]:
    value = document.get(key) or []
    return value if isinstance(value, list) else [value]


def _switch_off(server: Server, reason: str, project: str | None = None) -> None:
    if project and not server.project:
        server.absent_from.add(project)
    else:
        server.disable(reason)


def _deny(server: Server, tool: str, rule: str, project: str | None = None) -> None:
    if tool == "*":
        _switch_off(server, f"the client's rule `{rule}` denies it", project)
        return
    server.denied.append(tool)
    if project and not server.project:
        server.notes.append(f"`{rule}` is denied in {project}, and Reach disables it in every project")


def _claude_code(file: Path, document: JsonObject, project: Path | None, servers: list[Server]) -> None:
    system = {"darwin": "/Library/Application Support/ClaudeCode", "win32": r"C:\Program Files\ClaudeCode"}
    managed = Path(system.get(sys.platform, "/etc/claude-code"))
    user = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    files = [managed / "managed-settings.json", *sorted(managed.glob("managed-settings.d/*.json"))]
    for settings in (document, *_read(*files, user / "settings.json", *_claude_files(file.parent))):
        _claude_settings(settings, servers)
    if project:
        for state in _read(user_file(Client.CLAUDE_CODE)):
            _claude_settings(section(state, "projects", project.as_posix()), servers)
    for folder in section(document, "projects"):
        present = [server for server in servers if server.project in (None, folder)]
        for settings in (section(document, "projects", folder), *_read(*_claude_files(Path(folder)))):
            # This one list is about the project's .mcp.json, and not about the servers of this file.
            _claude_settings({**settings, "disabledMcpjsonServers": []}, present, folder)


def _claude_files(folder: Path) -> Sequence[Path]:
    return [folder / ".claude" / "settings.json", folder / ".claude" / "settings.local.json"]


def _claude_settings(settings: JsonObject, servers: list[Server], project: str | None = None) -> None:
    switched_off = [*_listed(settings, "disabledMcpServers"), *_listed(settings, "disabledMcpjsonServers")]
    for server in servers:
        if server.name in switched_off:
            _switch_off(server, "the client has it switched off", project)
        if any(_describes(entry, server) for entry in _listed(settings, "deniedMcpServers")):
            _switch_off(server, "it is in the client's `deniedMcpServers`", project)
        allowed = settings.get("allowedMcpServers")
        if isinstance(allowed, list) and not any(_describes(entry, server) for entry in allowed):
            _switch_off(server, "it is not in the client's `allowedMcpServers`", project)
        for kind in ("deny", "ask", "allow"):
            for rule in map(str, _listed(section(settings, "permissions"), kind)):
                if (tool := _claude_tool(rule, server)) and kind == "deny":
                    _deny(server, tool, rule, project)
                elif tool and rule != "mcp__*":
                    server.notes.append(f"the {kind} rule `{rule}` must become `mcp__reach__{server.source}_{tool}`")


def _describes(entry: Any, server: Server) -> bool:
    entry, command = section(entry), server.mcp.get("command")
    by_url = "url" in server.mcp and fnmatchcase(server.mcp["url"].lower(), str(entry.get("serverUrl", "")).lower())
    return by_url or entry.get("serverName") == server.name or bool(command and entry.get("serverCommand") == command)


def _claude_tool(rule: str, server: Server) -> str | None:
    """Returns the glob for the tools of a server that a rule such as `mcp__git__git_reset` names, or None."""
    if not rule.startswith("mcp__"):
        return None
    name, rest = re.sub(r"[^\w-]", "_", server.name, flags=re.ASCII), rule.removeprefix("mcp__").partition("(")[0]
    if rest.startswith(f"{name}__"):
        return rest.removeprefix(f"{name}__") or "*"
    pattern, _, tool = rest.partition("__")
    return (tool or "*") if fnmatchcase(name, pattern) else None


def _cursor(file: Path, servers: list[Server]) -> None:
    user = user_file(Client.CURSOR).with_name("cli-config.json")
    for settings in _read(user, file.with_name("cli-config.json"), file.with_name("cli.json")):
        for rule in map(str, _listed(section(settings, "permissions"), "deny")):
            if named := re.fullmatch(r"Mcp\(([^:]+):?(.*)\)", rule):
                for server in servers:
                    if fnmatchcase(server.name, named[1].strip()):
                        _deny(server, named[2].strip() or "*", rule)


def _gemini(file: Path, document: JsonObject, servers: list[Server]) -> None:
    user = user_file(Client.GEMINI)
    folders = (user.parent, file.parent)
    documents = [document, *_read(user)]
    switches = list(_read(*(folder / "mcp-server-enablement.json" for folder in folders)))
    policies = list(_read(*(policy for folder in folders for policy in sorted(folder.glob("policies/*.toml")))))
    for server in servers:
        if any(section(state, server.name.lower()).get("enabled") is False for state in switches):
            server.disable("the client has it switched off")
        for settings in documents:
            _gemini_settings(settings, server)
        for rule in (section(rule) for policy in policies for rule in _listed(policy, "rule")):
            if rule.get("decision") == "deny":
                _gemini_policy(rule, server)


def _gemini_settings(settings: JsonObject, server: Server) -> None:
    mcp = section(settings, "mcp")
    allowed = _listed(mcp, "allowed") or _listed(settings, "allowMCPServers")
    if allowed and server.name not in allowed:
        server.disable("it is not in the client's `mcp.allowed`")
    elif allowed:
        server.notes.append('add "reach" to the client\'s `mcp.allowed`')
    if server.name in [*_listed(mcp, "excluded"), *_listed(settings, "excludeMCPServers")]:
        server.disable("it is in the client's `mcp.excluded`")
    for rule in map(str, [*_listed(section(settings, "tools"), "exclude"), *_listed(settings, "excludeTools")]):
        if tool := _gemini_tool(rule, server):
            _deny(server, tool, rule)


def _gemini_policy(rule: JsonObject, server: Server) -> None:
    """Applies a rule that denies. A rule that holds only for some arguments or modes disables the whole tool."""
    for name in map(str, _listed(rule, "toolName") or ["*"]):
        if "mcpName" in rule:
            tool = name if fnmatchcase(server.name, str(rule["mcpName"])) else None
        else:
            tool = _gemini_tool(name, server) if name.startswith("mcp_") or "__" in name else None
        if tool:
            _deny(server, tool, f"policies: {name}")


def _gemini_tool(rule: str, server: Server) -> str | None:
    """Returns the glob for the tools of a server that a name stands for, with or without a server's prefix."""
    if rule == "mcp_*":
        return "*"
    for prefix in (f"mcp_{server.name}_", f"{server.name}__", "mcp_*_", "*__"):
        if rule.startswith(prefix):
            return rule.removeprefix(prefix)
    return None if rule.startswith("mcp_") or "__" in rule or _GEMINI_TOOLS.fullmatch(rule) else rule
