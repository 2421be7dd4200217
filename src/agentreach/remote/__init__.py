"""The session interface, against a server."""

from agentreach.remote.reach import RemoteReach
from agentreach.remote.session import RemoteSession

__all__ = ["RemoteReach", "RemoteSession"]
