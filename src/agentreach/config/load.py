"""Loads a config from a file or a mapping, and collects the secrets in it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from agentreach.config import yaml
from agentreach.config.origin import Origin
from agentreach.config.settings import Settings
from agentreach.config.variables import Variables
from agentreach.config.yaml import pasted
from agentreach.core import codec, limits
from agentreach.core.errors import ConfigError
from agentreach.core.model import Location
from agentreach.core.secrets import Secrets
from agentreach.util.interpreter import uncollected

Mode = Literal["run", "read", "inspect"]
"""How much an engine may change its store.

With `run`, the engine does everything. With `read`, it records its own calls, but does not impose its config on the
store: it publishes no definitions, applies no retention and sends no exports. With `inspect`, it changes nothing.
"""


@dataclass(frozen=True)
class Config:
    """Validated settings, with where they came from."""

    settings: Settings
    origin: Origin
    variables: Mapping[str, str] = field(default_factory=dict)
    """What the file took from the environment and from other files."""
    overrides: Mapping[str, Any] = field(default_factory=dict)
    """The sections that the program put in place of the file's."""
    written: float | None = None
    """When the file was last changed."""
    mode: Mode = "run"
    unfilled: Mapping[str, str] = field(default_factory=dict)
    """For each optional source whose variables could not be filled in, the reason."""
    offline: bool = False
    """Whether no back end may be started or called, as when a recording is replayed."""
    placeholders: frozenset[Location] = frozenset()
    """Offline, the sections and entries in which a placeholder stands for an unset variable."""


def from_mapping(sections: Mapping[str, Any], origin: Origin | None = None) -> Config:
    """Validates a mapping with the sections of reach.yaml, or raises `ConfigError`."""
    origin = origin or Origin()
    with origin.at():
        settings = Settings.model_validate(dict(sections), context={"base": origin.base})
    return Config(settings, origin, offline=bool(settings.recording and settings.recording.mode == "replay"))


def from_file(
    file: Path, overrides: Mapping[str, Any] | None = None, *, for_tool: str | None = None, offline: bool = False
) -> Config:
    """Reads a config file, fills in its variables, and validates it.

    Args:
        file: The path of reach.yaml.
        overrides: Sections that replace whole sections of the file.
        for_tool: A tool's name. The sources that cannot offer this tool are left out, so they need not be started.
        offline: Whether to do without secrets and back ends. Replaying a recording implies this.

    Raises:
        ConfigError: The file cannot be read or has a mistake. The message gives the line.
    """
    try:
        written, content = file.stat().st_mtime, file.read_bytes()
    except OSError as error:
        raise ConfigError(f"{file}: {error.strerror}. `reach init` writes a starter config.") from None
    with uncollected():
        document, lines = yaml.parse(content, str(file))
        origin = Origin(file.absolute().parent, file, lines)
        try:
            return replace(_checked(document, origin, overrides or {}, for_tool, offline), written=written)
        except ConfigError as error:
            cause = pasted(content, str(file))
            raise ConfigError(f"{error}\n{cause}") if cause else error from None


def _checked(
    document: Any, origin: Origin, overrides: Mapping[str, Any], for_tool: str | None, offline: bool
) -> Config:
    if not isinstance(document, dict | None):
        raise ConfigError(f"{origin.file}:1: expected sections such as `tools:` and `agents:`")
    if codec.nests_deeper(document, limits.NESTING):
        raise ConfigError(f"{origin.file}:1: nested more than {limits.NESTING} deep. Flatten it.")

    recording = overrides.get("recording", Variables(origin.base).fill((document or {}).get("recording")))
    offline = offline or (isinstance(recording, dict) and recording.get("mode") == "replay")

    # Unused sections are filled in too, because the secrets that they name must be known in order to be hidden.
    variables = Variables(origin.base, offline=offline)
    sections = variables.fill(document or {})
    unused: set[Location] = {(section,) for section in overrides}
    for name in _unrelated_sources(sections, for_tool) if for_tool else ():
        unused.add(("sources", name))
        del sections["sources"][name]
    mistakes = [(where, message) for where, message in variables.mistakes if not unused & {where[:1], where[:2]}]
    if fatal := [(where, message) for where, message in mistakes if not _is_optional(sections, where)]:
        raise origin.error(fatal)
    unfilled = {str(where[1]): message for where, message in mistakes}
    unset = frozenset(where[:2] for where in variables.placeholders if where[:1] not in unused)
    try:
        config = from_mapping({**sections, **overrides}, origin)
    except ConfigError as error:
        if not unset:
            raise
        raise ConfigError(f"{error}\nIf that setting uses an unset variable, give the variable a value.") from None
    settings = _without_services(config.settings, {where[0] for where in unset})
    offline = offline or config.offline
    return Config(settings, origin, variables.used, overrides, unfilled=unfilled, offline=offline, placeholders=unset)


def _without_services(settings: Settings, unset: set[str | int]) -> Settings:
    """Leaves out the store and Reach's other services where their sections hold placeholders, which lead nowhere."""
    changes: dict[str, Any] = {
        name: Settings.model_fields[name].default for name in ("redis", "llm", "webhook", "audit") if name in unset
    }
    if unset & {"store", "secret_key"}:
        changes |= {"store": "memory", "secret_key": None}
    if "routing" in unset:
        changes["routing"] = settings.routing.model_copy(update={"endpoint": None, "model": "none"})
    return settings.model_copy(update=changes) if changes else settings


def _is_optional(sections: Mapping[str, Any], where: Location) -> bool:
    """Returns whether a location is inside an optional source."""
    match where:
        case ("sources", str(name), str(), *_):
            return sections["sources"][name].get("optional") is True
    return False


def _unrelated_sources(sections: Mapping[str, Any], tool: str) -> list[str]:
    sources, tools = sections.get("sources"), sections.get("tools")
    if not isinstance(sources, dict):
        return []
    if isinstance(tools, dict) and tool in tools:
        return list(sources)
    prefixes = {name: entry.get("prefix") if isinstance(entry, dict) else None for name, entry in sources.items()}
    return [name for name, prefix in prefixes.items() if not tool.startswith(name if prefix is None else str(prefix))]


# A trial key such as "agent-key" is no secret, and hiding it would garble the errors that speak of it.
_SHORTEST_KEY = 12


def secrets_of(config: Config, secrets: Secrets | None = None) -> Secrets:
    """Returns the secrets in a config, apart from those that its adapters add.

    On a reload, pass the existing `secrets`, and the new secrets are added to them.
    """
    secrets, settings = secrets or Secrets(config.settings.not_secret), config.settings
    own_keys = {*settings.keys().values(), settings.secret_key or ""}
    for key in own_keys:
        if len(key) >= _SHORTEST_KEY:
            secrets.add(key)
    secrets.add_variables({name: value for name, value in config.variables.items() if value not in own_keys})
    for credential in settings.credentials.values():
        for value in credential.secrets():
            secrets.add(value)
    for url in (settings.store, settings.redis):
        secrets.add_url(url or "")
    if settings.jwt and settings.jwt.sign_in:
        secrets.add(settings.jwt.sign_in.client_secret or "")
    if settings.llm and settings.llm.api_key:
        secrets.add(settings.llm.api_key)
    if settings.routing.endpoint and settings.routing.endpoint.api_key:
        secrets.add(settings.routing.endpoint.api_key)
    return secrets
