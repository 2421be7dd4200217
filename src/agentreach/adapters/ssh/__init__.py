"""The `ssh` adapter, which runs a program on another machine, optionally through jump hosts."""

from agentreach.adapters.ssh.adapter import SshAdapter

__all__ = ["SshAdapter"]
