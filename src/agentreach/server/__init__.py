"""The interfaces over HTTP and stdio. They translate, and decide nothing."""

from agentreach.server.app import App
from agentreach.server.mount import mount

__all__ = ["App", "mount"]
