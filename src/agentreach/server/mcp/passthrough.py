"""The methods for resources and prompts. Each becomes a call to a source, through the pipeline."""

from typing import Any

from agentreach.core.call import Call
from agentreach.core.codec import JsonObject
from agentreach.core.outcome import Outcome
from agentreach.results import status
from agentreach.server.mcp import catalogue, tools
from agentreach.server.mcp.dialogue import Dialogues
from agentreach.server.mcp.exchange import Exchange
from agentreach.server.mcp.wire import INTERNAL_ERROR, INVALID_PARAMS, RESOURCE_NOT_FOUND, RpcError


async def listing(exchange: Exchange) -> JsonObject:
    return await catalogue.merged(exchange.session, exchange.method)


async def read_resource(dialogues: Dialogues, exchange: Exchange) -> JsonObject:
    uri = exchange.params["uri"]
    missing = INVALID_PARAMS if exchange.modern else RESOURCE_NOT_FOUND

    async def start(**hooks: Any) -> Outcome:
        return await _forward(exchange, "resources/read", "uri", uri, {}, missing, hooks)

    outcome = await dialogues.run(exchange, start)
    note = {"uri": "agentreach://warnings", "mimeType": "text/plain", "text": status.warnings(outcome)}
    return _with_caveats(outcome, "contents", note)


async def get_prompt(dialogues: Dialogues, exchange: Exchange) -> JsonObject:
    name, given = exchange.params["name"], _given(exchange, "arguments")

    async def start(**hooks: Any) -> Outcome:
        return await _forward(exchange, "prompts/get", "name", name, given, INVALID_PARAMS, hooks)

    outcome = await dialogues.run(exchange, start)
    note = {"role": "user", "content": {"type": "text", "text": status.warnings(outcome)}}
    return _with_caveats(outcome, "messages", note)


async def complete(exchange: Exchange) -> JsonObject:
    """Completion is a convenience, so where no source offers any the answer is an empty list."""
    ref = exchange.params["ref"]
    method, field = ("prompts/complete", "name") if ref["type"] == "ref/prompt" else ("resources/complete", "uri")
    for entry, name in await catalogue.owners(exchange.session, method, ref[field]):
        outcome = await exchange.session.call(entry.name, {field: name, **_given(exchange, "argument", "context")})
        if outcome.ok:
            return _result(outcome)
    return {"completion": {"values": []}}


async def _forward(
    exchange: Exchange, method: str, field: str, name: str, given: JsonObject, missing: int, hooks: dict[str, Any]
) -> Outcome:
    """Asks each source that may have the item, until one does."""
    session, reason = exchange.session, f"There is no '{name[:200]}'. List what there is."
    for entry, own_name in await catalogue.owners(session, method, name):
        call = Call(session.caller, entry.name, {field: own_name, **given}, door="mcp", **hooks)
        outcome = await session.submit(call)
        refused = outcome.error and outcome.error.code in ("forbidden", "invalid_params")
        if not (refused or call.facts.get("mcp_error") in (INVALID_PARAMS, RESOURCE_NOT_FOUND)):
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
