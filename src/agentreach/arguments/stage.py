"""The two stages that check a call's arguments.

`admit` enforces the limits that hold for every request, before the tool is known. `Arguments` validates the arguments
against the tool's schema: valid arguments pass untouched, and a value with one lossless reading is repaired and
reported.

- A schema that lists `properties` takes no other top-level arguments, unless it sets `additionalProperties` or
  `patternProperties`. A tool without `input` takes none.
- Standard formats, such as `uuid` and `uri`, are checked under every draft. A `$ref` is never fetched.
- A message repeats no value that is longer than 80 characters, bound by the host, or in a masked field.
- JSON that gives a key twice is refused, at any depth and through every interface.
- Approval comes after repair. An approved call is checked again and never rewritten.
- A source's tool whose schema is invalid answers `tool_offline` with the cause; an MCP server's is left out, and `reach
  check` says why. The source's other tools work.
"""

from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from typing import Any, cast

import msgspec

from agentreach.arguments.coercion import Repair
from agentreach.arguments.messages import ArgumentMessages
from agentreach.arguments.normalizers import LoadFile, Normalizers
from agentreach.arguments.validation import Fault, find_faults, is_closed, names_in
from agentreach.config.load import Config
from agentreach.config.origin import Misplaced
from agentreach.config.settings import Settings
from agentreach.core import codec, json_schema, limits
from agentreach.core.call import Call
from agentreach.core.clock import Clock
from agentreach.core.codec import JsonObject, storable
from agentreach.core.errors import CallError, ConfigError
from agentreach.core.fingerprints import has_defaults
from agentreach.core.spec import ToolSettings
from agentreach.core.tool import Tool
from agentreach.text.reading import Locale
from agentreach.util import large_json
from agentreach.util.schema_outline import flatten
from agentreach.util.threads import INLINE_BYTES


@dataclass(frozen=True, slots=True)
class _Rules:
    """What is needed to check one tool's arguments, which is prepared once for each tool."""

    validator: json_schema.Validator
    names: frozenset[str] | None
    """The names of the arguments that the tool takes, or None if the tool takes any name."""
    normalize: dict[str, str]


class Arguments:
    """The stage that validates and repairs a call's arguments.

    It needs the call's tool and grant. It sets `call.arguments` to the repaired arguments, and adds a warning for each
    repair. The arguments of an approved call are validated again but never changed.

    Args:
        config: The loaded config, with the masks and the user's normalisers.
        clock: Gives the time against which relative dates such as "tomorrow" are read.
        load_file: Loads the file of a user's normaliser.
    """

    def __init__(self, config: Config, clock: Clock, load_file: LoadFile) -> None:
        self._clock = clock
        self._normalizers = Normalizers(config, load_file)
        # The bound method is made once, since `derived` uses it as a cache key on every call.
        self._derive = self._rules
        self.check(config)
        self.configure(config.settings)

    def configure(self, settings: Settings) -> None:
        """Takes the masks from new settings, so that messages do not quote masked values."""
        self._masks = settings.mask

    def check(self, config: Config) -> None:
        """Raises ConfigError if any tool in the config names a normaliser that does not exist."""
        for name, tool in config.settings.tools.items():
            with config.origin.at("tools", name):
                self.check_tool(tool)

    def check_tool(self, tool: ToolSettings) -> None:
        """Raises ConfigError if the tool's `normalize` setting names a normaliser that does not exist."""
        for path, normalizer in tool.normalize.items():
            try:
                self._normalizers.require(normalizer)
            except ConfigError as error:
                raise Misplaced(str(error), "normalize", path) from None

    def __call__(self, call: Call) -> None:
        """Checks the call's arguments. Raises `invalid_params`, or `tool_offline` if the tool's schema is unusable."""
        rules = call.tool.derived(self._derive)
        if isinstance(rules, str):
            raise CallError("tool_offline", f"{call.tool.wire_name} cannot be called: {rules} Tell the operator.")
        if not self.pass_untouched(call):
            self._validate_and_repair(call, rules)

    def pass_untouched(self, call: Call) -> bool:
        """Says whether the call's arguments are valid as they are, and have no normaliser to go through."""
        rules, arguments = call.tool.derived(self._derive), call.arguments
        if isinstance(rules, str) or rules.normalize:
            return False
        return (rules.names is None or rules.names.issuperset(arguments)) and rules.validator.is_valid(arguments)

    def _rules(self, tool: Tool) -> _Rules | str:
        """Returns the tool's rules, or a message if its schema is unusable. A message is cached just as rules are."""
        root = tool.spec.input
        try:
            validator = json_schema.validator(root, self._normalizers.formats)
            for normalizer in tool.spec.normalize.values():
                self._normalizers.require(normalizer)
        except json_schema.InvalidSchema as error:
            return f"its input is {str(error)[:300]}."
        except ConfigError as error:
            return str(error)
        return _Rules(validator, frozenset(names_in(root, root)) if is_closed(root) else None, tool.spec.normalize)

    def _validate_and_repair(self, call: Call, rules: _Rules) -> None:
        """Repairs what can be repaired, and raises `invalid_params` if any fault remains."""
        root, context = call.tool.spec.input, call.caller.context
        if "currency" in call.arguments:
            context = {**context, "currency": call.arguments["currency"]}
        if not call.decision:
            _fill_required_defaults(call, rules)
        locale = Locale(context, self._clock.now())
        repair = Repair(call.arguments, self._normalizers.by_name, locale, call.allowance.bound, root)

        def is_ignored(fault: Fault) -> bool:
            if fault.keyword != "format":
                return False
            if fault.limit not in repair.normalizers:
                # An imported service often takes more than its format says, such as `me` for a uuid, so it decides.
                return call.tool.source is not None
            # Approved arguments were normalised before they were held, and a pattern is more exact than a format.
            return bool(call.decision or fault.schema.keys() & {"pattern", "enum", "const"} or repair.is_normal(fault))

        def find(arguments: JsonObject) -> list[Fault]:
            return find_faults(rules.validator, root, arguments, is_ignored)

        faults = find(call.arguments) if call.decision else repair.run(find, rules.normalize)
        if rules.names is not None and (unknown := [name for name in call.arguments if name not in rules.names]):
            faults = [fault for fault in faults if fault.path or fault.keyword != "additionalProperties"]
            faults.append(Fault((), "additionalProperties", unknown, call.arguments, root))

        masked = {key for mask in (*self._masks, *call.tool.spec.mask) for key in mask.field_keys()}
        messages = ArgumentMessages(root, repair, lambda name: _is_offered(call, name), masked)
        if faults:
            raise CallError("invalid_params", messages.refusal(faults))
        if repair.changes and codec.nests_deeper(repair.arguments, limits.NESTING):
            raise CallError("too_large", f"The JSON in the arguments' strings nests more than {limits.NESTING} deep.")
        call.arguments = repair.arguments
        call.warnings += messages.warnings()


def _fill_required_defaults(call: Call, rules: _Rules) -> None:
    """Gives each required argument that was left out its schema's `default`, as the tool itself would."""
    root = call.tool.spec.input
    if not call.tool.derived(has_defaults):
        return
    filled = None
    for fault in find_faults(rules.validator, root, call.arguments, lambda fault: fault.keyword != "required"):
        declared = flatten(flatten(fault.schema, root).get("properties", {}).get(fault.limit), root)
        if declared.get("default") is not None:
            filled = deepcopy(call.arguments) if filled is None else filled
            holder: Any = reduce(getitem, fault.path, cast(Any, filled))
            holder[fault.limit] = deepcopy(declared["default"])
    call.arguments = filled or call.arguments


def _is_offered(call: Call, name: str) -> bool:
    """Returns whether the caller may give this argument, and so may be told about it."""
    return name not in call.allowance.bound and any(
        grant.only is None or name in grant.only for grant in call.allowance.grants
    )


_LONGEST_KEY = 512


def admit(call: Call) -> None:
    """The first stage, which refuses arguments that are not JSON and requests that exceed a limit.

    It needs only the call as it arrived, and sets `call.arguments` to a private copy. Even a refused call is left in a
    state that the audit log can store.
    """
    given, call.arguments = call.arguments, {}
    if not (isinstance(call.name, str) and call.name.isidentifier()):
        call.name = storable(call.name)
    options = call.options
    if options.intent or options.decision_id or options.idempotency_key or len(call.name) > _LONGEST_KEY:
        _admit_labels(call)
        options = call.options
    try:
        call.arguments, call.size = _copy(given)
    except RecursionError:
        raise _too_deep() from None
    except (TypeError, ValueError, ArithmeticError) as error:
        raise CallError("invalid_params", f"The arguments are not JSON: {error}") from None
    if options.idempotency_key and len(options.idempotency_key) > _LONGEST_KEY:
        raise CallError("invalid_params", f"An idempotency key has at most {_LONGEST_KEY} characters.")
    if options.budget is not None and options.budget < 1:
        raise CallError("invalid_params", "The budget must be at least 1 token.")


def _admit_labels(call: Call) -> None:
    given = call.options
    intent = given.intent and storable(given.intent)
    decision_id = given.decision_id and storable(given.decision_id)
    key = given.idempotency_key and storable(given.idempotency_key)
    call.options = given.replace(intent=intent, decision_id=decision_id, idempotency_key=key)
    if len(call.name) + len(intent or "") + len(decision_id or "") > limits.REQUEST_BYTES:
        call.name, call.options = call.name[:_LONGEST_KEY], call.options.replace(intent=None, decision_id=None)
        raise limits.request_too_large()
    # Stored with escapes, such a key would be the same as the key that has those escapes written out.
    if key and key != str(given.idempotency_key):
        raise CallError("invalid_params", "An idempotency key must be valid Unicode, with no NUL character.")


def _copy(given: Any) -> tuple[JsonObject, int]:
    """Checks the arguments against the limits and returns a copy that the caller cannot change, with its size."""
    if not isinstance(given, dict):
        raise CallError("invalid_params", "The arguments must be a JSON object of names and values.")
    encoded = codec.encode(given)
    if len(encoded) > limits.REQUEST_BYTES:
        raise CallError("too_large", f"The arguments are larger than {limits.REQUEST_BYTES:,} bytes. Send less.")
    if large_json.nests_deeper(encoded, limits.NESTING):
        raise _too_deep()
    if len(encoded) >= INLINE_BYTES:
        # This runs on the event loop, so large arguments are spared a Python call for each value where nothing is lost.
        with suppress(codec.DecodeError):
            if (plain := msgspec.json.decode(encoded)) == given and codec.encode(plain) == encoded:
                return plain, len(encoded)
    if encoded.find(b"null") >= 0 and codec.has_non_finite(given):
        raise ValueError("they hold NaN or infinity")
    return codec.decode(encoded), len(encoded)


def _too_deep() -> CallError:
    return CallError("too_large", f"The arguments are nested more than {limits.NESTING} deep. Flatten them.")
