"""Finds the arguments that take a file, and writes whatever was given for one in the form that its tool wants.

An argument takes a file if it is an upload, or if its schema, name or description calls it base64. A reference sends
the file's own bytes, and to an upload its name and type. It needs a path if the result has several files. `text` is
sent in UTF-8, or in its `charset`. A bare text is sent to an upload as it is. To a base64 argument it is sent as it is
if it is base64, and otherwise encoded, with a warning.

A bare word such as `done` is valid base64 too. It is refused, or passed with a warning if the schema declares base64.
In any other argument a reference gives the field as it is stored: `HANDLE.content` is the base64, and
`HANDLE.content.text` is the text. Where a file is an argument with no schema, add `"file": true` to the reference. Once
a secret or a masked value has been taken out of a download, only what is left can be passed on.
"""

import re
from collections.abc import Awaitable, Callable
from enum import Enum, auto
from functools import partial

from agentreach.core import codec
from agentreach.core.call import Call, Proceed
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError
from agentreach.core.outcome import Outcome
from agentreach.core.tool import Tool
from agentreach.files.content import decoded, encoded, text_of
from agentreach.files.fields import declares_base64, described, is_content_key, only_content, says_base64
from agentreach.util.schema_outline import members, plain
from agentreach.util.threads import INLINE_BYTES, run_in_thread

_HOW = '{"text":…} or {"$from":HANDLE}'
_SAYS_BASE64 = re.compile(r"base[- ]?64[- ]encod|encoded (?:in|as|with|using) base[- ]?64|\bin base64\b", re.IGNORECASE)
_HEDGED = re.compile(r"\b(?:may|can|if|or|not|either|unless|whether|optionally|url|id|cursor|token)\b", re.IGNORECASE)
_WRAPPED = re.compile(r"(?:[^\r\n]{56,}\r?\n)*+[^\r\n]*")
_WORD = re.compile(r"[A-Z]?[a-z]+|[0-9]+")
_SIGNS_OF_A_FILE = (b"64", b'"byte"', b"encoding")
"""A schema with a file argument has one of these, and looking for them is much faster than walking the schema."""
_SHORTEST_SURE = 24
_DIGITS = re.compile(r"[A-Za-z0-9+/_=\r\n-]*")


class _Kind(Enum):
    """How an argument takes a file."""

    UPLOAD = auto()
    """As an object with `base64` or `text`, and perhaps a name and a type."""
    BASE64 = auto()
    """As base64, by a keyword of its schema."""
    DESCRIBED = auto()
    """As base64, by its name or description."""


def _kind(name: str, schema: JsonObject) -> _Kind | None:
    if "base64" in schema.get("properties", ()):
        return _Kind.UPLOAD if schema["properties"].keys() <= {"base64", "text", "filename", "media_type"} else None
    if schema.get("type") != "string" or "enum" in schema:
        return None
    if declares_base64(schema):
        return _Kind.BASE64
    said = str(schema.get("description", ""))
    is_described = name.lower().endswith("base64") or (_SAYS_BASE64.search(said) and not _HEDGED.search(said))
    return _Kind.DESCRIBED if is_described else None


def takes_files(tool: Tool) -> bool:
    """Says whether any of a tool's arguments, at any depth, may take a file. Use it through `tool.derived`."""
    root = tool.spec.input
    written = codec.encode(root).lower()
    if not any(sign in written for sign in _SIGNS_OF_A_FILE):
        return False
    queue, seen = [root], set()
    for node in queue:
        below = dict(members(node, root))
        for name, child in below.items():
            if id(child) in seen:
                continue
            seen.add(id(child))
            queue.append(child)
            schema = plain(child, root)
            if _kind(name, schema) or _kind(name, plain(schema.get("items"), root)) or is_content_key(name, below):
                return True
    return False


Convert = Callable[[str, _Kind, JsonObject, Json], Json]
"""Rewrites a file argument, given its name, its kind, its schema and its value."""


def _rewritten(value: Json, node: Json, root: JsonObject, convert: Convert, name: str = "") -> Json:
    """Returns a copy of the arguments, with `convert` applied to each that takes a file."""
    schema = plain(node, root)
    if name and value is not None and (kind := _kind(name, schema)):
        return convert(name, kind, schema, value)
    if isinstance(value, list) and "items" in schema:
        return [_rewritten(item, schema["items"], root, convert, name) for item in value]
    if not isinstance(value, dict) or "$from" in value:
        return value
    properties = schema.get("properties", {})
    if is_labelled := says_base64(value):
        properties = properties | {key: _LABELLED for key in properties if is_content_key(key, properties)}
    others = schema.get("additionalProperties")
    if not (properties or is_labelled or isinstance(others, dict)):
        return value
    return {key: _rewritten(child, properties.get(key, others), root, convert, key) for key, child in value.items()}


_LABELLED: JsonObject = {"type": "string", "contentEncoding": "base64"}


def with_file_references(arguments: JsonObject, tool: Tool) -> JsonObject:
    """Marks each reference that stands for a file argument, so that it brings a file's exact bytes, name and type."""

    def marked(_name: str, _kind: _Kind, _schema: JsonObject, value: Json) -> Json:
        return {"file": True, **value} if isinstance(value, dict) and "$from" in value else value

    root = tool.spec.input
    return _rewritten(arguments, root, root, marked) if tool.derived(takes_files) else arguments


def with_texts_replaced(arguments: JsonObject, tool: Tool, bytes_for: Callable[[str], str | None]) -> JsonObject:
    """Replaces each file argument that is a text with no charset by the base64 that `bytes_for` has for it, if any."""

    def replaced(_name: str, _kind: _Kind, _schema: JsonObject, value: Json) -> Json:
        given = dict(value) if isinstance(value, dict) else {"text": value}
        text = given.pop("text", None)
        if not isinstance(text, str) or given.keys() & {"charset", "base64", "$from"}:
            return value
        return given | {"base64": content} if (content := bytes_for(text)) else value

    root = tool.spec.input
    return _rewritten(arguments, root, root, replaced) if tool.derived(takes_files) else arguments


def encode_files(call: Call) -> None:
    """Writes each file argument of a call in the form that its tool takes, and sets `call.texts`."""
    root = call.tool.spec.input
    if call.tool.derived(takes_files):
        call.arguments = _rewritten(call.arguments, root, root, partial(_converted, call))


def file_arguments(call: Call, proceed: Proceed) -> Awaitable[Outcome]:
    """The stage for a tool that takes files. It needs the references resolved, and leaves approved arguments alone."""
    if call.decision:
        return proceed(call)
    if call.size >= INLINE_BYTES:
        return _in_thread(call, proceed)
    encode_files(call)
    return proceed(call)


async def _in_thread(call: Call, proceed: Proceed) -> Outcome:
    await run_in_thread(encode_files, call, heavy=True)
    return await proceed(call)


def _converted(call: Call, name: str, kind: _Kind, schema: JsonObject, value: Json) -> Json:
    if isinstance(value, str):
        if kind is _Kind.UPLOAD and "text" in schema["properties"]:
            return value
        if kind is not _Kind.UPLOAD and _is_base64(call, name, kind, value):
            return value
        value = {"text": value}
    if not isinstance(value, dict) or (kind is _Kind.UPLOAD and value.keys() <= schema["properties"].keys()):
        return value
    text = encoded(_content(call, name, value))
    if kind is _Kind.UPLOAD:
        return {key: part for key, part in described(value).items() if key in schema["properties"]} | {"base64": text}
    return text.replace("+", "-").replace("/", "_") if schema.get("contentEncoding") == "base64url" else text


def _is_base64(call: Call, name: str, kind: _Kind, text: str) -> bool:
    """Decides whether a bare text for a base64 argument is base64 already, and warns where that is a guess."""
    bare = text.rstrip("\r\n") if len(text) >= _SHORTEST_SURE else text
    if _DIGITS.fullmatch(bare) and _WRAPPED.fullmatch(bare):
        # Long base64 that is damaged must not be mistaken for text. The tool will refuse it.
        if len(bare) >= _SHORTEST_SURE or not bare:
            return True
        content = decoded(bare)
        if content is not None and text_of(content):
            return True
        if content is not None and len(bare) % 4 == 0:
            if _WORD.fullmatch(bare):
                advice = 'Give {"text":…} or {"base64":…} to say which'
                if kind is _Kind.DESCRIBED:
                    raise CallError("invalid_params", f"'{name}' may be text or base64. {advice}.")
                call.warnings.append(f"'{name}' was taken as base64, though it may be text. {advice}.")
            return True
    if text.startswith("data:") and decoded(text) is not None:
        return True
    call.warnings.append(f"'{name}' was text, and was encoded as base64.")
    return False


def _content(call: Call, name: str, given: JsonObject) -> bytes:
    """Returns the bytes of a file that was given as an object."""
    if given.get("base64") == "":
        return b""
    if only := only_content({key: value for key, value in given.items() if key != "text"}):
        return only[1]
    try:
        if isinstance(text := given.get("text"), str):
            call.texts = [*call.texts, text]
            return text.encode(given.get("charset") or "utf-8")
        return bytes.fromhex(given["hex"])
    except (UnicodeError, LookupError, ValueError, TypeError) as error:
        why = f" {error}." if "text" in given else ""
        raise CallError("invalid_params", f"'{name}' takes a file: give it {_HOW}, or valid base64.{why}") from None


def input_for_model(tool: Tool) -> JsonObject:
    """Returns a tool's input schema, in which each file argument says how to fill it. Use it through `tool.derived`."""
    root = tool.spec.input
    if not tool.derived(takes_files):
        return root

    def annotated(node: Json, name: str) -> Json:
        if isinstance(node, list):
            return [annotated(item, name) for item in node]
        if not isinstance(node, dict):
            return node
        if kind := _kind(name, node):
            said = str(node.get("description", "")).rstrip(". ")
            how = 'A download is {"$from":HANDLE}' if kind is _Kind.UPLOAD else f"Give {_HOW}, and Reach encodes it"
            return node | {"description": f"{said}. {how}" if said else how}
        return {key: child if key in _VALUES else below(key, child, name) for key, child in node.items()}

    def below(key: str, child: Json, name: str) -> Json:
        if key in ("properties", "$defs") and isinstance(child, dict):
            return {inner: annotated(schema, inner) for inner, schema in child.items()}
        return annotated(child, name)

    shown: JsonObject = annotated(root, "")
    return shown


_VALUES = ("default", "examples", "const", "enum")
