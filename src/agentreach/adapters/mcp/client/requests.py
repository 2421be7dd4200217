"""Sends MCP requests over a connection: the pages of a list, and the rounds of a call that asks for input.

This module is loaded with the adapter, so it does not import the MCP SDK, which is slow to import.
"""

from contextlib import suppress
from typing import TYPE_CHECKING

from agentreach.adapters.mcp.client.elicitation import ask
from agentreach.adapters.mcp.exchange import Exchange
from agentreach.core import limits
from agentreach.core.call import Call
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError, Failed, Interrupted

if TYPE_CHECKING:
    from agentreach.adapters.mcp.client.connection import Connection

IDEMPOTENCY_KEY = "agentreach/idempotency-key"

_QUESTION_ROUNDS = 25
_POLL_AFTER = 0.25
_PAGES = 10_000
_METHOD_NOT_FOUND, _HEADER_MISMATCH = -32601, -32020


async def list_all(connection: "Connection", method: str, key: str, problems: list[str]) -> list[Json]:
    """Returns every item of a paged list.

    Args:
        connection: The connection to use.
        method: The list method, such as `tools/list`.
        key: The field of each page that holds the items.
        problems: Receives a message if the list never ends and has to be cut.
    """
    items: list[Json] = []
    cursors: set[str] = set()
    params: JsonObject = {}
    while True:
        exchange = Exchange()
        try:
            page = await connection.request(method, params, exchange)
        except CallError:
            if exchange.code == _METHOD_NOT_FOUND and not cursors and _may_lack(connection, method):
                return []
            raise
        if not isinstance(page.get(key), list):
            raise Failed(f"{connection.source.name} answered {method} with no list of {key}.")
        cursor = page.get("nextCursor")
        repeats = cursor is not None and str(cursor) in cursors
        # A server that ignores a cursor sends its first page again. Some servers mean "no more" by an empty cursor.
        replayed = bool(cursors) and items[: len(page[key])] == page[key]
        items += [] if replayed else page[key]
        if cursor is None or (replayed and page[key] and params["cursor"] == ""):
            return items
        if repeats or len(cursors) >= _PAGES or len(items) > limits.TOOLS:
            fault = "repeats a cursor" if repeats else "does not end"
            problems.append(f"{method} {fault}, so it was stopped after {len(items):,} {key}; some may be missing")
            return items
        cursors.add(str(cursor))
        params = {"cursor": cursor}


async def request_with_input(connection: "Connection", method: str, params: JsonObject, call: Call) -> JsonObject:
    """Sends a call's request, answers the server's requests for input, and returns the final result."""
    meta = {IDEMPOTENCY_KEY: call.upstream_key} if call.upstream_key else {}
    if call.traceparent:
        meta["traceparent"] = call.traceparent
    params = {**params, "_meta": meta}
    async with connection.questions.turn(call):
        result = await _attempt(connection, method, params, call)
    rounds = 0
    while result.get("resultType") == "input_required":
        reply = {"requestState": result["requestState"]} if result.get("requestState") is not None else {}
        if questions := result.get("inputRequests"):
            if not isinstance(questions, dict):
                raise Failed(f"{connection.source.name} asked for input, but its `inputRequests` is not an object.")
            if (rounds := rounds + 1) > _QUESTION_ROUNDS:
                raise Failed(f"{connection.source.name} still asks for input after {_QUESTION_ROUNDS} answers.")
            with connection.kept_open():
                reply["inputResponses"] = {
                    key: await _answer(connection, call, key, one) for key, one in questions.items()
                }
        else:
            await connection.source.environment.clock.sleep(_POLL_AFTER)
        try:
            result = await _attempt(connection, method, params | reply, call)
        except CallError as error:
            # An earlier round reached the server, so this failure does not prove that nothing ran.
            raise Interrupted(error.message) if error.outage else error from None
    return result


def _may_lack(connection: "Connection", method: str) -> bool:
    return method == "resources/templates/list" or method.partition("/")[0] not in connection.capabilities


async def _answer(connection: "Connection", call: Call, key: str, question: Json) -> JsonObject:
    match question:
        case {"method": "elicitation/create", "params": dict(params)} if isinstance(params.get("_meta", {}), dict):
            return await ask(call, {**params, "_meta": {**params.get("_meta", {}), "agentreach/key": key}})
        case {"method": "roots/list"} if connection.source.settings.workspace:
            return {"roots": connection.source.environment.workspace.roots}
        case {"method": str(method)} if method != "elicitation/create":
            raise Failed(f"The server needs {method} from its client, which Reach does not offer.")
    raise Failed("The server asked for input, but its request is malformed.")


async def _attempt(
    connection: "Connection", method: str, params: JsonObject, call: Call, *, may_repeat: bool = True
) -> JsonObject:
    exchange = Exchange(call)
    try:
        return await connection.request(method, params, exchange)
    except CallError:
        is_mismatch = may_repeat and exchange.code == _HEADER_MISMATCH and not exchange.has_begun
        if not (is_mismatch and await _lacked_headers(connection, method, params, exchange)):
            if exchange.code is not None:
                call.mcp_error = exchange.code
            raise
    return await _attempt(connection, method, params, call, may_repeat=False)


async def _lacked_headers(connection: "Connection", method: str, params: JsonObject, exchange: Exchange) -> bool:
    """Says whether a request's headers were out of date. If not, a running tool may have raised the mismatch."""
    # The SDK learns from the list which arguments must be repeated as headers.
    with suppress(CallError):
        await list_all(connection, "tools/list", "tools", [])
    return connection.session.stamp(method, params).get("headers", {}) != exchange.headers
