"""Wraps a Python callable as a tool, with schemas from its type hints, and JSON for its arguments and result."""

import inspect
import re
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Executor
from contextvars import copy_context
from functools import partial
from types import GenericAlias
from typing import Annotated, Any, get_args, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, TypeAdapter, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from agentreach.adapters.python.pacing import Turns, take_turn
from agentreach.adapters.python.results import as_json, as_json_in_blocks
from agentreach.adapters.python.work import Work, gather, in_thread
from agentreach.core.adapter import CONCURRENCY
from agentreach.core.call import Call
from agentreach.core.codec import Json, JsonObject
from agentreach.core.delegation import AGENT_DEFAULTS, Brief
from agentreach.core.errors import CallError, ConfigError, Failed
from agentreach.core.model import mistakes
from agentreach.core.nesting import Frame
from agentreach.core.outcome import Outcome
from agentreach.protocols import HostSessionProtocol, SessionProtocol
from agentreach.util.large_json import looks_large
from agentreach.util.threads import run_outside_deadline


class InjectedParameters:
    """The parameters that Reach fills in, and that the model neither sees nor sets.

    A `Session` parameter lets the function call other tools, and a `Brief` parameter makes the function an agent.
    """

    def __init__(self, hints: Mapping[str, Any], *, is_async: bool) -> None:
        """Finds those parameters in `hints`, which has an entry for each parameter of the function."""
        self._brief = next((name for name, hint in hints.items() if hint is Brief), None)
        self._session = next((name for name, hint in hints.items() if _is_session(hint)), None)
        self.names = {self._brief, self._session} - {None}
        if self._session and not is_async:
            raise ConfigError("a function that takes a Session must be `async def`")
        if self._brief and (others := hints.keys() - self.names):
            raise ConfigError(f"an agent is told everything by its Brief, so it cannot also take '{min(others)}'")

    def settings(self, name: str | None) -> JsonObject:
        """Returns the default tool settings that these parameters imply, for the tool with this name."""
        # The tool gets its own concurrency limit. Otherwise it could take all of its source's slots, and then wait for
        # a tool of that source.
        own = {"concurrency": CONCURRENCY} if self._session else {}
        return {**own, **AGENT_DEFAULTS, "agent": name} if self._brief else own

    async def run(self, frame: Frame, function: Callable[[JsonObject], Awaitable[Json]]) -> Outcome:
        """Calls `function` with the values of these parameters, by name."""
        call, given, data = frame.call, JsonObject(), JsonObject()
        delegator = call.tool.adapter.environment.delegator
        if self._brief:
            given[self._brief], data = await delegator.brief(call), call.arguments.get("data") or {}
        if name := self._session:
            return await delegator.scoped_session(frame, data, lambda session: function({**given, name: session}))
        return Outcome(data=await function(given))


class Function:
    """A Python callable with its schemas. It may be blocking or async, and may be a generator.

    Args:
        function: The callable. The arguments that a `functools.partial` fixes are hidden from the model.

    Raises:
        ConfigError: The type hints cannot be made into a JSON Schema.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._has_given_much = False
        self._turns = defaultdict[str, Turns](Turns)
        written, self._fixed = _as_written(function)
        self.is_blocking = not inspect.iscoroutinefunction(written)
        self._yields = inspect.isasyncgenfunction(written) or inspect.isgeneratorfunction(written)
        try:
            self._hints = get_type_hints(written, include_extras=True)
            declared = inspect.signature(function).parameters
            parameters = {name: declared[name] for name in declared if name not in self._fixed}
            self._work = next((name for name in parameters if self._hints.get(name) is Work), None)
            hints = {name: self._hints.get(name) for name in parameters if name != self._work}
            is_async = not self.is_blocking or inspect.isasyncgenfunction(written)
            self.injected = InjectedParameters(hints, is_async=is_async)
            self._parameters = [parameters[name] for name in hints if name not in self.injected.names]
            self._whole = self._model_parameter()
            self._model = self._hints[self._whole] if self._whole else self._arguments_model()
            self.input: JsonObject = self._model.model_json_schema(schema_generator=_Schemas)
        except (NameError, AttributeError, SyntaxError, TypeError, PydanticUserError) as error:
            raise ConfigError(f"its type hints cannot be made into a JSON Schema: {error}") from None
        documented = written if isinstance(function, partial) else function
        self.description, notes = _documentation(inspect.getdoc(documented) or "")
        for name, schema in self.input.get("properties", {}).items():
            if name in notes:
                schema.setdefault("description", notes[name])

    def output(self) -> JsonObject | None:
        """Returns the JSON Schema of the return type, or None if the hints do not give a schema."""
        hint = self._hints.get("return", Any)
        if self._yields:
            hint = GenericAlias(list, get_args(hint)[:1] or Any)
        try:
            schema = TypeAdapter(hint).json_schema(mode="serialization", schema_generator=_Schemas)
        except PydanticUserError:
            return None
        return schema or None

    async def __call__(self, call: Call, threads: Callable[[], Executor], injected: JsonObject | None = None) -> Json:
        run = self._bound(call.arguments)
        if injected:
            run = partial(run, **injected)
        if self._work:
            run = partial(run, **{self._work: Work(call)})
        try:
            if self._yields:
                return await gather(run(), call, threads)
            if not self.is_blocking:
                result = await run()
            else:
                result = await self._call_in_thread(run, call, threads())
                if inspect.isawaitable(result):
                    result = await result
                if looks_large(result):
                    self._has_given_much = True
                    return await run_outside_deadline(call, as_json_in_blocks, result, call.warnings)
            return as_json(result, call.warnings)
        except CallError:
            raise
        except (Exception, SystemExit) as error:
            raise Failed(f"{type(error).__name__}: {error}") from error

    async def _call_in_thread(self, run: Callable[[], Any], call: Call, threads: Executor) -> Any:
        if not (call.parent or self._has_given_much):
            return await in_thread(threads, copy_context(), _call, run, call)
        turn = await take_turn(call, None if call.parent else self._turns[call.caller.shares[0]])
        try:
            return await in_thread(threads, copy_context(), turn.run, _call, run, call)
        finally:
            turn.end()

    def _bound(self, arguments: JsonObject) -> Callable[..., Any]:
        try:
            values = self._model.model_validate(arguments)
        except ValidationError as error:
            problems = "; ".join(f"{'.'.join(map(str, where))}: {message}" for where, message in mistakes(error))
            raise CallError("invalid_params", f"{problems}. Correct that and call again.") from None
        if self._whole:
            by_name = self._work or self.injected.names
            return partial(self._function, **{self._whole: values}) if by_name else partial(self._function, values)
        named = dict(zip(self._names, vars(values).values(), strict=True))
        return partial(self._function, **named, **((values.model_extra or {}) | self._fixed))

    def _model_parameter(self) -> str | None:
        """Returns the name of the only parameter if it is a Pydantic model, whose fields are then the arguments."""
        if len(self._parameters) != 1:
            return None
        hint = self._hints.get(self._parameters[0].name)
        return self._parameters[0].name if isinstance(hint, type) and issubclass(hint, BaseModel) else None

    def _arguments_model(self) -> type[BaseModel]:
        kinds = {parameter.kind for parameter in self._parameters}
        if kinds & {inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.POSITIONAL_ONLY}:
            raise TypeError("a tool's arguments are passed by name")
        named = [parameter for parameter in self._parameters if parameter.kind != parameter.VAR_KEYWORD]
        self._names = [parameter.name for parameter in named]
        # Fields are numbered and aliased, since a parameter may be named like one of BaseModel's own attributes.
        fields: dict[str, Any] = {
            f"argument{index}": (
                Annotated[self._hints.get(parameter.name, Any), Field(alias=parameter.name)],
                ... if parameter.default is parameter.empty else parameter.default,
            )
            for index, parameter in enumerate(named)
        }
        config = ConfigDict(extra="allow" if inspect.Parameter.VAR_KEYWORD in kinds else "ignore")
        return create_model("Arguments", __config__=config, **fields)


def _is_session(hint: Any) -> bool:
    """Returns whether a type hint is `Session` or its protocol. A tool is never given a host's session."""
    return hint is not HostSessionProtocol and SessionProtocol in (hint, *getattr(hint, "__bases__", ()))


def _as_written(function: Callable[..., Any]) -> tuple[Callable[..., Any], dict[str, Any]]:
    """Returns the function that holds the type hints, and the arguments that a partial fixes."""
    if isinstance(function, partial):
        written, fixed = _as_written(function.func)
        return written, fixed | function.keywords
    plain = inspect.isroutine(inspect.unwrap(function)) or inspect.isclass(function)
    return function if plain else type(function).__call__, {}


def _call(run: Callable[[], Any], call: Call) -> Any:
    try:
        result = run()
        # The steps of a plan run in many threads, which could all return before the event loop counts one result.
        if isinstance(result, str | bytes):
            call.received(len(result))
        return result
    except CallError:
        result = None  # The error's traceback would keep a refused result in memory.
        raise
    except StopIteration as error:
        # A future cannot hold this one exception, so the call would never end.
        raise RuntimeError("the function raised StopIteration") from error


class _Schemas(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        """Titles only repeat the names, and cost the model tokens."""
        return False

    def decimal_schema(self, schema: Any) -> JsonObject:
        """A Decimal is a number, or its digits as text."""
        if self.mode == "serialization":
            return {"type": ["number", "string"]}
        return super().decimal_schema(schema)

    def model_schema(self, schema: Any) -> JsonObject:
        return {key: value for key, value in super().model_schema(schema).items() if key != "title"}


def _documentation(docstring: str) -> tuple[str, dict[str, str]]:
    """Splits a docstring into the tool's description and each parameter's text from the `Args:` section."""
    description, _, rest = docstring.partition("\nArgs:\n")
    section = re.split(r"\n(?=\S)", rest)[0]
    entries = re.findall(r"^( +)(\w+)(?: \(.*?\))?: *(.*(?:\n\1 +.*)*)", section, re.MULTILINE)
    return description.strip(), {name: " ".join(text.split()) for _, name, text in entries}
