"""How a change by an operator is put on record."""

from collections.abc import Awaitable, Callable

from agentreach.core.codec import JsonObject

Record = Callable[[str, str, str, JsonObject], Awaitable[object]]
"""Takes who, the action, its target and the details."""

OWNER = "owner"
"""Who acts when the embedding program names nobody."""
