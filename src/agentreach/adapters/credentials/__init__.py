"""Named credentials, which are added to each request just before it is sent."""

from agentreach.adapters.credentials.auth import Authenticator, Request, Tls, authenticator

__all__ = ["Authenticator", "Request", "Tls", "authenticator"]
