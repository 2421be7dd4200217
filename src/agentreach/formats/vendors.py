"""Looks up the vendors' formats by name."""

import re
from collections.abc import Sequence

from agentreach.core.codec import JsonObject
from agentreach.core.errors import ReachError
from agentreach.formats.anthropic import ANTHROPIC
from agentreach.formats.gemini import GEMINI
from agentreach.formats.openai import CHAT, RESPONSES
from agentreach.formats.tools import Offered, model_tools
from agentreach.formats.vendor import Vendor

VENDORS = {"openai": CHAT, "openai-responses": RESPONSES, "anthropic": ANTHROPIC, "gemini": GEMINI}

_SPELLINGS = {
    **dict.fromkeys(("openai", "chat", "openaichat", "chatcompletions", "openaichatcompletions"), CHAT),
    **dict.fromkeys(("openairesponses", "openairesponse", "responses"), RESPONSES),
    **dict.fromkeys(("anthropic", "claude"), ANTHROPIC),
    **dict.fromkeys(("gemini", "google", "googlegemini", "googlegenai", "genai"), GEMINI),
}


def vendor_named(format: str) -> Vendor:
    """Returns the format with this name, in any common spelling. Raises ReachError for an unknown name."""
    if vendor := _SPELLINGS.get(re.sub(r"[\W_]", "", str(format).lower())):
        return vendor
    raise ReachError(f"There is no tool format '{str(format)[:50]}'. Use one of: {', '.join(VENDORS)}.")


def definitions(offered: Sequence[Offered], format: str) -> list[JsonObject]:
    """Returns the `tools` of a request to a model vendor.

    Args:
        offered: The tools that a session lists.
        format: `openai`, `openai-responses`, `anthropic` or `gemini`.
    """
    vendor = vendor_named(format)
    return vendor.define(model_tools(offered, vendor.most_tools))
