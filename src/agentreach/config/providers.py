"""The `providers` section."""

from pydantic import Field

from agentreach.config.access import Key, Names
from agentreach.core.model import Model, Seconds


class ProviderSettings(Model):
    """A service that registers its own tools."""

    key: Key | None = None
    prefix: str = Field(min_length=1)
    """What its tools' names start with."""
    hosts: Names = Field(default_factory=list)
    """The only hosts that its tools may reach: names, `name:port` or globs."""
    heartbeat: Seconds = 30
    """Seconds between its heartbeats. A tool is offline once three are missed."""
