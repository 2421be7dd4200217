"""Tools that misbehave in known ways. Pass them to `Reach.register`; `settings` are any of a tool's."""

from collections.abc import Callable
from typing import Any

from agentreach.adapters.python import tool
from agentreach.core.codec import JsonObject
from agentreach.core.errors import Interrupted


def slow_tool(name: str = "slow", *, seconds: float = 1, **settings: Any) -> JsonObject:
    """Answers "done" after `seconds` on Reach's clock."""
    return _mock(name, "Answers slowly", {"data": "done", "delay": seconds}, settings)


def huge_tool(name: str = "huge", *, rows: int = 10_000, **settings: Any) -> JsonObject:
    """Answers a list of records, each with `id`, `name`, `group` and `value`."""
    data = [
        {"id": row, "name": f"item {row}", "group": f"group {row % 7}", "value": row * 37 % 1000} for row in range(rows)
    ]
    return _mock(name, "Answers with many rows", {"data": data}, settings)


def flaky_tool(name: str = "flaky", *, failures: int = 2, **settings: Any) -> Callable[..., Any]:
    """Loses its connection on the first `failures` attempts, and then answers with the attempt's number."""
    attempts = 0

    @tool(**{"name": name, "description": "Fails, then works", "effect": "read", **settings})
    async def flaky() -> int:
        nonlocal attempts
        attempts += 1
        if attempts <= failures:
            raise Interrupted("The connection was lost.")
        return attempts

    return flaky


def _mock(name: str, description: str, mock: JsonObject, settings: JsonObject) -> JsonObject:
    return {"name": name, "description": description, "effect": "read", "mock": mock, **settings}
