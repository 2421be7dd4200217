"""Chooses how a large value is shown."""

from dataclasses import dataclass

from agentreach.core.codec import Json, JsonObject
from agentreach.results.budget import Budget
from agentreach.results.pages import Pager, as_text


@dataclass(frozen=True)
class Focus:
    intent: str = ""
    request: str = ""
    arguments: tuple[Json, ...] = ()
    required: frozenset[str] = frozenset()


def shape(value: Json, focus: Focus, request: JsonObject | None, budget: Budget) -> str:
    return Pager(request or {}, budget).lines(as_text(value))


def prose(value: Json, focus: Focus, budget: Budget) -> str | None:
    return None
