"""Reads the servers of clients' files, and gives each a name of its own."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from agentreach.cli.importer.clients import Client, locate, parse, project_of, recognise, section
from agentreach.cli.importer.rules import apply_rules
from agentreach.cli.importer.servers import Server, convert
from agentreach.core.codec import JsonObject
from agentreach.core.errors import ConfigError

_PLACES = (("mcpServers",), ("servers",), ("mcp", "servers"), ("mcp_servers",))


@dataclass
class ClientFile:
    """A client's config file, and its servers."""

    path: Path
    client: Client
    document: JsonObject
    place: tuple[str, ...]
    """The keys that the servers are under."""
    servers: list[Server]


def read_files(given: Sequence[str], client: Client | None, existing: Mapping[str, JsonObject]) -> list[ClientFile]:
    """Reads clients' files.

    Args:
        given: Paths, or the names of clients.
        client: The client that the files belong to. Default: each is recognised.
        existing: The `mcp` settings of the sources that reach.yaml already has, by name.
    """
    files = [_read(path, client or named) for path, named in dict.fromkeys(map(locate, given))]
    _name_sources([server for file in files for server in file.servers], existing)
    for file in files:
        apply_rules(file.client, file.path, file.document, project_of(file.path), file.servers)
    return files


def _read(path: Path, client: Client | None) -> ClientFile:
    document = parse(path)
    client = client or recognise(path, document)
    place = next((place for place in _PLACES if section(document, *place)), _PLACES[0])
    servers = [convert(name, entry, client, project_of(path)) for name, entry in section(document, *place).items()]
    if client is Client.CLAUDE_CODE:
        servers += list(_project_servers(document, servers))
    if not servers:
        raise ConfigError(f'{path}: found no servers. Expected {{"mcpServers": {{"name": {{"command": …}}}}}}.')
    return ClientFile(path, client, document, place, [server for server in servers if not server.is_reach])


def _project_servers(document: JsonObject, shared: list[Server]) -> Iterator[Server]:
    for folder in section(document, "projects"):
        for name, entry in section(document, "projects", folder, "mcpServers").items():
            server = convert(name, entry, Client.CLAUDE_CODE, Path(folder))
            server.project = folder
            if "command" in server.mcp:
                server.mcp.setdefault("cwd", folder.replace("${", "$${"))
            for shadowed in shared:
                if shadowed.name == name:
                    shadowed.absent_from.add(folder)
            yield server


def _connection(mcp: JsonObject) -> JsonObject:
    """Returns the settings that tell one server from another."""
    return {key: mcp.get(key) for key in ("command", "env", "env_file", "cwd", "url", "headers")}


def _name_sources(servers: list[Server], existing: Mapping[str, JsonObject]) -> None:
    """Gives different servers different names. A server that two files have in common becomes one source."""
    taken = {name: _connection(mcp) for name, mcp in existing.items()}
    names = {*existing, *(server.source for server in servers)}
    for server in servers:
        # The grant `db_*` would also reach the tools of a source named db_prod.
        nested = any(server.source.startswith(f"{name}_") for name in names)
        base = server.source.replace("_", "-") if nested else server.source
        identity = _connection(server.mcp)
        candidates = (base if number == 1 else f"{base}-{number}" for number in count(1))
        server.source = next(name for name in candidates if taken.setdefault(name, identity) == identity)
        if server.source != server.name:
            server.notes.insert(0, f"its source is named {server.source}")
