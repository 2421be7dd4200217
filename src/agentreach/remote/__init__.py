"""The SDK for a Reach server. Its sessions have the same methods as embedded ones."""

from agentreach.remote.reach import RemoteReach
from agentreach.remote.session import RemoteSession

__all__ = ["RemoteReach", "RemoteSession"]
