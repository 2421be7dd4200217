"""The `routing` section."""

from agentreach.core.model import Model


class RoutingSettings(Model):
    model: str | None = None
