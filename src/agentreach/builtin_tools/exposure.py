"""Chooses the tools that a model is shown: all granted tools, or the built-in ones that find and call them.

Beside the built-in tools, `session.tools()` fills the rest of the 4,000 tokens with the agent's most used tools, then
those with a `priority` above 0. That choice is stored for 24 hours and is the same on every replica, so the session's
prompt cache holds; only a tool that is changed or withdrawn alters it. MCP's list is never filled this way, since it
may not vary with use.

`get_task` is in every list once a granted tool is a task. It also gives the outcome so far of a held call.
`call_write_tool` also refuses an MCP server's writes that lack `destructiveHint: false`.

A built-in tool's object or number that arrives as JSON text is parsed, with a warning. A directly listed tool also
takes `_intent` and `_budget`, which shape the view of its result and never reach the tool. Where the host gives these
too, both intents count and the smaller budget applies.
"""

from msgspec.structs import replace

from agentreach.base_session import BaseSession
from agentreach.builtin_tools.ask import ASK
from agentreach.builtin_tools.base import TEXT, Builtin
from agentreach.builtin_tools.call import GET_TASK
from agentreach.builtin_tools.code import RUN_CODE_TOOL
from agentreach.builtin_tools.dispatch import GATEWAY, RESERVED_NOTE
from agentreach.builtin_tools.find import FIND_TOOLS
from agentreach.builtin_tools.read import READ_RESULT
from agentreach.core.codec import JsonObject
from agentreach.discovery.listing import TOOL_TOKENS, Definition, Listing
from agentreach.scripts.service import may_run_scripts
from agentreach.storage.sessions import IDLE_LIFETIME

__all__ = ["Definition", "offered"]

_TOPIC = "offer"
_MOST_TRIED = 100
_FILLED_TO = TOOL_TOKENS * 9 // 10
"""Tokens are only estimated."""
_WRAPPER_TOKENS = 6
"""What a vendor's format adds to each tool."""


async def offered(session: BaseSession, *, fill: bool) -> list[Definition]:
    """Returns the definitions to hand the model.

    With `fill`, the room that the built-in tools leave goes to the agent's most used tools. MCP does without that,
    because its list may not vary between sessions.
    """
    listing = await session.engine.discovery.listing(session.caller)
    following = [_define(GET_TASK)] if listing.has_tasks else []
    if listing.agent.scripts and may_run_scripts(listing.agent):
        following = [_define(GET_TASK), _define(RUN_CODE_TOOL)]
    if listing.agent.expose == "ask":
        return [_define(ASK, listing.index), _define(READ_RESULT), *following]
    if listing.direct is not None:
        direct = await session.engine.discovery.pinned_definitions(session.caller, listing.direct, folded=False)
        if listing.agent.expose == "all":
            direct = [_with_intent(tool) for tool in direct]
        return [*direct, _define(READ_RESULT, RESERVED_NOTE), *following]
    shown = await _filled(session) if fill and listing.agent.expose == "auto" else _gateway(listing, listing.index, [])
    return await session.engine.discovery.pinned_definitions(session.caller, shown, folded=True)


def _with_intent(tool: Definition) -> Definition:
    """Offers `_intent` in a tool's schema. It is described once, in `read_result`, to save tokens."""
    properties = tool.input.get("properties", {})
    if "_intent" in properties:
        return tool
    return replace(tool, input=tool.input | {"properties": properties | {"_intent": TEXT}})


async def _filled(session: BaseSession) -> list[Definition]:
    """Returns the built-in and most used tools. The choice is kept for the session, so a prompt cache stays valid."""
    notes = session.engine.notes
    if (fixed := await notes.get(session.caller, _TOPIC)) is None:
        most_used = await session.engine.router.most_used(session.caller)
        fixed = _choose(await session.engine.discovery.listing(session.caller), most_used)
        await notes.put(session.caller, _TOPIC, fixed, IDLE_LIFETIME)
    # The catalogue may have changed meanwhile. A withdrawn tool goes, whatever that costs a prompt cache.
    listing = await session.engine.discovery.listing(session.caller)
    return _gateway(listing, fixed["index"], [listing.folded(name) for name in fixed["tools"] if name in listing.tools])


def _choose(listing: Listing, most_used: list[str]) -> JsonObject:
    room = _FILLED_TO - sum(tool.tokens() for tool in _gateway(listing, listing.index, []))
    chosen = []
    for name in list(dict.fromkeys([*most_used, *listing.prioritised]))[:_MOST_TRIED]:
        if name in listing.tools and (tool := listing.folded(name)) not in listing.pinned and tool.tokens() <= room:
            room -= tool.tokens() + _WRAPPER_TOKENS
            chosen.append(name)
    return {"index": listing.index, "tools": chosen}


def _gateway(listing: Listing, index: str, filling: list[Definition]) -> list[Definition]:
    direct = [*listing.pinned, *(tool for tool in filling if tool not in listing.pinned)]
    notes = {FIND_TOOLS.name: index, READ_RESULT.name: RESERVED_NOTE if direct else ""}
    builtins = [*GATEWAY, RUN_CODE_TOOL] if may_run_scripts(listing.agent) else GATEWAY
    return [*(_define(builtin, notes.get(builtin.name, "")) for builtin in builtins), *direct]


def _define(builtin: Builtin, note: str = "") -> Definition:
    description = f"{builtin.description} {note}".rstrip()
    return Definition(builtin.name, description, builtin.input, builtin.effect)
