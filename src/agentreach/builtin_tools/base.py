"""What the built-in tools have in common: their definition, and the reading of their arguments."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property

from agentreach.arguments.coercion import as_types
from agentreach.base_session import BaseSession
from agentreach.core.call import Call
from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError
from agentreach.core.json_schema import Validator, validator
from agentreach.core.outcome import Outcome
from agentreach.core.spec import Effect

TEXT = {"type": "string"}
COUNT = {"type": "integer"}

_SYNONYMS = {"tool": "name", "name": "tool", "query": "text", "text": "query", "args": "arguments"}


@dataclass(frozen=True)
class Builtin:
    """A tool that Reach itself offers to the model."""

    name: str
    description: str
    input: JsonObject
    effect: Effect
    """The most that a call through this tool can do."""
    run: Callable[[BaseSession, Call], Awaitable[Outcome]]
    """Gets the model's call to this tool, with its arguments valid under `input`. It may raise CallError."""
    accepts: JsonObject | None = None
    """A looser schema to validate against in place of `input`, for a tool that takes more than it shows."""

    def accept(self, call: Call) -> None:
        """Corrects the call's arguments where that loses nothing, and raises CallError if they still do not fit."""
        known, arguments = (self.accepts or self.input)["properties"], {}
        for given, value in call.arguments.items():
            if value is None or value == "":
                continue
            name = given if given in known else _SYNONYMS.get(given, given)
            if name not in known or name in arguments:
                raise self._refusal(f"it does not take '{given[:100]}'")
            is_text = known[name] is TEXT and isinstance(value, str)
            if retyped := not is_text and as_types(value, [known[name].get("type")]):
                call.warnings.append(f"'{name}' was read as a JSON {known[name]['type']}.")
            arguments[name] = retyped[0] if retyped else value
        for error in self._validator.iter_errors(arguments):
            raise self._refusal(": ".join([*map(str, error.instance_path), error.message[-200:]]))
        call.arguments = arguments

    @cached_property
    def _validator(self) -> Validator:
        return validator(self.accepts or self.input)

    def _refusal(self, problem: str) -> CallError:
        advice = f"Its arguments are {', '.join(self.input['properties'])}."
        return CallError("invalid_params", f"{self.name} was not run: {problem}. {advice}")


def takes(*required: str, **properties: JsonObject) -> JsonObject:
    """Returns the JSON Schema of an object with these properties, of which those in `required` must be given."""
    return {"type": "object", "properties": properties} | ({"required": list(required)} if required else {})
