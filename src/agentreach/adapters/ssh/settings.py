"""The `ssh` key of a tool."""

from typing import ClassVar

from pydantic import Field, field_validator

from agentreach.adapters.command.program import ProgramSettings
from agentreach.core.model import LocalPath, Model, mistake


class Host(Model):
    """An SSH host, and how to sign in to it."""

    shorthand: ClassVar[str | None] = "host"

    host: str = Field(min_length=1)
    """The host's name or address."""
    port: int = Field(default=22, ge=1, le=65535)
    """The port of its SSH server."""
    user: str | None = None
    """The user to sign in as. Default: the user that Reach runs as."""
    key: LocalPath | None = None
    """A private key. Default: the agent's keys and those in ~/.ssh."""
    passphrase: str | None = None
    """The passphrase of `key`."""
    password: str | None = None
    """A password, instead of a key."""
    known_hosts: LocalPath | None = None
    """The file of trusted host keys. A host whose key is not there is refused. Default: ~/.ssh/known_hosts."""
    host_key: str | None = None
    """The host's public key, instead of `known_hosts`."""
    jump: "Host | None" = None
    """The host to go through. Its `user`, `key`, `passphrase` and `known_hosts` default to this host's."""

    @field_validator("host")
    @classmethod
    def _name_alone(cls, host: str) -> str:
        if "@" in host or host.count(":") == 1:
            raise mistake("write the host alone, and give `user` and `port` keys of their own")
        return host

    def route(self) -> tuple["Host", ...]:
        """Returns the jump hosts in order, followed by this host."""
        own = Host.model_construct(**{name: getattr(self, name) for name in Host.model_fields if name != "jump"})
        if not self.jump:
            return (own,)
        shared = ("user", "key", "passphrase", "known_hosts")
        inherited = {name: getattr(self, name) for name in shared if getattr(self.jump, name) is None}
        return (*self.jump.model_copy(update=inherited).route(), own)


class SshSettings(ProgramSettings, Host):
    """The `ssh` key of a tool."""

    shorthand = None

    cwd: str | None = None
    """A folder on the host. Default: the user's home."""
