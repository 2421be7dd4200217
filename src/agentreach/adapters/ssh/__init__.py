"""Programs on other machines, over SSH and through jump hosts."""

from agentreach.adapters.ssh.adapter import SshAdapter

__all__ = ["SshAdapter"]
