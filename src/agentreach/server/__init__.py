"""The doors over HTTP and stdio. They translate, and decide nothing."""

from agentreach.server.app import App

__all__ = ["App"]
