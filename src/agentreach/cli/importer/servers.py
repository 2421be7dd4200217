"""Converts one server of a client's file. Each of its settings is carried over, or is named in a note."""

import glob
import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from agentreach.adapters.mcp.settings import McpSettings
from agentreach.cli.importer.clients import Client, section
from agentreach.cli.importer.placeholders import Placeholders
from agentreach.core.codec import JsonObject
from agentreach.core.model import mistakes

_ASKING = "It says when the client asks you, so set it on Reach's entry if you still want it"
_EXPLAINED = dict.fromkeys(("trust", "alwaysAllow", "autoApprove"), _ASKING)
_RESTRICTS = re.compile(r"sandbox|deny|denied|allow|[ei][xn]clude|block|restrict|permi|read_?only|abled|omit", re.I)
_NEEDED = {"headersHelper", "http_headers_helper", "targetAudience", "targetServiceAccount", "tcp"}
"""Settings without which a server cannot be reached."""
_USUAL = {"environment_id": "local", "authProviderType": "dynamic_discovery"}
"""Settings that Reach can follow only at these values."""
_TRANSPORTS = {"stdio", "local", "http", "sse", "streamable-http", "streamablehttp", "streamable_http"}
_OAUTH = {"clientid": "client_id", "clientsecret": "client_secret", "redirecturi": "redirect_uri", "issuer": "issuer"}


@dataclass
class Server:
    """One of a client's servers, in Reach's terms."""

    name: str
    """The client's name for the server."""
    source: str
    """The name of the source in reach.yaml, which is the prefix of its tools."""
    placeholders: Placeholders
    mcp: JsonObject = field(default_factory=dict)
    timeout: float | None = None
    only: list[str] | None = None
    """Globs for the only tools that the client allows."""
    denied: list[str] = field(default_factory=list)
    """Globs for the tools that the client denies."""
    approval: str | None = None
    """Codex's approval mode for the server."""
    tool_settings: JsonObject = field(default_factory=dict)
    """Codex's own settings for each tool, which move to Reach's entry."""
    project: str | None = None
    """The one project of Claude Code that has this server."""
    absent_from: set[str] = field(default_factory=set)
    """The projects of Claude Code that switch this server off, or have their own of the same name."""
    disabled: str | None = None
    """Why the server must not run."""
    notes: list[str] = field(default_factory=list)

    @property
    def is_reach(self) -> bool:
        """Whether this is Reach's own entry, from an earlier import."""
        command = self.mcp.get("command", [])
        programs = (re.split(r"[\\/]", word)[-1].removesuffix(".exe") for word in command[:3])
        return "mcp" in command and any(program in ("reach", "agentreach") for program in programs)

    def disable(self, reason: str) -> None:
        """Keeps the server from running. Every reason is kept."""
        if reason not in (self.disabled or ""):
            self.disabled = f"{self.disabled}; {reason}" if self.disabled else reason


class _Malformed(Exception):
    """A setting has the wrong type."""


def convert(name: str, entry: Any, client: Client, project: Path | None) -> Server:
    """Converts a server. A server that cannot be converted comes back disabled, so that it costs no other.

    Args:
        name: The server's key in the client's file.
        entry: The value under that key.
        client: The client that the file belongs to.
        project: The folder that the server's relative paths start from, if the file belongs to one project.
    """
    source = re.sub(r"[^\w.-]+", "-", name.strip()) or "server"
    server = Server(name, source, Placeholders(client, project))
    try:
        _Converter(server, entry if isinstance(entry, dict) else {}, client, project).run()
    except _Malformed as error:
        # Its restrictions may be unread, so it is not written out for the user to switch on.
        server.mcp = {}
        server.disable(str(error))
    return server


class _Converter:
    """Takes each setting that it understands out of an entry, so that whatever is left can be named."""

    def __init__(self, server: Server, entry: JsonObject, client: Client, project: Path | None) -> None:
        self._server = server
        self._left = {key: value for key, value in entry.items() if value is not None}
        self._client = client
        self._project = project
        self._translate = server.placeholders.translate

    def run(self) -> None:
        server = self._server
        kind = (self._take(str, "type", "transport", "transportType") or "stdio").lower()
        found = self._program() if self._left.get("command") else self._address(kind)
        server.mcp = {key: value for key, value in found.items() if value}
        if kind not in _TRANSPORTS:
            server.disable(f"Reach does not speak its transport, `{kind}`")
        if self._take(bool, "disabled") or self._take(bool, "enabled") is False:
            server.disable("the client has it switched off")
        self._tools()
        self._timeout()
        self._name_the_rest()
        if "${" not in server.mcp.get("url", ""):
            try:
                McpSettings.model_validate(server.mcp, context={"base": Path.cwd()})
            except ValidationError as error:
                where, message = mistakes(error)[0]
                server.disable(f"`{'.'.join(map(str, where))}`: {message}")
        for name in dict.fromkeys(server.placeholders.required):
            if name not in os.environ:
                server.notes.append(f"it is offline wherever {name} is not set, as in this shell")

    def _take(self, kind: type[Any], *keys: str) -> Any:
        """Removes and returns the first of these settings that is there. The others stay, and are named later."""
        for key in keys:
            if key in self._left:
                if not isinstance(value := self._left.pop(key), kind):
                    expected = {str: "text", bool: "true or false", list: "a list", dict: "an object"}
                    raise _Malformed(f"`{key}` must be {expected[kind]}")
                return value
        return None

    def _values(self, *keys: str) -> dict[str, str]:
        given = self._take(dict, *keys) or {}
        return {name: self._translate(_text(value)) for name, value in given.items() if value is not None}

    def _path(self, key: str) -> str | None:
        path = self._translate(self._take(str, key) or "")
        anchored = re.match(r"[~/\\]|\$\{|[A-Za-z]:|$", path)
        return path if anchored else str((self._project or Path.cwd()) / path)

    def _program(self) -> JsonObject:
        env = self._values("env")
        for item in self._take(list, "env_vars") or []:
            name = _text(section(item).get("name", item))
            env.setdefault(name, self._server.placeholders.variable(name, ":-"))
        command, arguments = self._take(str, "command").strip(), self._take(list, "args") or []
        # Cursor also takes a whole command line as the command.
        whole_line = self._client is Client.CURSOR and not arguments and not re.match(r"\S*[\\/]", command)
        words = [word.strip("\"'") for word in re.findall(r"\"[^\"]*\"|'[^']*'|\S+", command)] if whole_line else []
        return {
            "command": [self._translate(_text(word), env) for word in words or [command, *arguments]],
            "env": env,
            "env_file": self._path("envFile"),
            "inherit_env": self._client.passes_environment,
            "cwd": self._path("cwd"),
        }

    def _address(self, kind: str) -> JsonObject:
        url = self._take(str, "httpUrl", "url", "serverUrl")
        if not url:
            raise _Malformed("it has neither a `command` nor a `url`")
        variable, headers = self._server.placeholders.variable, self._values("headers", "http_headers")
        for header, name in (self._take(dict, "env_http_headers") or {}).items():
            headers[header] = variable(_text(name), ":-")
        if name := self._take(str, "bearer_token_env_var"):
            headers["Authorization"] = f"Bearer {variable(name)}"
        transport = "sse" if kind == "sse" else None
        return {"url": self._translate(url.strip()), "headers": headers, "transport": transport, "oauth": self._oauth()}

    def _oauth(self) -> JsonObject:
        key = next((key for key in ("oauth", "auth") if section(self._left, key)), "oauth")
        given = dict(self._take(dict, key) if section(self._left, key) else {})
        oauth: JsonObject = {}
        if scopes := given.pop("scopes", None) or self._take(list, "scopes"):
            oauth["scopes"] = [*map(_text, scopes)] if isinstance(scopes, list) else _text(scopes).split()
        if metadata := given.pop("authServerMetadataUrl", None):
            oauth["issuer"] = re.sub(r"/\.well-known/[^/]+", "", self._translate(_text(metadata)))
        for name, value in given.items():
            plain = name.lower().replace("_", "")
            if plain in _OAUTH:
                oauth[_OAUTH[plain]] = self._translate(_text(value))
            elif plain == "callbackport":
                oauth["redirect_uri"] = f"http://localhost:{value}/callback"
            elif (name, value) != ("enabled", True):
                self._server.notes.append(f"`{key}.{name}` is not carried over")
        if "issuer" not in oauth and (registered := [name for name in oauth if name != "scopes"]):
            self._server.notes.append(
                f"`{key}` names a registered client, which Reach uses only with its issuer. If `reach login` fails, "
                f"add issuer, {', '.join(registered)} under this source's `oauth`"
            )
            return {name: value for name, value in oauth.items() if name == "scopes"}
        return oauth

    def _tools(self) -> None:
        server = self._server
        server.only = self._names("includeTools", "enabled_tools")
        for key in ("excludeTools", "disabled_tools", "disabledTools"):
            server.denied += self._names(key) or []
        if self._client is Client.CODEX:
            server.approval = self._take(str, "default_tools_approval_mode")
            if server.approval:
                server.notes.append("Reach's entry has the strictest `default_tools_approval_mode` of all the servers")
            server.tool_settings = self._take(dict, "tools") or {}
            tools = server.tool_settings
            server.denied += [glob.escape(name) for name in tools if section(tools, name).get("enabled") is False]
        elif (tools := self._left.pop("tools", ["*"])) != ["*"]:  # Copilot's list of the only tools to offer.
            self._left["tools"] = tools
            server.only = self._names("tools")

    def _names(self, *keys: str) -> list[str] | None:
        key = next((key for key in keys if key in self._left), keys[0])
        names = self._take(list, key)
        if names and not all(isinstance(name, str) for name in names):
            raise _Malformed(f"`{key}` must be a list of names")
        # Gemini CLI lets a name be followed by arguments in brackets, and ignores those.
        return names and [glob.escape(name.partition("(")[0].strip()) for name in names]

    def _timeout(self) -> None:
        """Takes a timeout whose unit is known. Other clients differ on the unit, so theirs is left to be named."""
        in_milliseconds = self._client in (Client.CLAUDE_CODE, Client.GEMINI)
        key, per_second = ("timeout", 1000) if in_milliseconds else ("tool_timeout_sec", 1)
        if isinstance(given := self._left.get(key), int | float) and 0 < given < float("inf"):
            self._server.timeout = self._left.pop(key) / per_second

    def _name_the_rest(self) -> None:
        for key, value in self._left.items():
            empty_allow_list = value == [] and re.search("allow|include|enabled", key, re.I) and key not in _EXPLAINED
            if not (value or empty_allow_list) or value == _USUAL.get(key):
                continue
            if key in _NEEDED or key in _USUAL:
                self._server.disable(f"it needs `{key}`, which Reach does not have")
            elif key not in _EXPLAINED and _RESTRICTS.search(key):
                self._server.disable(f"Reach cannot enforce its `{key}`")
            else:
                self._server.notes.append(
                    ". ".join(filter(None, [f"`{key}` is not carried over", _EXPLAINED.get(key)]))
                )


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str)
