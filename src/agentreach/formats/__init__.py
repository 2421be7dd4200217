"""Tool definitions and tool calls, as each model vendor writes them. It works on any session, embedded or remote."""

from agentreach.formats.turn import Turn, respond
from agentreach.formats.vendors import definitions

__all__ = ["Turn", "definitions", "respond"]
