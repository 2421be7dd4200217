"""HTTP: the `http` adapter, and the sending and reading that other protocols on HTTP share."""

from agentreach.adapters.http.adapter import HttpAdapter
from agentreach.adapters.http.client import Link
from agentreach.adapters.http.response import Reply

__all__ = ["HttpAdapter", "Link", "Reply"]
