"""The `mock` adapter, which gives canned answers for trying Reach out and for tests.

The audit record of a call that a mock or a recording answered has `answered_by`, which is `mock` or `recording`.
"""

import inspect
import random
from collections.abc import Callable
from functools import partial
from typing import Any

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from agentreach.adapters.python.files import load_file
from agentreach.adapters.python.results import as_json
from agentreach.core import codec
from agentreach.core.adapter import Adapter, AdapterSettings, Environment, Footprint
from agentreach.core.call import Call
from agentreach.core.errors import CallError, ConfigError, Failed, Interrupted
from agentreach.core.model import local_path
from agentreach.core.outcome import Outcome
from agentreach.util.non_finite import non_finite_as_text
from agentreach.util.threads import run_in_thread


class MockSettings(AdapterSettings):
    """The `mock` key of a tool."""

    shorthand = "function"

    data: Any = None
    """The result of every call."""
    function: str | SkipJsonSchema[Callable[..., Any]] | None = None
    """Computes the result from the arguments, which it takes as keywords. A function, or `file.py:function`."""
    delay: float = Field(default=0, ge=0)
    """Seconds before the answer."""
    error_rate: float = Field(default=0, ge=0, le=1)
    """The share of attempts that fail as a 5xx would."""

    def footprint(self) -> Footprint:
        return Footprint(local=self.function is not None)


class MockAdapter(Adapter[MockSettings]):
    """Answers every call with the configured data or function, optionally after a delay or with a random failure."""

    Settings = MockSettings

    def __init__(self, settings: MockSettings, environment: Environment) -> None:
        super().__init__(settings, environment)
        function = settings.function
        if function is not None and settings.data is not None:
            raise ConfigError("give either data or function")
        self._function = _loaded(function, environment) if isinstance(function, str) else function

    async def call(self, call: Call) -> Outcome:
        call.record.facts["answered_by"] = "mock"
        if self.settings.delay:
            await self.environment.clock.sleep(self.settings.delay)
        if random.random() < self.settings.error_rate:
            raise Interrupted("The mock failed, as its error_rate asks.")
        if self._function:
            return Outcome(data=await _result_of(self._function, call))
        encoded = codec.encode(self.settings.data)
        if b"null" in encoded:
            encoded = codec.encode(non_finite_as_text(self.settings.data, call.warnings))
        # A copy, since the caller may change what it is given.
        return Outcome(data=codec.decode(encoded))


class _Files(dict[str, dict[str, Any]]):
    """The globals of each file of mocks. A file runs once for each Reach, so that its functions can share state."""

    async def close(self) -> None:
        self.clear()


def _loaded(reference: str, environment: Environment) -> Callable[..., Any]:
    file, _, name = reference.rpartition(":")
    if not file.endswith(".py"):
        raise ConfigError("expected `file.py:function`. For a fixed result, write {data: …}")
    files = environment.shared(_Files, _Files)
    if file not in files:
        files[file] = load_file(local_path(environment.base, file))
    function: Callable[..., Any] | None = files[file].get(name)
    if not callable(function):
        raise ConfigError(f"{file} has no function named '{name}'")
    return function


async def _result_of(function: Callable[..., Any], call: Call) -> codec.Json:
    try:
        result = await run_in_thread(partial(function, **codec.decode(codec.encode(call.arguments))))
        return as_json(await result if inspect.isawaitable(result) else result, call.warnings)
    except CallError:
        raise
    except Exception as error:
        raise Failed(f"The mock raised {type(error).__name__}: {error}") from error
