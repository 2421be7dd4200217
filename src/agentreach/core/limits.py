"""The limits that hold at every interface.

Among a result's 24,000,000 values, a list or an object counts as four. A text that holds more is kept, but is not read
as JSON, CSV or XML. A streamed HTTP result may have 2,000,000 lines. An answer of the `llm` has the same limit as a
result. A YAML file with its aliases written out may come to 4 MiB plus 100 times its size, and at most to 256 MiB.
"""

from agentreach.core import codec
from agentreach.core.errors import CallError, ReachError

REQUEST_BYTES = 4 * 1024 * 1024
RESULT_BYTES = 64 * 1024 * 1024
RESULT_VALUES = 24_000_000
"""Bytes alone do not bound memory: `{},` is 3 of them, and takes 72 once decoded."""
CONTAINER_VALUES = 4
"""What a list or an object counts as."""
NESTING = 100
RESULT_NESTING = 2 * NESTING
"""A result may echo its arguments within an envelope, and a plan's holds those of its steps."""
REQUEST_HELD_BYTES = 2 * RESULT_BYTES
"""The results and referenced values that one request keeps in memory: enough to fetch any result and pass it on."""
AGENT_HELD_BYTES = REQUEST_HELD_BYTES
"""The same for all of one agent's large requests that are running in a process."""
LARGE_REQUEST_BYTES = 1024 * 1024
"""A request that keeps more than this in memory is a large one."""
REQUEST_OPERATIONS = 10_000
"""The calls, references and queries of one request."""
CHECK_SECONDS = 5.0
"""How long one request may compute before a check of its arguments is stopped, unless `query_timeout` is longer."""
PATTERN_SECONDS = 1.0
"""How long a pattern that backtracks may run on one text. Each million characters of the text add as much again."""
TOOLS = 50_000
PLAN_STEPS = 50
PAGES = 100
"""The pages that one call may join."""
SESSION_ID = 256
USER_ID = 256
"""The characters in the id of a user or a tenant."""
WAITING_CALLS = 1000
"""How many calls may wait for one back end, in one server process."""
BODIES_BYTES = 64 * REQUEST_BYTES
"""The large requests that one server process has in hand at once."""


def request_too_large() -> CallError:
    """Returns the error for a request of more than `REQUEST_BYTES`."""
    return CallError("too_large", f"The request is larger than {REQUEST_BYTES:,} bytes. Send less.")


def too_many_tools(count: int) -> str | None:
    """Returns the message for a catalogue of `count` tools if that is past the limit, and otherwise None."""
    return f"Reach holds at most {TOOLS:,} tools." if count > TOOLS else None


def check_id(what: str, id: object) -> None:
    """Raises `ReachError` unless the id of a user or a tenant is None or usable text. `what` names it in the error."""
    if id is not None and not (isinstance(id, str) and 0 < len(id) <= USER_ID and codec.storable(id) == id):
        raise ReachError(f"A {what}'s id must be text of 1 to {USER_ID} characters.")


def user_message(text: object) -> str:
    """Returns a user's message as it can be stored, or raises `ReachError` if it is not text or is too large."""
    if not isinstance(text, str):
        raise ReachError(f"A user's message must be text, and not {type(text).__name__}.")
    check("user's message", storable := codec.storable(text))
    return storable


def check(what: str, value: codec.Json) -> None:
    """Applies the limits on arguments to a value that comes some other way, such as a session's context.

    Args:
        what: What to call the value in the message.
        value: The value.

    Raises:
        ReachError: The value is too deep or too large, or is not JSON.
    """
    if codec.nests_deeper(value, NESTING):
        raise ReachError(f"The {what} is nested more than {NESTING} deep. Flatten it.")
    if len(encoded := codec.encode(value)) > REQUEST_BYTES:
        raise ReachError(f"The {what} is larger than {REQUEST_BYTES:,} bytes. Keep less in it.")
    if b"null" in encoded and codec.has_non_finite(value):
        raise ReachError(f"The {what} holds NaN or infinity, which JSON does not have.")
