"""Serves an engine over REST, MCP and the web console.

The server only translates between a protocol and sessions, and the pipeline makes every decision about a call. `App` is
the ASGI application, and `mount` adds it to a program's own application.
"""

from agentreach.server.app import App
from agentreach.server.mount import mount

__all__ = ["App", "mount"]
