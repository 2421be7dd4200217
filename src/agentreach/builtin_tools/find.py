"""The built-in tools through which a model searches, browses and describes the tools that it was not shown.

A search spends up to 600 tokens, so that the model can make the last choice. After the cards of the best five come the
bare names of the other operations on the same resources and, unless the first tool clearly fits, of the runners-up. The
outcome's data has those names as `others`. Give `limit` to get that many cards, whatever they cost.

A tool's category is its `category`, or else its source, or else its first tag. A source of more than 50 tools is
divided by its tags. A card names the arguments that a call needs and, unless the tool is a read, up to ten others.

A card gives up to 100 characters of the tool's description.
"""

import msgspec

from agentreach.base_session import BaseSession
from agentreach.builtin_tools.base import COUNT, TEXT, Builtin, takes
from agentreach.core import codec
from agentreach.core.builtin_names import DESCRIBE, FIND
from agentreach.core.call import Call
from agentreach.core.errors import CallError
from agentreach.core.model import suggest
from agentreach.core.outcome import Outcome
from agentreach.discovery.service import search_summary
from agentreach.routing import cards
from agentreach.routing.folding import fold
from agentreach.text.plurals import counted

_PAGE = 30
_MOST = 100


async def _find(session: BaseSession, call: Call) -> Outcome:
    given = call.arguments
    if not given.get("query", "").strip():
        page = await _browse(session, given.get("category"), max(given.get("offset", 0), 0), given.get("limit", _PAGE))
        listed = {"tools": [each.name for each in page.candidates]} if page.candidates else page.data
        return await session.record(call, Outcome(data=listed), page)
    limit = min(max(given["limit"], 1), _MOST) if "limit" in given else None
    # A model's search teaches only its session, unless the MCP client is itself the host, as under `reach mcp`.
    for_agent = session.interface == "mcp" and session.caller.holder == "host"
    found = await session.engine.discovery.search(
        session.caller, given["query"], limit, given.get("category"), for_agent=for_agent, others=True
    )
    answer = Outcome(data=msgspec.to_builtins(found), text=found.text, candidates=found.candidates)
    if given.get("offset"):
        answer.text += "\nA search has no pages, so `offset` was ignored. For more tools, give a higher `limit`."
    return await session.record(call, Outcome(data=search_summary(found)), answer)


async def _browse(session: BaseSession, category: str | None, offset: int, limit: int) -> Outcome:
    """Returns a page of the categories, or a page of the tools in one category."""
    listing = await session.engine.discovery.listing(session.caller)
    categories, outages = listing.categories, session.engine.discovery.outage_warnings(session.caller)
    end = offset + min(max(limit, 1), _MOST)
    if category is None and len(categories) != 1:
        counts = {name: len(tools) for name, tools in list(categories.items())[offset:end]}
        total, outcome = len(categories), Outcome(data=counts)
        outcome.text = "\n".join(f"{name}: {counted(count, 'tool')}" for name, count in counts.items())
    elif tools := categories.get(category or next(iter(categories))) or listing.of_source(category):
        shown = session.engine.grants.input_for
        page = [cards.card(tool, shown(session.caller, tool), 0) for tool in tools[offset:end]]
        page = await session.engine.discovery.pinned_cards(session.caller, page)
        total, outcome = len(tools), Outcome(data=msgspec.to_builtins(page), text=cards.lines(page), candidates=page)
    else:
        wanted = str(category)[:100]
        raise CallError("invalid_params", f"There is no category '{wanted}'. {suggest(wanted, categories)}{outages}")
    if end < total:
        outcome.text += f"\n{total - end} more: repeat with offset {end}."
    outcome.text = (outcome.text or "There are no more.") + outages
    return outcome


async def _describe(session: BaseSession, call: Call) -> Outcome:
    name, path = call.arguments["tool"], call.arguments.get("path", "")
    view = await session.engine.discovery.describe(session.caller, name)
    if view is None:
        outcome = Outcome.failure(CallError("tool_not_found", f"There is no tool named '{name[:100]}'."))
        outcome.candidates = await session.engine.router.near(Call(call.caller, name, {}, call.options))
        return await session.engine.pipeline.answer(call, outcome)
    rare = [] if path else await session.engine.discovery.rare_arguments(session.caller, view)
    shown = {"name": view.name, "path": path} if path else {"name": view.name, "description": view.description}
    folded = fold(view.input, path, rare=rare)
    text = codec.as_json({**shown, "effect": view.effect, "input": folded})
    if "[folded: " in text:
        text += "\nTo open what is folded, give it as `path`."
    answer = Outcome(data=msgspec.to_builtins(view), text=text)
    return await session.record(call, Outcome(data=view.name), answer)


FIND_TOOLS = Builtin(
    FIND,
    "Search all tools by what you need done, or list a category.",
    takes(query=TEXT, category=TEXT, limit=COUNT, offset=COUNT),
    effect="read",
    run=_find,
)
DESCRIBE_TOOL = Builtin(
    DESCRIBE, "A tool's arguments.", takes("tool", tool=TEXT, path=TEXT), effect="read", run=_describe
)
