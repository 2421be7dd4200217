"""Translates tools, calls and outcomes to and from MCP's messages.

The result is one text block for the model, followed by any images, audio and resources. `structuredContent` is added
when the text shows the whole result and that is an object (or, in 2026-07-28, a list). A result with warnings has that
value in `_meta` instead, because some clients show their model `structuredContent` and not the text. Long integers and
decimals are exact in both directions. No tool declares an `outputSchema`, because clients would reject a partial view.

`readOnlyHint` and `destructiveHint` follow the tool's effect, and a source's tool with no hints is listed as
destructive. A schema that clients refuse (an array with no `items`, a name such as `page[size]`, a union at the root)
is listed in a portable form, and a call's arguments get their real names back.

A request's `_meta` takes the keys below. Any other key that starts with `agentreach/` is refused, except
`agentreach/idempotency-key`, under which another Reach forwards its key.

- `agentreach/intent` is what the user wants to know, which shapes the view of a large result.
- `agentreach/budget` is the number of tokens of the result that the model may be shown.
- `agentreach/saveAs` names a session variable to keep the result in.
- `agentreach/decisionId` is the model's own id for the call, for the audit.
- `agentreach/idempotencyKey` gives a repeat the first outcome, as the `Idempotency-Key` header does.
- `agentreach/hold` holds the call for approval, even if its tool's own rule would let it run.
- `progressToken` asks for the back end's progress. A streamed frame is whole in the notification's `_meta`, as
  `agentreach/frame`.
- `traceparent` is the W3C trace that the call continues.

A result's `_meta` always has `agentreach/status`, and has these where they apply:

- `agentreach/traceId` names the call's audit row.
- `agentreach/handle` is given when the text is partial, and `read_result` fetches the rest.
- `agentreach/approvalId` and `agentreach/taskId` name a held call and a task.
- `agentreach/error` has a failure's `code`, `message` and `executed`.
- `agentreach/warnings` says that arguments were repaired, a fallback was used, or the like.
- `agentreach/caveats` has the `kind` and `message` of each caveat.
- `agentreach/data` has the result, if warnings kept it out of `structuredContent`.

A call to an unknown tool has `isError` set, and its text names the nearest tools. A source's own `_meta` is relayed
only with a fresh result that is shown unchanged. It is left out if it holds a secret, if it is over 256 KiB, or if the
tool has a mask.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from msgspec import Raw

from agentreach.builtin_tools import dispatch
from agentreach.builtin_tools.exposure import offered
from agentreach.core import codec
from agentreach.core.call import Call
from agentreach.core.codec import JsonObject
from agentreach.core.outcome import Outcome, embedded_text
from agentreach.core.tool import Tool
from agentreach.formats.schema import Portable, is_portable
from agentreach.server.mcp.protocol import CallParams, Exchange
from agentreach.sessions.session import Session

_RESUMING_SECONDS = 2
_BLOCK_SINCE = {"audio": "2025-03-26", "resource_link": "2025-06-18"}


async def listing(session: Session) -> list[JsonObject]:
    """Returns a session's tools for `tools/list`.

    No tool declares an output schema, because clients reject a result that does not match the schema, and a partial
    view would not match.
    """
    return [
        {
            "name": tool.name,
            "description": tool.description,
            "inputSchema": _listed_schema(codec.encode(tool.input)),
            "annotations": {
                "readOnlyHint": tool.effect == "read",
                "destructiveHint": tool.effect == "destructive",
                "idempotentHint": tool.idempotent or tool.effect == "read",
            }
            | tool.hints,
        }
        | _display(session, tool.name)
        for tool in await offered(session, fill=False)
    ]


def _display(session: Session, name: str) -> JsonObject:
    """Returns the `title` and `_meta` that an MCP server gave its tool."""
    registry = session.engine.registry
    tool = registry.named(name)
    feed = registry.feeds.get(tool.source or "") if tool else None
    return feed.display.get(tool.target, {}) if tool and feed and feed.display else {}


@lru_cache(1024)
def _listed_schema(encoded: bytes) -> JsonObject:
    """Returns an input schema as its author wrote it, unless a client or its model would refuse that."""
    schema: JsonObject = codec.decode(encoded)
    return schema | {"type": "object"} if is_portable(schema) else Portable(schema).schema


def _renaming(tool: Tool) -> Portable | None:
    """Returns the tool's portable schema, if the tool is listed with other names for some of its arguments."""
    portable = None if is_portable(tool.spec.input) else Portable(tool.spec.input)
    return portable if portable and portable.originals else None


def use(exchange: Exchange, params: CallParams, **hooks: Any) -> Awaitable[Outcome]:
    """Runs a `tools/call` request in its session, with the options from its `_meta`."""
    meta, session = exchange.meta, exchange.session
    call = Call(session.caller, params.name, params.arguments or {}, meta.options, session.interface, **hooks)
    call.client_name = params.name
    if (tool := session.engine.registry.named(params.name)) and (renaming := tool.derived(_renaming)):
        # Arguments that nest this deep are refused by the first stage.
        with suppress(RecursionError):
            call.arguments = renaming.restored(call.arguments)
    if call.ask_user and not exchange.client.tasks:
        return _asking(session, call, call.ask_user)
    return dispatch.use(session, call)


async def _asking(session: Session, call: Call, ask: Callable[[JsonObject], Awaitable[JsonObject]]) -> Outcome:
    """Runs a call for a client without the tasks extension, and asks the user any questions of the call's task."""
    outcome = await dispatch.use(session, call)
    while (task := outcome.task) and task.questions:
        await session.answer(task.id, {key: await ask(params) for key, params in task.questions.items()})
        outcome = await session.task(task.id, wait=_RESUMING_SECONDS)
    return outcome


def result(exchange: Exchange, outcome: Outcome) -> JsonObject:
    """Returns an outcome as the result of `tools/call`."""
    content: list[JsonObject] = [{"type": "text", "text": outcome.text}]
    if outcome.blocks and _is_unchanged(outcome):
        content = [_known_to(exchange.client.version, block) for block in outcome.blocks]
    elif outcome.media:
        # An embedded text is in the outcome's text, and its own block would get round the budget.
        media = [_known_to(exchange.client.version, block) for block in outcome.media if not embedded_text(block)]
        content = content + media if outcome.text else media
    answer: JsonObject = {
        "content": content,
        "isError": outcome.status in ("error", "needs_approval", "needs_auth"),
        "_meta": facts(outcome),
    }
    if outcome.meta and outcome.ok and _is_unchanged(outcome):
        answer["_meta"] |= outcome.meta
    if _shown_whole(exchange, outcome):
        # Some clients show their model `structuredContent` in place of the text, and only the text has the warnings.
        holder, key = (answer["_meta"], "agentreach/data") if outcome.warnings else (answer, "structuredContent")
        holder[key] = Raw(outcome.payload())
    return answer


def facts(outcome: Outcome) -> JsonObject:
    """Returns the `_meta` of a result: the parts of an outcome that a host program needs."""
    meta: JsonObject = {"agentreach/status": outcome.status}
    if outcome.trace_id:
        meta["agentreach/traceId"] = outcome.trace_id
    if outcome.handle:
        meta["agentreach/handle"] = outcome.handle
    if outcome.approval:
        meta["agentreach/approvalId"] = outcome.approval.id
    if outcome.auth:
        meta["agentreach/auth"] = outcome.auth
    if outcome.task:
        meta["agentreach/taskId"] = outcome.task.id
    if outcome.error:
        meta["agentreach/error"] = outcome.error
    if outcome.warnings:
        meta["agentreach/warnings"] = outcome.warnings
    if outcome.caveats:
        meta["agentreach/caveats"] = outcome.caveats
    return meta


def _is_unchanged(outcome: Outcome) -> bool:
    """Returns whether the model is to see just what an MCP server sent, with nothing masked, cut or added."""
    texts = [block["text"] for block in outcome.blocks if block["type"] == "text"]
    text = "\n".join([*texts, *filter(None, map(embedded_text, outcome.blocks))])
    return outcome.text == text and outcome.media == [block for block in outcome.blocks if block["type"] != "text"]


def _shown_whole(exchange: Exchange, outcome: Outcome) -> bool:
    """Returns whether the result's data may be sent beside its text.

    Some clients hand `structuredContent` to the model, so it must hold nothing that the text withholds.
    """
    if outcome.status != "ok" or outcome.handle or outcome.tool is None:
        return False
    return isinstance(outcome.data, dict) or (exchange.modern and isinstance(outcome.data, list))


def _known_to(version: str, block: JsonObject) -> JsonObject:
    """Returns a content block, or a text summary if the client's revision lacks that type and would reject it."""
    if version >= _BLOCK_SINCE.get(block["type"], ""):
        return block
    summary = codec.as_json({key: value for key, value in block.items() if key != "data"})
    return {"type": "text", "text": f"This client's MCP revision cannot carry: {summary}"}
