"""Converts an MCP server's tools to offers, and their results to outcomes.

A tool with `destructiveHint: true` is destructive, and otherwise one with `readOnlyHint: true` is a read. A name such
as `delete_file` overrules a read hint.

Structured content becomes `data`, with every number exact, even where it departs from the `outputSchema`. Text blocks
become `text`, and `data` too when there is no structured content. Images, audio, resources and links become `media`.
Progress is passed to the caller, and starts the timeout again.

`isError` or an internal error is an `upstream_error` that executed. Invalid params, an unknown method or an HTTP 4xx is
an `upstream_error` that did not. With no connection, or where a sign-in is needed, the call is `tool_offline` and did
not execute. After an HTTP 5xx, a timeout or a link that was lost after sending, a write is `outcome_unknown` and is not
repeated. In revision 2026-07-28, a tool's own error counts by its code, even if it comes with HTTP 400.

Calls share one connection, and one that times out is cancelled alone. A stream that ends early is resumed where the
server numbers its events. A request's `_meta` carries `traceparent`, and `agentreach/idempotency-key` for a tool with
`idempotency: key`.
"""

from agentreach.adapters.mcp.schemas import mend
from agentreach.adapters.openapi.keywords import as_object
from agentreach.core import codec, limits
from agentreach.core.adapter import Offer
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError, Failed, Oversize
from agentreach.core.json_schema import InvalidSchema, validator
from agentreach.core.outcome import Outcome, embedded_text
from agentreach.core.spec import Effect
from agentreach.text.parsing import structure
from agentreach.util import large_json

_RESERVED_META = ("agentreach/", "io.modelcontextprotocol/")
_META_BYTES = 256 * 1024
_NOT_BLOCKS = "The tool ran, but the `content` of its result is not a list of blocks."
_HINTS = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")


def tool_offers(tools: list[Json], problems: list[str]) -> list[Offer]:
    """Returns an offer for each usable tool in a server's list. `problems` receives why any tool is left out."""
    offers: dict[str, Offer] = {}
    for tool in tools:
        name = tool.get("name") if isinstance(tool, dict) else None
        if not (name and isinstance(name, str)):
            problems.append("a tool with no name is left out")
        elif name in offers:
            problems.append(f"{name} is listed twice, and the first is used")
        elif fault := _fault(schema := _mended(tool.get("inputSchema"))):
            problems.append(f"{name} is left out, since its input is {fault}")
        else:
            settings = {
                "description": tool.get("description") or tool.get("title"),
                "input": schema or None,
                "output": None if _fault(tool.get("outputSchema")) else tool.get("outputSchema"),
            }
            hints = _hints(tool.get("annotations"))
            offers[name] = Offer(name, settings, _effect(hints), target=name, hints=hints, display=_display(tool))
    return list(offers.values())


def _display(tool: JsonObject) -> JsonObject:
    """Returns a tool's `title` and `_meta`. Before 2025-06-18, the title was among the annotations."""
    title, meta = tool.get("title") or as_object(tool.get("annotations")).get("title"), as_object(tool.get("_meta"))
    shown: JsonObject = {"title": title} if title and isinstance(title, str) else {}
    return shown | {"_meta": meta} if meta and not codec.nests_deeper(meta, limits.NESTING) else shown


def _mended(schema: Json) -> Json:
    """Returns a valid schema as it is, and any other with its slips corrected, such as PHP's `properties: []`."""
    if not isinstance(schema, dict) or codec.nests_deeper(schema, limits.RESULT_NESTING) or not _fault(schema):
        return schema
    return mend(schema)


def _fault(declared: Json) -> str | None:
    """Returns what is wrong with a schema, or None.

    Listing and search read every tool's schema, so one malformed schema would break them for all tools.
    """
    if codec.nests_deeper(declared, limits.RESULT_NESTING):
        return f"nested more than {limits.RESULT_NESTING} deep"
    try:
        validator(declared or {})
    except InvalidSchema as error:
        return str(error)[:300]
    return None


def _hints(annotations: Json) -> JsonObject:
    given = annotations if isinstance(annotations, dict) else {}
    return {hint: given[hint] for hint in _HINTS if isinstance(given.get(hint), bool)}


def _effect(hints: JsonObject) -> Effect | None:
    """Returns the effect that the hints state. In MCP, `destructiveHint` means nothing for a tool that only reads."""
    if hints.get("readOnlyHint"):
        return "read"
    return "destructive" if hints.get("destructiveHint") else None


def tool_outcome(result: JsonObject) -> Outcome:
    """Converts the result of `tools/call`. Raises Failed if the tool reports an error."""
    content, structured = result.get("content") or [], result.get("structuredContent")
    blocks, texts, media = _split(content)
    embedded = [*filter(None, map(embedded_text, media))] if media else []
    text = "\n".join(texts + embedded)
    if result.get("isError"):
        details = "" if structured is None or _repeats(text, structured) else codec.as_json(structured)
        raise Failed(f"{text}\n{details}".strip() or "The tool reported an error, and gave no reason.")
    if media:
        if len(encoded := codec.encode(media)) > limits.RESULT_BYTES:
            raise Oversize(limits.RESULT_BYTES)
        large_json.check_depth(encoded)
    outcome = Outcome(data=text if structured is None else structured, text=text, media=media)
    if structured is None and len(embedded) == 1:
        # The file is the result, so that it can be queried. The text blocks only introduce it.
        outcome.data, outcome.text = embedded[0], "\n".join(texts)
    elif len(texts) > 1 and not embedded:
        records = _records(texts, outcome.warnings)
        if records and structured in (None, {"result": records}):
            outcome.data, outcome.text = records if structured is None else structured, ""
    outcome.blocks = blocks
    if (meta := result.get("_meta")) and isinstance(meta, dict):
        outcome.meta = _relayed_meta(meta)
    return outcome


def _split(content: Json) -> tuple[list[JsonObject], list[str], list[JsonObject]]:
    """Returns a result's blocks, the texts of its text blocks, and its other blocks. Raises Failed for a bad block."""
    if not isinstance(content, list):
        raise Failed(_NOT_BLOCKS)
    blocks, texts, media = [], [], []
    for block in content:
        if isinstance(block, dict) and block.get("type") == "text":
            blocks.append(kept := _text_block(block))
            texts.append(kept["text"])
        elif _is_media(block):
            blocks.append(block)
            media.append(block)
        else:
            raise Failed(_NOT_BLOCKS)
    return blocks, texts, media


def _relayed_meta(meta: JsonObject) -> JsonObject | None:
    """Returns a result's `_meta` without the keys by which a server could speak for Reach or for the protocol."""
    kept = {key: value for key, value in meta.items() if not key.startswith(_RESERVED_META)}
    return None if codec.nests_deeper(kept, limits.NESTING) or len(codec.encode(kept)) > _META_BYTES else kept


def _text_block(block: JsonObject) -> JsonObject:
    """Returns a text block with no free text but its own, since nothing else in the block is searched for secrets."""
    kept: JsonObject = {"type": "text", "text": str(block.get("text", ""))}
    if isinstance(given := block.get("annotations"), dict):
        notes = kept["annotations"] = {}
        if isinstance(audience := given.get("audience"), list):
            notes["audience"] = [role for role in audience if role in ("user", "assistant")]
        if isinstance(given.get("priority"), int | float):
            notes["priority"] = given["priority"]
    return kept


def _records(texts: list[str], notes: list[str]) -> list[Json] | None:
    """Returns the records of a result that has one JSON object in each block, as the Python SDK sends a list."""
    if not all(text.startswith("{") and text.rstrip().endswith("}") for text in texts):
        return None
    records = structure(f"[{','.join(texts)}]", notes)
    return records if isinstance(records, list) and len(records) == len(texts) else None


def _is_media(block: Json) -> bool:
    match block:
        case {"type": "image" | "audio"}:
            return isinstance(block.get("data"), str) and isinstance(block.get("mimeType"), str)
        case {"type": str()}:
            return isinstance(block.get("resource", {}), dict)
    return False


def _repeats(text: str, structured: object) -> bool:
    try:
        return bool(large_json.decode(text) == structured)
    except (codec.DecodeError, RecursionError, CallError):
        return False
