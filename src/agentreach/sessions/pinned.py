"""Makes what a model is shown agree with the versions that its session will run."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from agentreach.builtin_tools.listing import Definition, Listing
from agentreach.core.outcome import Candidate
from agentreach.core.tool import Tool
from agentreach.routing.cards import card
from agentreach.routing.folding import fold

if TYPE_CHECKING:
    from agentreach.sessions.session import Session


async def kept(session: "Session", names: Iterable[str]) -> dict[str, Tool]:
    """Of the tools with these names, those that the session has in another version than the current one."""
    if session.id is None:
        return {}
    registry, grants = session.services.registry, session.services.grants
    current = {name: tool for name in names if (tool := registry.named(name))}
    shown = await registry.choice.shown(session.caller, current.values())
    return {
        name: own
        for (name, tool), own in zip(current.items(), shown, strict=True)
        if own is not tool and grants.allows(session.caller, own)
    }


async def cards(session: "Session", found: list[Candidate]) -> list[Candidate]:
    own, shown = await kept(session, [each.name for each in found]), session.services.grants.input_for
    return [
        card(tool, shown(session.caller, tool), each.score) if (tool := own.get(each.name)) else each for each in found
    ]


async def definitions(session: "Session", offered: list[Definition], *, folded: bool) -> list[Definition]:
    own = await kept(session, [each.name for each in offered])

    def define(tool: Tool) -> Definition:
        shown = session.services.grants.input_for(session.caller, tool)
        return Listing.define(tool, fold(shown) if folded else shown)

    return [define(own[each.name]) if each.name in own else each for each in offered]
