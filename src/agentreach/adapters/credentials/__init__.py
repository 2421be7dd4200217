"""Named credentials, which are added to each request just before it is sent."""

from agentreach.adapters.credentials.auth import Authenticator, authenticator

__all__ = ["Authenticator", "authenticator"]
