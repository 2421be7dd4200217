"""The `jwt` section."""

from agentreach.core.model import Model


class JwtSettings(Model):
    issuer: str
    audience: str
