"""What the `command` and `ssh` adapters share: their settings, their base class and the handling of output."""

import asyncio
from abc import abstractmethod
from collections.abc import Collection
from typing import Literal, TypeVar

from pydantic import Field, field_validator

from agentreach.adapters.command.argv import Argv
from agentreach.adapters.common import outcome_in_thread
from agentreach.adapters.values import parsed_outcome, plain
from agentreach.core import codec, limits
from agentreach.core.adapter import Adapter, AdapterSettings, Environment
from agentreach.core.call import Call, Progress
from agentreach.core.errors import CallError, Failed, Interrupted, Oversize
from agentreach.core.model import mistake
from agentreach.core.outcome import Outcome
from agentreach.core.spec import ToolSpec
from agentreach.core.tool import Tool
from agentreach.redaction.quotations import quote
from agentreach.util import large_json

_STDERR_KEPT = 64 * 1024
_SHOWN = 2_000
_LINGER_SECONDS = 1.0
_REPORT_EVERY = 1.0
# Programs such as ping and tail -f never stop printing.
_MOST_TIMEOUTS = 10


class Output:
    """Collects what a program prints, within limits, and turns it into an outcome.

    Args:
        program: The program's name, for messages.
        call: The call that runs the program.
    """

    def __init__(self, program: str, call: Call) -> None:
        self._program = program
        self._call = call
        self._secrets = call.tool.adapter.environment.secrets
        self._clock = call.tool.adapter.environment.clock
        self._started = self._reported = self._clock.now()
        self._stdout = bytearray()
        self._stderr = bytearray()
        self._too_much: CallError | None = None
        self._exited = asyncio.Event()
        self._closed = asyncio.Event()
        self._warnings: list[str] = []

    def add(self, data: bytes, *, stderr: bool) -> None:
        """Records a chunk of output. Only the end of stderr is kept, and too much stdout ends the run."""
        if data and not self._exited.is_set():
            self._alive()
        if stderr:
            self._stderr += data
            del self._stderr[:-_STDERR_KEPT]
        elif not self._too_much:
            self._stdout += data
            try:
                if len(self._stdout) > limits.RESULT_BYTES:
                    raise Oversize(limits.RESULT_BYTES)
                self._call.received(len(self._stdout))
            except CallError as error:
                self._too_much = error
                self.closed()

    def exited(self) -> None:
        """Records that the program has exited. Its children may still print."""
        self._exited.set()

    def closed(self) -> None:
        """Records that no more output will be read."""
        self._exited.set()
        self._closed.set()

    async def ended(self) -> None:
        """Waits for the program to exit, and then briefly for any child that still holds its output open."""
        try:
            await self._exited.wait()
        finally:
            # Output that arrives after a cancellation must not count as progress.
            self._exited.set()
        try:
            async with asyncio.timeout(_LINGER_SECONDS):
                await self._closed.wait()
        except TimeoutError:
            self._warnings.append(f"{self._program} left a process behind, whose later output is not included.")
        if self._too_much:
            raise self._too_much

    @property
    def is_large(self) -> bool:
        """Whether the output is large enough to be converted in a thread."""
        return len(self._stdout) > large_json.SMALL

    def outcome(self, status: int, ok_codes: Collection[int], format: str) -> Outcome:
        """Returns the outcome of the finished program.

        Args:
            status: The exit status, or the negated number of the signal that ended the program.
            ok_codes: The exit statuses that mean success.
            format: How stdout becomes data: `text`, `json` or `bytes`.

        Raises:
            Failed: The status is not in `ok_codes`, or the output is not the JSON that was expected.
            Interrupted: A signal ended the program.
        """
        if status not in ok_codes:
            said = "".join(f"\n{text}" for text in map(self._tail, (self._stdout, self._stderr)) if text)
            if status < 0:
                raise Interrupted(f"{self._program} was ended by a signal.{said}")
            raise Failed(f"{self._program} exited with status {status}.{said}")
        if complaint := self._tail(self._stderr):
            self._warnings.append(f"{self._program} wrote to stderr: {complaint}")
        return Outcome(data=self._data(format), warnings=self._warnings)

    def _alive(self) -> None:
        """Counts output as progress, which restarts the call's timeout, up to a limit.

        The progress report quotes none of the output, because a secret that is split between chunks could not be
        redacted.
        """
        call, now = self._call, self._clock.now()
        if now - self._started > _MOST_TIMEOUTS * call.tool.timeout:
            message = f"{self._program} was still printing after {_MOST_TIMEOUTS} times its `timeout`, and was stopped."
            call.deadline.stop(CallError("timeout", message))
        elif now - self._reported >= _REPORT_EVERY:
            self._reported = now
            call.progress(Progress(message=f"{self._program} is running"))
        else:
            call.deadline.restart()

    def _data(self, format: str) -> codec.Json:
        if format == "bytes":
            return plain(self._stdout)
        if format == "text":
            if "\ufffd" in (text := self._stdout.decode(errors="replace")):
                self._warnings.append("Bytes that are not UTF-8 are shown as \ufffd. `format: bytes` keeps them.")
            return text
        try:
            return parsed_outcome(self._stdout, self._warnings).data
        except (ValueError, RecursionError) as error:
            raise Failed(f"{self._program} did not print JSON: {error}\n{self._tail(self._stdout)}") from None

    def _tail(self, printed: bytearray) -> str:
        # Secrets are removed before the text is cut, because half of a secret would not be recognised.
        text = self._secrets.scrub(printed[-_STDERR_KEPT:].decode(errors="replace")).strip()
        return quote(text, _end_of)


def _end_of(text: str) -> str:
    return text if len(text) <= _SHOWN else f"[only the last {_SHOWN:,} characters] {text[-_SHOWN:]}"


class ProgramSettings(AdapterSettings):
    """The settings that `command` and `ssh` tools share."""

    argv: list[str | list[str]] = Field(min_length=1)
    """The program and its arguments. An item, or an inner list, is left out when an argument that it uses is absent."""
    stdin: str | None = None
    """What the program reads. It can hold placeholders too."""
    env: dict[str, str] = Field(default_factory=dict)
    """Variables that are added to a minimal environment."""
    format: Literal["text", "json", "bytes"] = "text"
    """How the program's output becomes `data`."""
    ok_codes: list[int] = Field(default=[0], min_length=1)
    """The exit statuses that mean success."""

    @field_validator("argv", mode="before")
    @classmethod
    def _list_of_words(cls, argv: object) -> object:
        if isinstance(argv, str):
            raise mistake('write a list, such as [du, -s, "{path}"]. There is no shell to split a line.')
        for index, item in enumerate(argv if isinstance(argv, list) else ()):
            if isinstance(item, dict | bool):
                raise mistake("put this in quotes, or YAML does not read it as text", index)
        return argv


S = TypeVar("S", bound=ProgramSettings)


class ProgramAdapter(Adapter[S]):
    """The base of adapters that run a program. A subclass implements `run`."""

    timeout = 120.0

    def __init__(self, settings: S, environment: Environment) -> None:
        super().__init__(settings, environment)
        for name, value in settings.env.items():
            environment.secrets.add_named(name, value)

    def check(self, spec: ToolSpec) -> None:
        Argv(self.settings.argv, self.settings.stdin, spec)

    async def call(self, call: Call) -> Outcome:
        argv, stdin = call.tool.derived(self._argv).fill(call)
        output = Output(argv[0], call)
        status = await self.run(call, argv, stdin, output)
        if output.is_large:
            return await outcome_in_thread(call, output.outcome, status, self.settings.ok_codes, self.settings.format)
        return output.outcome(status, self.settings.ok_codes, self.settings.format)

    @abstractmethod
    async def run(self, call: Call, argv: list[str], stdin: bytes, output: Output) -> int:
        """Runs the program. However this method ends, the program's whole process group must end too.

        Args:
            call: The call that runs the program.
            argv: The program and its arguments.
            stdin: What the program reads.
            output: Receives what the program prints.

        Returns:
            The exit status, or the negated number of the signal that ended the program.
        """

    def _argv(self, tool: Tool) -> Argv:
        return Argv(self.settings.argv, self.settings.stdin, tool.spec)
