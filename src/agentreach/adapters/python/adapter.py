"""Offers Python functions and objects as tools, either singly from a program or as a whole file."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar, overload

from agentreach.adapters.python.files import load_file
from agentreach.adapters.python.function import Function
from agentreach.core.adapter import CONCURRENCY, Adapter, AdapterSettings, Environment, Listing, Offer, Source
from agentreach.core.call import Call
from agentreach.core.errors import ConfigError
from agentreach.core.model import LocalPath
from agentreach.core.nesting import Frame
from agentreach.core.outcome import Outcome
from agentreach.core.spec import ToolSpec
from agentreach.util.large_json import encode_in_chunks, looks_large
from agentreach.util.threads import run_in_thread, run_outside_deadline

F = TypeVar("F", bound=Callable[..., Any])

_MARK = "__reach_tool__"
_OBJECT_SETTINGS = ("name", "description", "input", "output", "effect")


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(**settings: Any) -> Callable[[F], F]: ...
def tool(function: F | None = None, /, **settings: Any) -> F | Callable[[F], F]:
    """Marks a function as a tool, for a `python` source to find. Use it as `@tool` or as `@tool(effect="read")`.

    Args:
        function: The function, when the decorator is used without parentheses.
        **settings: The tool's `name`, and any setting that a tool has in reach.yaml.

    Returns:
        The same function, or the decorator that marks a function.
    """

    def mark(function: F) -> F:
        setattr(function, _MARK, settings)
        return function

    return mark if function is None else mark(function)


def python_tool(target: Any, settings: Mapping[str, Any], environment: Environment) -> tuple[ToolSpec, Adapter[Any]]:
    """Returns the spec and the adapter for a tool that a program registers.

    Args:
        target: A function, or an object with `name`, `description` and `execute`.
        settings: Tool settings, which override those that are read from the target.
        environment: The adapter's environment.
    """
    offer = _offer(target, settings)
    return ToolSpec.model_validate({**offer.settings, "name": offer.name}), FunctionAdapter(offer.target, environment)


class FunctionAdapter(Adapter[AdapterSettings]):
    """Runs one function that a program registered."""

    def __init__(self, function: Function, environment: Environment) -> None:
        super().__init__(AdapterSettings(), environment)
        self._function = function

    def delegates(self, target: None) -> bool:
        return bool(self._function.injected.names)

    async def call(self, call: Call) -> Outcome:
        return await _run(self._function, call, self.environment)


class PythonSettings(AdapterSettings):
    """The `python` key of a source."""

    shorthand = "file"

    file: LocalPath
    """A Python file. Its functions that are marked with `agentreach.tool` become tools."""


class PythonAdapter(Source[PythonSettings]):
    """Loads a Python file, and offers its marked functions as tools."""

    Settings = PythonSettings
    local = True

    async def tools(self) -> Listing:
        names = await run_in_thread(load_file, self.settings.file)
        marked = dict.fromkeys(
            value for value in names.values() if callable(value) and _MARK in getattr(value, "__dict__", ())
        )
        problems = [] if marked else [f"{self.settings.file.name} has no function marked with agentreach.tool"]
        return Listing([_offer(function, {}) for function in marked], problems)

    def delegates(self, target: Function) -> bool:
        return bool(target.injected.names)

    async def call(self, call: Call) -> Outcome:
        return await _run(call.tool.target, call, self.environment)


def _offer(target: Any, settings: Mapping[str, Any]) -> Offer:
    if hasattr(target, "execute"):
        own = {key: value for key in _OBJECT_SETTINGS if (value := getattr(target, key, None)) is not None}
        function = Function(target.execute)
    elif callable(target):
        own = {"name": getattr(target, "__name__", None), **getattr(target, _MARK, {})}
        function = Function(target)
    else:
        raise ConfigError("expected a tool spec, a function, or an object with name, description and execute")
    found: dict[str, Any] = {"description": function.description, "input": function.input, "output": function.output()}
    own |= settings
    found |= function.injected.settings(own.get("name")) | own
    return Offer(found.pop("name", None), found, target=function)


class _Threads(ThreadPoolExecutor):
    async def close(self) -> None:
        self.shutdown(wait=False, cancel_futures=True)


async def _run(function: Function, call: Call, environment: Environment) -> Outcome:
    """Runs a function for a call. Each blocking function has its own threads, so a hang holds up no other tool."""

    def threads() -> _Threads:
        return environment.shared(function, lambda: _Threads(call.tool.spec.concurrency or CONCURRENCY, "reach-tool"))

    with Frame(call) as frame:
        if function.injected.names:
            return await function.injected.run(frame, partial(function, call, threads))
        outcome = Outcome(data=await function(call, threads))
    if function.is_blocking and looks_large(outcome.data):
        # The pipeline reports a result that is not JSON.
        with suppress(TypeError, ValueError, OverflowError, RecursionError):
            await run_outside_deadline(call, outcome.payload, encode_in_chunks)
    return outcome
