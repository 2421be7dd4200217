"""Translates tool definitions and tool calls to and from each model vendor's format, for any session."""

from agentreach.formats.turn import Turn, respond
from agentreach.formats.vendors import definitions

__all__ = ["Turn", "definitions", "respond"]
