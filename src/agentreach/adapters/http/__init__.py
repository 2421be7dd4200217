"""The `http` adapter, and the client that all protocols on HTTP share."""

from agentreach.adapters.http.adapter import HttpAdapter
from agentreach.adapters.http.client import OriginClient
from agentreach.adapters.transport.response import Reply

__all__ = ["HttpAdapter", "OriginClient", "Reply"]
