"""Tools that misbehave in known ways, to pass to `Reach.register`."""

from collections.abc import Callable
from typing import Any

from agentreach.adapters.python import tool
from agentreach.core.codec import JsonObject
from agentreach.core.errors import Interrupted


def slow_tool(name: str = "slow", *, seconds: float = 1, **settings: Any) -> JsonObject:
    """Returns a tool that answers "done" after a delay.

    Args:
        name: The tool's name.
        seconds: The delay, on Reach's clock.
        **settings: Any other settings of a tool.
    """
    return _mock(name, "Answers slowly", {"data": "done", "delay": seconds}, settings)


def huge_tool(name: str = "huge", *, rows: int = 10_000, **settings: Any) -> JsonObject:
    """Returns a tool that answers with many records, each with `id`, `name`, `group` and `value`.

    Args:
        name: The tool's name.
        rows: How many records to answer with.
        **settings: Any other settings of a tool.
    """
    data = [
        {"id": row, "name": f"item {row}", "group": f"group {row % 7}", "value": row * 37 % 1000} for row in range(rows)
    ]
    return _mock(name, "Answers with many rows", {"data": data}, settings)


def flaky_tool(name: str = "flaky", *, failures: int = 2, **settings: Any) -> Callable[..., Any]:
    """Returns a tool that loses its connection at first, and then answers with the number of the attempt.

    Args:
        name: The tool's name.
        failures: How many attempts fail.
        **settings: Any other settings of a tool.
    """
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
