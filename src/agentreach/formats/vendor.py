"""The functions and limits that describe one vendor's format."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from agentreach.core.codec import JsonObject
from agentreach.formats.result import Result
from agentreach.formats.tools import MOST_TOOLS, ModelTool, ToolCall

Answers = Sequence[tuple[ToolCall, Result]]


@dataclass(frozen=True)
class Vendor:
    """How one vendor defines tools, writes calls, and expects their results."""

    define: Callable[[list[ModelTool]], list[JsonObject]]
    calls: Callable[[JsonObject], list[ToolCall]]
    """Reads a whole response, a message or one call."""
    messages: Callable[[Answers], list[JsonObject]]
    most_tools: int = MOST_TOOLS
    strict: bool = False
