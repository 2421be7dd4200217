"""Programs on this machine, run from a list of arguments."""

from agentreach.adapters.command.adapter import CommandAdapter

__all__ = ["CommandAdapter"]
