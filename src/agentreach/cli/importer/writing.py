"""Writes imported servers as reach.yaml, or adds them to a reach.yaml without disturbing its text."""

import glob
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path, PureWindowsPath
from textwrap import indent
from typing import Any

import yaml

from agentreach.cli.importer.clients import section
from agentreach.cli.importer.servers import Server
from agentreach.config.yaml import parse
from agentreach.core.codec import JsonObject
from agentreach.core.errors import ConfigError

AGENT = "editor"

_NEW = f"""\
# Written by `reach init --from`. Run that again with another client's file to add its servers.
#
# Each source behaves as it did in the client:
#   lazy: true           The server starts at its first call.
#   timeout: client      The client's own timeout decides.
#   workspace: true      The server gets the client's roots and working folder.
#   optional: true       An unset variable takes only this source offline.
#   follow_changes: true The server's changes to its tools apply without review.
#   confirm: client      The client's own prompt decides whether a call runs.
#   repeats: run         A call that was cancelled or timed out can simply be made again,
#   guard_by_name: true  unless the tool's name says that it pays, sends, deletes or the like.

default_agent: {AGENT}  # `reach mcp` serves this agent when it is given no --agent.
name_limit: 52  # Clients put up to 12 characters before a tool's name, and models take 64.
results:
  whole: 25000  # A result of more tokens is stored, and the model gets a view of it.

agents:
  {AGENT}:
    expose: all  # For a short list of tools that find and call the others, write `expose: search`.
    grants:
      - tools: "*"

sources:
"""


@dataclass(frozen=True)
class Draft:
    """The text of a reach.yaml, and the settings that the text holds."""

    path: Path
    text: str = _NEW

    @property
    def settings(self) -> JsonObject:
        """The settings as they are written, with no variable filled in."""
        return section(parse(self.text.encode(), str(self.path))[0])

    @property
    def sources(self) -> dict[str, JsonObject]:
        """The `mcp` settings of each source."""
        sources = section(self.settings, "sources")
        return {name: section(sources, name, "mcp") for name in sources}

    @property
    def variables(self) -> list[str]:
        """The environment variables that the sources use, including the sources of earlier imports."""
        return list(dict.fromkeys(re.findall(r"(?<!\$)\$\{(\w+)(?:\}|:-)", json.dumps(self.sources, default=str))))

    def adding(self, key: str, block: str) -> "Draft":
        """Returns the draft with a block of entries at the top of a section, indented as the section is."""
        found = re.search(rf"(?m)^{key}:[ \t]*(?:#.*)?\n(?=(?:[ \t]*(?:#.*)?\n)*( *))", self.text)
        if not found:
            raise ConfigError(f"{self.path}: cannot merge, since it has no line `{key}:`. Replace it with --force.")
        head, tail = self.text[: found.end()], self.text[found.end() :]
        return replace(self, text=head + indent(block, found[1] or "  ") + tail)

    def granting(self, agent: str, tools: list[str]) -> "Draft":
        """Returns the draft with these as the tools of an agent's first grant."""
        node: Any = yaml.compose(self.text, yaml.SafeLoader)
        for key in ("agents", agent, "grants", 0, "tools"):
            node = node.value[0] if key == 0 else next(value for name, value in node.value if name.value == key)
        start, written = node.start_mark.index, self.text[node.start_mark.index : node.end_mark.index].rstrip()
        return replace(self, text=f"{self.text[:start]}{_yaml(tools)}{self.text[start + len(written) :]}")

    def granted(self, agent: str) -> list[str] | None:
        """Returns the tools of an agent's first grant, or None if it has no such grant."""
        match section(self.settings, "agents", agent).get("grants"):
            case [{"tools": str() | list() as tools}, *_]:
                return [tools] if isinstance(tools, str) else tools
        return None


def agent_of(project: str) -> str:
    """Returns the name of the agent for one project of Claude Code. It holds the whole path, so it is unique."""
    return re.sub(r"[^\w.]+", "-", PureWindowsPath(project).as_posix()).strip("-") or "root"


def projects_of(servers: Sequence[Server]) -> list[str]:
    """Returns the projects whose servers differ from those of every other project."""
    running = [server for server in servers if not server.disabled]
    return sorted({project for server in running for project in (server.project, *server.absent_from) if project})


def with_servers(draft: Draft, servers: Sequence[Server]) -> Draft:
    """Returns the draft with a source for each server, and an agent for each project that has its own servers."""
    existing, by_source = draft.sources, dict[str, list[Server]]()
    for server in servers:
        by_source.setdefault(server.source, []).append(server)
    blocks = []
    for source, copies in by_source.items():
        server = _strictest(copies)
        if source in existing:
            _compare(server, section(draft.settings, "sources", source, "overrides"))
        elif (block := _source(server)) and not (server.disabled and block.partition("\n")[0] in draft.text):
            blocks.append(block)
    draft = _with_agents(draft, servers, existing).adding("sources", "".join(blocks))
    if not draft.sources:
        reasons = "".join(f"\n  the server '{server.name}': {server.disabled}" for server in servers)
        raise ConfigError(f"No server can be imported.{reasons or ' The only one is Reach itself.'}")
    return draft


def _strictest(copies: list[Server]) -> Server:
    """Gives the first copy of a server that several files have the restrictions of them all."""
    first, *others = copies
    for other in others:
        first.denied += other.denied
        if other.only is not None:
            first.only = other.only if first.only is None else [name for name in first.only if name in other.only]
        if other.disabled:
            first.disable(other.disabled)
    for other in others:
        other.disabled = first.disabled
    return first


def _compare(server: Server, overrides: JsonObject) -> None:
    """Refuses to merge a server whose source exists with fewer restrictions than this client puts on it."""
    switches = _switches(server)
    off = {pattern for pattern in overrides if section(overrides, pattern).get("enabled") is False}
    on = {pattern for pattern in overrides if section(overrides, pattern).get("enabled") is True}
    loose = [pattern for pattern, enabled in switches.items() if not enabled and pattern not in off]
    if server.only is not None:
        loose += [pattern for pattern in on if not switches.get(pattern)]
    if server.disabled or loose:
        raise ConfigError(
            f"The source {server.source} exists, and this client restricts it further "
            f"({server.disabled or 'it denies ' + ', '.join(loose)}). Import every file in one command, with --force."
        )
    server.notes.append("the config already has it")


def _switches(server: Server) -> dict[str, bool]:
    """Returns whether the tools that each glob matches are enabled. What is denied wins over what is allowed."""
    allowed = [name for name in server.only or [] if not any(fnmatchcase(name, rule) for rule in server.denied)]
    rest = {} if server.only is None else {"*": False}
    return rest | dict.fromkeys(allowed, True) | dict.fromkeys(server.denied, False)


def _source(server: Server) -> str:
    mcp = server.mcp | {"lazy": True, "timeout": server.timeout or "client", "workspace": True}
    switches = _switches(server)
    lines = [
        f"{_yaml(server.source)}:",
        "  mcp:",
        *(f"    {key}: {'client' if value == 'client' else _yaml(value)}" for key, value in mcp.items()),
        "  optional: true",
        "  follow_changes: true",
        "  guard_by_name: true",
        "  overrides:",
        f'    "*": {{confirm: client, repeats: run{"" if switches.pop("*", True) else ", enabled: false"}}}',
        *(f"    {_yaml(pattern)}: {{enabled: {_yaml(enabled)}}}" for pattern, enabled in switches.items()),
    ]
    if server.disabled:
        reason = " ".join(server.disabled.split())
        lines = [f"# {line}" for line in (f"{server.source} is disabled: {reason}.", *(lines if server.mcp else []))]
    return "".join(f"{line}\n" for line in lines)


def _with_agents(draft: Draft, servers: Sequence[Server], existing: Mapping[str, JsonObject]) -> Draft:
    default, projects = str(draft.settings["default_agent"]), projects_of(servers)
    shared = draft.granted(default)
    if shared is None:
        raise ConfigError(f"{draft.path}: cannot merge, since the agent {default} has no grant of `tools`.")
    if "*" in shared:
        if not projects:
            return draft
        shared = [*map(_tools_of, existing), *section(draft.settings, "tools")]
    running = [server for server in servers if not server.disabled]
    scopes: dict[str, str | None] = {default: None} | {agent_of(project): project for project in projects}
    # The agents of projects from an earlier import also get the servers that every project has.
    scopes |= {name: None for name in re.findall(r'(?m)^ +"(.+)":  # The project', draft.text) if name not in scopes}
    for agent, project in scopes.items():
        present = [server for server in running if server.project in (None, project)]
        tools = [_tools_of(server.source) for server in present if project not in server.absent_from]
        absent = {_tools_of(server.source) for server in present}.difference(tools)
        had = shared if agent == default else draft.granted(agent)
        # A grant must name something, even when an agent has no server.
        tools = [tool for tool in dict.fromkeys([*(had or shared), *tools]) if tool not in absent] or ["no_server_*"]
        if had is None:
            header = f"{_yaml(agent)}:  # The project {_yaml(project)}\n"
            draft = draft.adding("agents", f"{header}  expose: all\n  grants:\n    - tools: {_yaml(tools)}\n")
        else:
            draft = draft.granting(agent, tools)
    return draft


def _tools_of(source: str) -> str:
    return f"{glob.escape(source.rstrip('_'))}_*"


def _yaml(value: Any) -> str:
    """Returns a value as JSON, which is YAML with every text quoted."""
    # The JSON5 reader leaves an escaped emoji as two halves, which this joins.
    text = json.dumps(value, ensure_ascii=False).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    # YAML refuses these characters, or takes them for line breaks.
    return re.sub("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]", lambda found: f"\\u{ord(found[0]):04x}", text)
