"""Serves the resources and prompts of every MCP source that a caller is granted, as if they were one server's.

Each request becomes a call to a source, through the pipeline. A prompt takes its source's prefix, as tools do. A
resource keeps its URI, so that links in tool results still work, unless an earlier source lists the same URI.

A prompt is shown under its name with the source's prefix, as in `files_summarise`. A resource or template keeps its own
URI, or becomes `agentreach://SOURCE/URI` if an earlier source lists the same one.

The caveats of a resource or prompt follow it as one more content item or message. Completion is passed to the source. A
source that fails, or takes over ten seconds, is left out of a list and named in `agentreach/warnings`. Changes to the
lists are notified on `subscriptions/listen`, or in the earlier revisions on the `GET /mcp` stream and over stdio.

A caller who may read a resource may subscribe to it, unless its source has `isolate`. Updates are not audited. In the
earlier revisions over HTTP, a subscription lasts a day, and its stream must reach the process that took it.

A tool keeps its `title` and `_meta`. A source's `instructions` go to the callers who have one of its tools, and a
change to them is held for review like a change to a tool.
"""

import asyncio
from typing import Any, NamedTuple

from agentreach.access.grants import constrain
from agentreach.adapters.mcp.resources import has_parent_segment
from agentreach.core.adapter import INSTRUCTIONS
from agentreach.core.call import Call
from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError
from agentreach.core.outcome import Outcome
from agentreach.core.tool import Tool
from agentreach.results.view import warnings
from agentreach.server.mcp import tools
from agentreach.server.mcp.elicitation import Dialogues
from agentreach.server.mcp.protocol import INTERNAL_ERROR, INVALID_PARAMS, RESOURCE_NOT_FOUND, Exchange, RpcError
from agentreach.sessions.session import Session

_LIST_SECONDS = 10


class Kind(NamedTuple):
    """The shape of one MCP list method."""

    key: str
    """The key of the list in the method's result."""
    field: str
    """The field that names an item."""
    fetch: str


LISTS = {
    "prompts/list": Kind("prompts", "name", "prompts/get"),
    "resources/list": Kind("resources", "uri", "resources/read"),
    "resources/templates/list": Kind("resourceTemplates", "uriTemplate", "resources/read"),
}


class Owner(NamedTuple):
    """A source that may have an item, as the passthrough entry to call for the item."""

    entry: Tool
    name: str
    """The source's own name or URI for the item."""


def entries(session: Session, method: str) -> dict[str | None, Tool]:
    """Returns the caller's granted passthrough entries for a method, by source, in the config's order."""
    engine = session.engine
    return {
        entry.source: entry
        for entry in engine.registry.passthrough.values()
        if entry.target == method and engine.grants.allows(session.caller, entry)
    }


async def merged(session: Session, method: str) -> JsonObject:
    """Returns every source's items for a list method, without the items that the caller could not fetch."""
    kind, items = LISTS[method], dict[str, JsonObject]()
    lists, problems = await _gather(session, method)
    for source, entry in entries(session, kind.fetch).items():
        for item in lists.get(source, ()):
            name = item[kind.field]
            if kind.field == "uriTemplate" or _admits(session, entry, {kind.field: name}):
                shown = _prefix(entry) + name if kind.key == "prompts" or name in items else name
                items.setdefault(shown, item | {kind.field: shown})
    return {kind.key: list(items.values())} | ({"_meta": {"agentreach/warnings": problems}} if problems else {})


async def owners(session: Session, method: str, name: str) -> list[Owner]:
    """The sources that may have a prompt or resource, likeliest first."""
    await session.engine.registry.wait_for_sources()
    granted = entries(session, method)
    by_prefix = [
        Owner(entry, name.removeprefix(prefix))
        for entry in granted.values()
        if name.startswith(prefix := _prefix(entry))
    ]
    if by_prefix or method.startswith("prompts/"):
        return sorted(by_prefix, key=lambda owner: len(owner.name))
    sources = await _claimants(session, name) if len(granted) > 1 else []
    return [Owner(granted[source], name) for source in sources or granted if source in granted]


async def _claimants(session: Session, uri: str) -> list[str | None]:
    """Returns the sources that list a URI, or else a template for it.

    A URI may be private, so the other sources are asked for it only if no source claims it.
    """
    (resources, _), (templates, _) = await asyncio.gather(
        _gather(session, "resources/list"), _gather(session, "resources/templates/list")
    )
    return [source for source, items in resources.items() if any(item["uri"] == uri for item in items)] or [
        source
        for source, items in templates.items()
        if any(uri.startswith(item["uriTemplate"].partition("{")[0]) for item in items)
    ]


async def _gather(session: Session, method: str) -> tuple[dict[str | None, list[JsonObject]], list[str]]:
    """Returns each source's items, and a message for each problem in listing them."""
    await session.engine.registry.wait_for_sources()
    kind, granted = LISTS[method], entries(session, method)
    lists, problems = {}, []
    outcomes = await asyncio.gather(*(_list(session, entry) for entry in granted.values()))
    for source, outcome in zip(granted, outcomes, strict=True):
        items = outcome.data.get(kind.key, ()) if outcome.ok else ()
        lists[source] = [item for item in items if isinstance(item, dict) and isinstance(item.get(kind.field), str)]
        problems += [f"{source}: {problem}" for problem in (outcome.warnings if outcome.ok else [outcome.text])]
    return lists, problems


async def _list(session: Session, entry: Tool) -> Outcome:
    try:
        return await asyncio.wait_for(session.call(entry.name), _LIST_SECONDS)
    except TimeoutError:
        return Outcome.refusal(CallError("timeout", f"No list came within {_LIST_SECONDS} s."))


def may_read(session: Session, entry: Tool, uri: str) -> bool:
    """Returns whether the caller's grants let it read a resource through a source's `resources/read` entry."""
    return not has_parent_segment(uri) and _admits(session, entry, {"uri": uri})


def instructions(session: Session) -> str:
    """Returns the instructions of each source in which the caller has a tool, under the source's name."""
    engine = session.engine
    granted = {tool.source for tool in engine.grants.visible(session.caller).values()}
    sections = [
        f"# {entry.source}\nIts tools are named {engine.registry.feeds[entry.source].prefix}*.\n\n"
        + entry.spec.description
        for entry in engine.registry.passthrough.values()
        if entry.passthrough == INSTRUCTIONS and entry.source and entry.source in granted
    ]
    return engine.secrets.scrub("\n\n".join(sections))


def _admits(session: Session, entry: Tool, arguments: JsonObject) -> bool:
    call = Call(session.caller, entry.name, arguments)
    call.tool = entry
    try:
        session.engine.grants.grant(call)
        constrain(call)
    except CallError:
        return False
    return True


def _prefix(entry: Tool) -> str:
    return entry.name.removesuffix(entry.target) if entry.passthrough == "prompts" else f"agentreach://{entry.source}/"


async def listing(exchange: Exchange) -> JsonObject:
    """Handles the list methods for prompts, resources and resource templates."""
    return await merged(exchange.session, exchange.method)


async def read_resource(dialogues: Dialogues, exchange: Exchange) -> JsonObject:
    """Handles `resources/read`."""
    uri = exchange.params["uri"]
    missing = INVALID_PARAMS if exchange.modern else RESOURCE_NOT_FOUND

    async def start(**hooks: Any) -> Outcome:
        return await _forward(exchange, "resources/read", "uri", uri, {}, missing, hooks)

    outcome = await dialogues.run(exchange, start)
    note = {"uri": "agentreach://warnings", "mimeType": "text/plain", "text": warnings(outcome)}
    return _with_caveats(outcome, "contents", note)


async def get_prompt(dialogues: Dialogues, exchange: Exchange) -> JsonObject:
    """Handles `prompts/get`."""
    name, given = exchange.params["name"], _given(exchange, "arguments")

    async def start(**hooks: Any) -> Outcome:
        return await _forward(exchange, "prompts/get", "name", name, given, INVALID_PARAMS, hooks)

    outcome = await dialogues.run(exchange, start)
    note = {"role": "user", "content": {"type": "text", "text": warnings(outcome)}}
    return _with_caveats(outcome, "messages", note)


async def complete(exchange: Exchange) -> JsonObject:
    """Handles `completion/complete`. If no source offers completions, the answer is an empty list and not an error."""
    ref = exchange.params["ref"]
    method, field = ("prompts/complete", "name") if ref["type"] == "ref/prompt" else ("resources/complete", "uri")
    for entry, name in await owners(exchange.session, method, ref[field]):
        outcome = await exchange.session.call(entry.name, {field: name, **_given(exchange, "argument", "context")})
        if outcome.ok:
            return _result(outcome)
    return {"completion": {"values": []}}


async def _forward(
    exchange: Exchange, method: str, field: str, name: str, given: JsonObject, missing: int, hooks: dict[str, Any]
) -> Outcome:
    """Asks each source that may have the item, until one does."""
    session, reason = exchange.session, f"There is no '{name[:200]}'. List what there is."
    for entry, own_name in await owners(session, method, name):
        call = Call(session.caller, entry.name, {field: own_name, **given}, interface="mcp", **hooks)
        outcome = await session.submit(call)
        refused = outcome.error and outcome.error.code in ("forbidden", "invalid_params")
        if not (refused or call.mcp_error in (INVALID_PARAMS, RESOURCE_NOT_FOUND)):
            return outcome
        reason = outcome.text
    raise RpcError(missing, reason, {field: name})


def _given(exchange: Exchange, *keys: str) -> JsonObject:
    return {key: exchange.params[key] for key in keys if exchange.params.get(key) is not None}


def _with_caveats(outcome: Outcome, key: str, note: JsonObject) -> JsonObject:
    """Builds the result, whose list `key` ends with `note` if there are caveats, since a model never sees `_meta`."""
    result = _result(outcome)
    return result | {key: [*result.get(key, ()), note]} if outcome.caveats else result


def _result(outcome: Outcome) -> JsonObject:
    if not outcome.ok:
        raise RpcError(INTERNAL_ERROR, outcome.text, tools.facts(outcome))
    return {**outcome.data, "_meta": tools.facts(outcome)}
