"""Tells the user what an import did, what to put in the client, and how to undo it all."""

import json
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from agentreach.cli.importer.clients import Client, section
from agentreach.cli.importer.reading import ClientFile
from agentreach.cli.importer.servers import Server
from agentreach.cli.importer.writing import Draft, agent_of, projects_of
from agentreach.core.codec import JsonObject

_STARTUP_SECONDS = 30
"""Codex waits 10 s by default, which is as long as Reach waits for a server whose tools it does not know yet."""
_USUAL_TIMEOUT = {Client.CODEX: 60, Client.GEMINI: 600}
_APPROVAL_MODES = ("approve", "auto", "writes", "prompt")
"""Codex's approval modes, from the one that asks least to the one that asks most."""


def report(draft: Draft, files: Sequence[ClientFile]) -> str:
    """Returns the text that `reach init --from` prints."""
    config = draft.path
    servers = [server for file in files for server in file.servers]
    paragraphs = [f"Wrote {config}.", *map(_outcomes, files)]
    paragraphs += [
        "Tools get new names: the tool `read` of a server `files` is now `files_read` of the server `reach`. The "
        "client's allow and deny rules must follow, because rules under the old names no longer apply. Tools that "
        "you switched off in the client's window are not in its files, so switch those off again.",
        "Reach keeps a record of every call with its arguments, and each result for a day, in "
        f"{config.absolute().parent / '.reach'}. It hides the secrets that it knows of. Keep {config.name} out of "
        "version control, since it holds your servers' keys.",
        "No file of the client was changed, so make a copy before you edit one. To undo it all, put that copy back, "
        f"and delete {config.name}, reach.schema.json and the .reach folder.",
    ]
    for file in files:
        moved = ", ".join(dict.fromkeys(server.name for server in file.servers if not server.disabled))
        action = f"replace {moved} with" if moved else "add"
        paragraphs += [f"In {file.path}, {action} this, and restart {file.client.value}:"]
        paragraphs += [_entry_text(draft, file, servers)]
    return "\n\n".join(paragraphs)


def _outcomes(file: ClientFile) -> str:
    lines = [f"From {file.path}:"]
    for server in file.servers:
        scope = f" (only in {server.project})" if server.project else ""
        state = f"disabled, because {server.disabled}. Leave it in the client" if server.disabled else "imported"
        lines += [f"  {server.name}{scope}: {state}", *(f"    - {note}" for note in dict.fromkeys(_notes(server)))]
    return "\n".join(lines)


def _notes(server: Server) -> Iterator[str]:
    if server.disabled:
        return
    if server.only is not None:
        yield f"only these tools are enabled: {', '.join(server.only) or 'none'}"
    if server.denied:
        yield f"these tools are disabled, as in the client: {', '.join(dict.fromkeys(server.denied))}"
    for name, placeholder in server.placeholders.passed.items():
        if name not in placeholder:
            yield f"the client hands {placeholder} to Reach as {name}. Set that yourself to use it in a shell"
    if "url" in server.mcp and "authorization" not in map(str.lower, server.mcp.get("headers", {})):
        yield f"if it needs a sign-in, run `reach login {server.source}`"
    yield from server.notes


def _entry_text(draft: Draft, file: ClientFile, servers: Sequence[Server]) -> str:
    """Returns Reach's entry in the shape of a client's file. `servers` are those of every imported file."""
    running = [server for server in servers if not server.disabled]
    # A client started from the Dock or the Start menu has another PATH, so the entry has whole paths.
    arguments = ["-m", "agentreach", "mcp", "-c", str(draft.path.absolute())]
    entry: JsonObject = {"command": sys.executable, "args": arguments}
    longest = max((server.timeout or 0 for server in running), default=0)
    if file.client is Client.CODEX:
        return _toml("mcp_servers.reach", entry | _codex_settings(running, draft.variables, longest))
    if file.client in (Client.CLAUDE_CODE, Client.CURSOR, Client.VSCODE):
        entry = {"type": "stdio"} | entry
    passed = {name: value for server in file.servers for name, value in server.placeholders.passed.items()}
    if file.client is Client.GEMINI:  # Like Codex, it withholds variables that the entry does not name.
        passed = {name: f"${{{name}}}" for name in draft.variables} | passed
    if env := {name: passed[name] for name in draft.variables if name in passed}:
        entry["env"] = env
    if file.client is Client.GEMINI and longest > _USUAL_TIMEOUT[Client.GEMINI]:
        entry["timeout"] = round(longest * 1000)
    document: JsonObject = {"reach": entry}
    if file.client is Client.VSCODE:
        asked = section(file.document, *file.place[:-1]).get("inputs")
        document = {"servers": document} | ({"inputs": asked} if asked else {})
        document = {"mcp": document} if file.place[0] == "mcp" else document
    else:
        document = {"mcpServers": document}
    for project in projects_of(file.servers):
        own = entry | {"args": [*arguments, "--agent", agent_of(project)]}
        document.setdefault("projects", {})[project] = {"mcpServers": {"reach": own}}
    return json.dumps(document, indent=2, ensure_ascii=False)


def _codex_settings(servers: Sequence[Server], variables: list[str], longest: float) -> JsonObject:
    settings: JsonObject = {"startup_timeout_sec": _STARTUP_SECONDS}
    if variables:
        settings["env_vars"] = variables
    if longest > _USUAL_TIMEOUT[Client.CODEX]:
        settings["tool_timeout_sec"] = longest
    modes = [server.approval if server.approval in _APPROVAL_MODES else "auto" for server in servers]
    if (strictest := max(modes, key=_APPROVAL_MODES.index, default="auto")) != "auto":
        settings["default_tools_approval_mode"] = strictest
    tools = {f"{server.source}_{name}": own for server in servers for name, own in server.tool_settings.items()}
    return settings | ({"tools": tools} if tools else {})


def _toml(table: str, settings: JsonObject) -> str:
    return "\n".join([f"[{table}]", *(f"{key} = {_toml_value(value)}" for key, value in settings.items())])


def _toml_value(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml_value(key)} = {_toml_value(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False, default=str)
