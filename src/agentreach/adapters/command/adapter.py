"""Runs a tool's program as a child process, in a process group of its own.

Each call has its own process group. The whole group is killed on a timeout, on cancellation, when output passes 64 MiB,
when the program has exited, and when Reach closes. A daemon that is meant to stay must start a new session, as with
`setsid`. On Windows only the program itself is killed.

A program inherits only `PATH`, `HOME`, `USER`, `LOGNAME`, `TMPDIR` and `TZ`, and gets `LANG=C.UTF-8`. Its output is
read as UTF-8, with a warning if it is not, unless `format` is `json`, or `bytes` for `{"base64": …}`.

The default timeout is 120 s. Any output starts the timeout again, until the program has run for ten times that long.
"""

import asyncio
import errno
import os
from typing import cast

from agentreach.adapters.command.program import Output, ProgramAdapter, ProgramSettings
from agentreach.adapters.process import ChildProcess
from agentreach.core.adapter import Environment
from agentreach.core.call import Call
from agentreach.core.errors import CallError, Unreachable
from agentreach.core.model import LocalPath

_INHERITED = ("PATH", "HOME", "USER", "LOGNAME", "TMPDIR", "TZ", "SYSTEMROOT", "PATHEXT", "TEMP", "USERPROFILE")


class CommandSettings(ProgramSettings):
    """The `command` key of a tool."""

    cwd: LocalPath | None = None
    """The program's working directory. Default: the config's folder."""


class CommandAdapter(ProgramAdapter[CommandSettings]):
    """Runs a local program for each call, with a minimal environment."""

    Settings = CommandSettings

    def __init__(self, settings: CommandSettings, environment: Environment) -> None:
        super().__init__(settings, environment)
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        self._env = {**inherited, "LANG": "C.UTF-8", **settings.env}
        self._cwd = settings.cwd or environment.base
        self._running: set[_Program] = set()

    async def run(self, call: Call, argv: list[str], stdin: bytes, output: Output) -> int:
        self._running.add(program := _Program(output))
        try:
            async with program.running(argv, self._env, self._cwd):
                if not program.stdin.is_closing():
                    program.stdin.write(stdin)
                    program.stdin.close()
                await output.ended()
                return cast(int, program.process.get_returncode())
        except OSError as error:
            if error.errno == errno.E2BIG:
                raise CallError("invalid_params", "The arguments are too long for a command line.") from None
            raise Unreachable(
                f"{argv[0]} could not be started in {self._cwd}: {error.strerror}. "
                "The operator should check its `argv` and `cwd`."
            ) from None
        finally:
            self._running.discard(program)

    async def close(self) -> None:
        await asyncio.gather(*(program.end() for program in self._running))


class _Program(ChildProcess):
    def __init__(self, output: Output) -> None:
        super().__init__()
        self._output = output

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._output.add(data, stderr=fd == 2)

    def process_exited(self) -> None:
        super().process_exited()
        self._output.exited()

    def connection_lost(self, exc: Exception | None) -> None:
        self._output.closed()
