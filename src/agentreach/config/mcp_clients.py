"""Converts an MCP client's server list to the `sources` section of a reach.yaml."""

import json
import re
from pathlib import Path
from typing import Any

import json5

from agentreach.core.codec import JsonObject
from agentreach.core.errors import ConfigError

_SOURCE = """\
  {name}:
    mcp:
{settings}
    follow_changes: true  # As in the client, the server's changes to its tools apply without review.
    overrides:
      "*": {{confirm: false}}  # The client's own prompt asks before a call. Without this, Reach holds destructive ones.
"""


def import_servers(file: Path) -> str:
    """Returns reach.yaml text for the servers in a config file of Claude, Cursor, VS Code, Windsurf or Cline."""
    sources = "".join(_source(file, name, server) for name, server in _servers(file).items())
    return f"# Imported from {_yaml(file.name)}.\n\nsources:\n{sources}"


def _servers(file: Path) -> JsonObject:
    try:
        document = json5.loads(file.read_text("utf-8-sig"), allow_duplicate_keys=False)
    except UnicodeError:
        raise ConfigError(f"{file}: not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{file}: not valid JSON: {str(error).replace('<string>:', 'line ')}") from None
    for place in (("mcpServers",), ("servers",), ("mcp", "servers")):
        found = document
        for key in place:
            found = found.get(key) if isinstance(found, dict) else None
        if isinstance(found, dict) and found:
            return found
    raise ConfigError(f'{file}: found no servers. Expected {{"mcpServers": {{"name": {{"command": …}}}}}}.')


def _source(file: Path, name: str, server: Any) -> str:
    settings = _settings(server) if isinstance(server, dict) else None
    if settings is None:
        raise ConfigError(f"{file}: the server '{name}' needs a `command` with a list of `args`, or a `url`.")
    lines = (f"      {key}: {_yaml(_variables(value, file))}" for key, value in settings.items() if value)
    text = _SOURCE.format(name=_yaml(name.strip()), settings="\n".join(lines))
    disabled = server.get("disabledTools") or []
    if not (isinstance(disabled, list) and all(isinstance(tool, str) for tool in disabled)):
        raise ConfigError(f"{file}: `disabledTools` of the server '{name}' must be a list of names.")
    text += "".join(f"      {_yaml(tool)}: {{enabled: false}}\n" for tool in dict.fromkeys(disabled))
    if server.get("disabled") is True or server.get("enabled") is False:
        return "  # Disabled in the client:\n" + re.sub(r"(?m)^  ", "  # ", text)
    argv = settings.get("command", [])
    if "mcp" in argv and any(Path(word).stem in ("reach", "agentreach") for word in argv[:3]):
        return f"  # {_yaml(name)} is Reach itself, and is left out.\n"
    return text


def _settings(server: JsonObject) -> JsonObject | None:
    command, arguments = server.get("command"), server.get("args") or []
    if isinstance(command, str) and command.strip() and isinstance(arguments, list):
        argv = [command.strip(), *map(_text, arguments)]
        return {"command": argv, "env": _texts(server.get("env")), "cwd": _text(server.get("cwd") or "")}
    url = server.get("url") or server.get("serverUrl") or server.get("httpUrl")
    if not isinstance(url, str):
        return None
    sse = "sse" in (server.get("type"), server.get("transport"), server.get("transportType"))
    return {"url": url.strip(), "headers": _texts(server.get("headers")), "transport": "sse" if sse else None}


def _texts(values: Any) -> dict[str, str]:
    return {key: _text(value) for key, value in values.items() if value is not None} if isinstance(values, dict) else {}


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _variables(value: Any, file: Path) -> Any:
    """Turns each client's own placeholders into values, or into our `${NAME}`."""
    if isinstance(value, dict):
        return {key: _variables(item, file) for key, item in value.items()}
    if isinstance(value, list):
        return [_variables(item, file) for item in value]
    folder = file.absolute().parent
    known = {"workspaceFolder": folder.parent if folder.name.startswith(".") else folder, "userHome": Path.home()}

    def translate(match: re.Match[str]) -> str:
        kind, name = match[1], match[2]
        if kind == "input:":
            name = re.sub(r"\W", "_", name).upper()
        return str(known[name]) if name in known and not kind else f"${{{name}}}"

    return re.sub(r"\$\{(env:|input:)?([^{}]+)\}", translate, value)


def _yaml(value: Any) -> str:
    """JSON is YAML, and quotes everything."""
    # The JSON5 reader leaves an escaped emoji as two halves, which this joins.
    return json.dumps(value, ensure_ascii=False).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
