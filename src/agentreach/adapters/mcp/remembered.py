"""What a server said of itself when it last ran, so that a lazy source can be listed without starting it."""

from contextlib import suppress

import msgspec
from msgspec import Struct

from agentreach.adapters.mcp.settings import McpSettings
from agentreach.core import codec
from agentreach.core.adapter import Source
from agentreach.core.codec import Json
from agentreach.core.errors import StoreError


class Description(Struct):
    """A server's answers to the requests that a client makes on connecting."""

    tools: list[Json]
    capabilities: list[str]
    instructions: str | None
    problems: list[str]
    lists: dict[str, list[Json]] = {}
    """The resources, resource templates and prompts, by the method that lists them."""
    private_to: str | None = None
    """The credential of the user's account that the tools were listed with, unless they are alike for every user."""


async def recall(source: Source[McpSettings]) -> Description | None:
    """Returns the saved description, unless the source's settings have changed since."""
    saved = await source.environment.saved.get(_key(source))
    return msgspec.convert(saved["description"], Description) if saved and saved["for"] == _digest(source) else None


async def remember(source: Source[McpSettings], description: Description) -> None:
    """Saves a description. If the store is down, the only loss is that the server starts early the next time."""
    with suppress(StoreError):
        value = {"for": _digest(source), "description": msgspec.structs.asdict(description)}
        await source.environment.saved.put(_key(source), value)


def _key(source: Source[McpSettings]) -> str:
    return f"mcp-description:{source.name}"


def _digest(source: Source[McpSettings]) -> str:
    return codec.digest(source.settings.model_dump(mode="json", exclude_defaults=True, exclude={"timeout"}))
