"""The `credentials` section."""

from agentreach.core.model import Model


class Credential(Model):
    bearer: str | None = None
