"""Named credentials, applied to requests as they leave."""

from agentreach.adapters.credentials.auth import Authenticator, Request, Tls, authenticator

__all__ = ["Authenticator", "Request", "Tls", "authenticator"]
