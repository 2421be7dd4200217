"""Which tools the model sees."""

from typing import TYPE_CHECKING

from msgspec import Struct

from agentreach.core.codec import JsonObject
from agentreach.core.spec import Effect

if TYPE_CHECKING:
    from agentreach.sessions.session import Session


class Definition(Struct):
    """A tool as a model is shown it."""

    name: str
    description: str
    input: JsonObject
    effect: Effect
    output: JsonObject | None = None
    idempotent: bool = False


async def offered(session: "Session", *, fill: bool) -> list[Definition]:
    """With `fill`, the room that the built-in tools leave goes to the agent's most used. MCP's list may not vary so."""
    services = session.services
    await services.registry.listed()
    return [
        Definition(tool.wire_name, tool.spec.description, services.grants.input_for(session.caller, tool), tool.effect)
        for tool in services.grants.visible(session.caller).values()
    ]
