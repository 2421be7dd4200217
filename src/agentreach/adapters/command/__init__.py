"""The `command` adapter, which runs a program on this machine from a list of arguments, with no shell."""

from agentreach.adapters.command.adapter import CommandAdapter

__all__ = ["CommandAdapter"]
