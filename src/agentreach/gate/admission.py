"""The limits on a request itself, which hold whatever the door."""

from typing import Any

from agentreach.core import codec, limits
from agentreach.core.call import Call
from agentreach.core.codec import JsonObject, storable
from agentreach.core.errors import CallError

_LONGEST_KEY = 512


def admit(call: Call) -> None:
    """Refuses what is not JSON or is past a limit, and leaves the call fit to be recorded either way."""
    given, call.arguments = call.arguments, {}
    if not (isinstance(call.name, str) and call.name.isidentifier()):
        call.name = storable(call.name)
    if call.intent or call.decision_id or call.idempotency_key or len(call.name) > _LONGEST_KEY:
        _admit_labels(call)
    try:
        call.arguments = _copy(given)
    except RecursionError:
        raise _too_deep() from None
    except (TypeError, ValueError, ArithmeticError) as error:
        raise CallError("invalid_params", f"The arguments are not JSON: {error}") from None
    if call.idempotency_key and len(call.idempotency_key) > _LONGEST_KEY:
        raise CallError("invalid_params", f"An idempotency key has at most {_LONGEST_KEY} characters.")
    if call.budget is not None and call.budget < 1:
        raise CallError("invalid_params", "The budget must be at least 1 token.")


def _admit_labels(call: Call) -> None:
    call.intent = call.intent and storable(call.intent)
    call.decision_id = call.decision_id and storable(call.decision_id)
    key, call.idempotency_key = call.idempotency_key, call.idempotency_key and storable(call.idempotency_key)
    if len(call.name) + len(call.intent or "") + len(call.decision_id or "") > limits.REQUEST_BYTES:
        call.name, call.intent, call.decision_id = call.name[:_LONGEST_KEY], None, None
        raise limits.request_too_large()
    # Stored with escapes, such a key would be the same as the key that has those escapes written out.
    if key and call.idempotency_key != str(key):
        raise CallError("invalid_params", "An idempotency key must be valid Unicode, with no NUL character.")


def _copy(given: Any) -> JsonObject:
    """A copy, so that the caller cannot change what has been checked."""
    if not isinstance(given, dict):
        raise CallError("invalid_params", "The arguments must be a JSON object of names and values.")
    encoded = codec.encode(given)
    if len(encoded) > limits.REQUEST_BYTES:
        raise CallError("too_large", f"The arguments are larger than {limits.REQUEST_BYTES:,} bytes. Send less.")
    if codec.may_nest_deeper(encoded, limits.NESTING) and codec.nests_deeper(given, limits.NESTING):
        raise _too_deep()
    if b"null" in encoded and codec.has_non_finite(given):
        raise ValueError("they hold NaN or infinity")
    copy: JsonObject = codec.decode(encoded)
    return copy


def _too_deep() -> CallError:
    return CallError("too_large", f"The arguments are nested more than {limits.NESTING} deep. Flatten them.")
