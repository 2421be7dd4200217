"""Offers a server's resources and prompts as entries that are granted, called and recorded like tools.

Each method is an entry of its own, so that a grant can restrict the `uri` of a read and still allow the list.

The entries follow the source's prefix, and are never listed as tools. `resources/list`, `resources/templates/list` and
`prompts/list` take no arguments, and gather all pages. `resources/read` takes `uri`, which may not have a `..` segment.
`prompts/get` takes `name` and `arguments`. `resources/complete` and `prompts/complete` take `uri` or `name`, `argument`
and `context`.
"""

import re
from urllib.parse import unquote

from agentreach.core.adapter import Offer
from agentreach.core.call import Call
from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError

LISTS = {"resources/list": "resources", "resources/templates/list": "resourceTemplates", "prompts/list": "prompts"}

_TEXT, _OBJECT = {"type": "string"}, {"type": "object"}
_REQUIRED: dict[str, JsonObject] = {
    **{method: {} for method in LISTS},
    "resources/read": {"uri": _TEXT},
    "resources/complete": {"uri": _TEXT, "argument": _OBJECT},
    "prompts/get": {"name": _TEXT},
    "prompts/complete": {"name": _TEXT, "argument": _OBJECT},
}
_OPTIONAL = {"prompts/get": "arguments", "resources/complete": "context", "prompts/complete": "context"}
_ENVELOPE = ("resultType", "ttlMs", "cacheScope", "_meta")


def offers(capabilities: set[str]) -> list[Offer]:
    """Returns an entry for each resource or prompt method that a server's capabilities include."""
    found = []
    for method, required in _REQUIRED.items():
        kind, _, action = method.partition("/")
        if kind in capabilities and (action != "complete" or "completions" in capabilities):
            properties = required | ({_OPTIONAL[method]: _OBJECT} if method in _OPTIONAL else {})
            schema = {"type": "object", "properties": properties, "required": list(required)}
            settings = {"description": f"MCP {method}", "effect": "read", "input": schema}
            found.append(Offer(method, settings, target=method, passthrough=kind))
    return found


def request_for(call: Call) -> tuple[str, JsonObject]:
    """Returns the MCP method and params for a call to any entry except a list."""
    method = call.tool.target
    params = {key: value for key, value in call.arguments.items() if key in (*_REQUIRED[method], _OPTIONAL.get(method))}
    if has_parent_segment(params.get("uri", "")):
        raise CallError("invalid_params", "A resource's uri may not have a '..' segment. Give it as it was listed.")
    if method.endswith("/complete"):
        key, kind = ("uri", "ref/resource") if "uri" in params else ("name", "ref/prompt")
        params["ref"] = {"type": kind, key: params.pop(key)}
        method = "completion/complete"
    return method, params


def content_of(result: JsonObject) -> JsonObject:
    """Returns a result without the fields that belong to the protocol."""
    return {key: value for key, value in result.items() if key not in _ENVELOPE}


def has_parent_segment(uri: str) -> bool:
    """Tells whether a URI has a `..` segment, with which it could match a grant's pattern and name something else.

    Spaces and control characters are ignored, because URL parsers skip tabs and line ends.
    """
    return ".." in re.split(r"[/\\?#]", re.sub(r"[\x00-\x20]", "", unquote(uri)))
