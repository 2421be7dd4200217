"""Runs a tool's program on a remote host, as a quoted command line for the login shell.

SSH carries one line, which the user's login shell splits. Reach quotes every word of it, so that shell must be a POSIX
one, such as sh, bash or zsh. Other users of the host may see that line, so `env` travels apart from it, ahead of
`stdin`. A line past 131,000 bytes is refused unsent, so pass long text in `stdin`.

Tools with the same route share connections. On a timeout or cancellation, Reach kills the program's process group from
a second session. When the connection itself is lost the program may run on, and a write is `outcome_unknown`.
"""

import re
import shlex

from agentreach.adapters.command.program import Output, ProgramAdapter
from agentreach.adapters.ssh.settings import SshSettings
from agentreach.core.adapter import Environment
from agentreach.core.call import Call
from agentreach.core.errors import CallError, needs_extra

# Linux starts no shell with a line of 128 KiB, and at twice that sshd drops the connection, with every call on it.
_LONGEST_LINE = 131_000


class SshAdapter(ProgramAdapter[SshSettings]):
    """Runs a program over SSH for each call. Tools with the same route to a host share their connections."""

    Settings = SshSettings

    def __init__(self, settings: SshSettings, environment: Environment) -> None:
        super().__init__(settings, environment)
        with needs_extra("ssh"):
            from agentreach.adapters.ssh.connection import ConnectionPool
        route = settings.route()
        for hop in route:
            environment.secrets.add(hop.password or "")
            environment.secrets.add(hop.passphrase or "")
        self.backend = "ssh://" + ",".join(f"{hop.host}:{hop.port}" for hop in route)
        self._connections = environment.shared(("ssh", route), lambda: ConnectionPool(route))

    async def run(self, call: Call, argv: list[str], stdin: bytes, output: Output) -> int:
        steps = [f"cd {_quoted(self.settings.cwd)}"] if self.settings.cwd else []
        if env := self.settings.env:
            # The variables are sent as the first line of input, because any user of the host can read a command line.
            exports = shlex.join(["export", *map("=".join, env.items())]).replace("\n", "'\"$reach_break\"'")
            steps += ["IFS= read -r reach_env", "reach_break='\n'", 'eval "$reach_env"']
            stdin = f"{exports}\n".encode() + stdin
        prepare = "".join(f"{step} || exit 127; " for step in steps)
        if len((command := f"{prepare}exec {' '.join(map(_quoted, argv))}").encode()) > _LONGEST_LINE:
            raise CallError("invalid_params", "The arguments are too long for a command line.")
        return await self._connections.run(call, command, stdin, output)

    async def close(self) -> None:
        await self._connections.close_idle()


def _quoted(word: str) -> str:
    """Quotes a word for a shell. Backslashes go outside the quotes, because in fish they could end a quoted part."""
    return re.sub(r"\\+", lambda run: f"'{run[0] * 2}'", shlex.quote(word))
