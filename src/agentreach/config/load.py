"""From a file or a mapping to checked settings."""

import gc
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agentreach.config import yaml
from agentreach.config.origin import Origin, lines_of
from agentreach.config.settings import Settings
from agentreach.config.variables import Variables
from agentreach.core import codec, limits
from agentreach.core.errors import ConfigError


@dataclass(frozen=True)
class Config:
    settings: Settings
    origin: Origin
    variables: Mapping[str, str] = field(default_factory=dict)
    """What the file took from the environment and from other files."""
    overrides: Mapping[str, Any] = field(default_factory=dict)
    """The sections that the program put in place of the file's."""
    written: float | None = None
    """When the file was last changed."""


def from_mapping(sections: Mapping[str, Any], origin: Origin | None = None) -> Config:
    origin = origin or Origin()
    with origin.at():
        return Config(Settings.model_validate(dict(sections), context={"base": origin.base}), origin)


def from_file(file: Path, overrides: Mapping[str, Any] | None = None) -> Config:
    """`overrides` replace whole sections of the file."""
    # Nothing made here is garbage, and the collector's passes over it would take most of a large file's time.
    collecting = gc.isenabled()
    gc.disable()
    try:
        return _read(file, overrides)
    finally:
        if collecting:
            gc.enable()


def _read(file: Path, overrides: Mapping[str, Any] | None) -> Config:
    try:
        written, content = file.stat().st_mtime, file.read_bytes()
    except OSError as error:
        raise ConfigError(f"{file}: {error.strerror}. `reach init` writes a starter config.") from None
    document, node = yaml.parse(content, str(file))
    if not isinstance(document, dict | None):
        raise ConfigError(f"{file}:1: expected sections such as `tools:` and `agents:`")
    if codec.nests_deeper(document, limits.NESTING):
        raise ConfigError(f"{file}:1: nested more than {limits.NESTING} deep, or an alias holds itself")

    origin = Origin(file.absolute().parent, file, dict(lines_of(node)))
    variables = Variables(origin.base)
    sections = variables.fill(document or {})
    # A replaced section is still filled in, since the secrets that it names must be known in order to be hidden.
    if mistakes := [(where, message) for where, message in variables.mistakes if where[0] not in (overrides or ())]:
        raise origin.error(mistakes)
    settings = from_mapping({**sections, **(overrides or {})}, origin).settings
    return Config(settings, origin, variables.used, overrides or {}, written)
