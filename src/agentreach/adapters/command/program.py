"""What running a program means, whether here or over SSH."""

from abc import abstractmethod
from typing import Literal, TypeVar

from pydantic import Field, field_validator

from agentreach.adapters.command.argv import Argv
from agentreach.adapters.command.output import Output
from agentreach.adapters.large import made_aside
from agentreach.core.adapter import Adapter, AdapterSettings, Environment
from agentreach.core.call import Call
from agentreach.core.model import mistake
from agentreach.core.outcome import Outcome
from agentreach.core.spec import ToolSpec
from agentreach.core.tool import Tool


class ProgramSettings(AdapterSettings):
    argv: list[str | list[str]] = Field(min_length=1)
    """The program and its arguments. An item, or an inner list, is left out when an argument that it uses is absent."""
    stdin: str | None = None
    """What the program reads. It can hold placeholders too."""
    env: dict[str, str] = Field(default_factory=dict)
    """Added to a minimal environment."""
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
            return await made_aside(call, output.outcome, status, self.settings.ok_codes, self.settings.format)
        return output.outcome(status, self.settings.ok_codes, self.settings.format)

    @abstractmethod
    async def run(self, call: Call, argv: list[str], stdin: bytes, output: Output) -> int:
        """Gives the exit status, or minus the signal. However it ends, the program's whole process group has too."""

    def _argv(self, tool: Tool) -> Argv:
        return Argv(self.settings.argv, self.settings.stdin, tool.spec)
