"""Named credentials, applied to requests as they leave."""

from agentreach.adapters.credentials.authenticator import Authenticator, authenticator
from agentreach.adapters.credentials.request import Request
from agentreach.adapters.credentials.tls import Tls

__all__ = ["Authenticator", "Request", "Tls", "authenticator"]
