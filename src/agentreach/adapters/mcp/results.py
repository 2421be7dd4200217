"""From a tool's result on the wire to an Outcome."""

from agentreach.core import bulk, codec, limits
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError, Failed, Oversize
from agentreach.core.outcome import Outcome


def tool_outcome(result: JsonObject) -> Outcome:
    content, structured = result.get("content") or [], result.get("structuredContent")
    if not isinstance(content, list) or not all(map(_is_block, content)):
        raise Failed("The tool ran, but the `content` of its result is not a list of blocks.")
    text = "\n".join(str(block.get("text", "")) for block in content if block.get("type") == "text")
    media = [block for block in content if block.get("type") != "text"]
    if result.get("isError"):
        details = "" if structured is None or _repeats(text, structured) else codec.as_json(structured)
        raise Failed(f"{text}\n{details}".strip() or "The tool reported an error, and gave no reason.")
    if media:
        if len(encoded := codec.encode(media)) > limits.RESULT_BYTES:
            raise Oversize(limits.RESULT_BYTES)
        bulk.check_depth(encoded)
    return Outcome(data=text if structured is None else structured, text=text, media=media)


def _is_block(block: Json) -> bool:
    match block:
        case {"type": "image" | "audio"}:
            return isinstance(block.get("data"), str) and isinstance(block.get("mimeType"), str)
        case {"type": str()}:
            return isinstance(block.get("resource", {}), dict)
    return False


def _repeats(text: str, structured: object) -> bool:
    try:
        return bool(bulk.decode(text) == structured)
    except (codec.DecodeError, RecursionError, CallError):
        return False
