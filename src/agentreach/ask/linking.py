"""Finds which earlier result an argument takes, where the schemas allow exactly one answer."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from agentreach.ask.mentions import words
from agentreach.ask.slots import Slot
from agentreach.core.codec import JsonObject
from agentreach.core.tool import Tool
from agentreach.text.words import spaced, terms
from agentreach.util.schema_outline import plain

_DEEPEST = 2
_BULK = frozenset({"array", "object", "path"})
_TELLING = _BULK | {"email", "phone", "url"}
_FILE = re.compile(r"\b(path|attachment)\b|附件|路径", re.IGNORECASE)


class _OutputPart(NamedTuple):
    """An argument, or a part of a result."""

    name: str
    schema: JsonObject
    root: JsonObject

    @property
    def kind(self) -> str | None:
        declared, about = self.schema.get("type"), self.schema.get("description", "")
        if declared != "string":
            return declared
        kind = Slot((self.name,), self.schema, about, True, False).kind
        return "path" if kind == "text" and _FILE.search(f"{spaced(self.name)} {about}") else kind


def links(
    schema: JsonObject, open_names: Collection[str], earlier: Mapping[str, Tool], *, bulk: bool
) -> dict[str, str]:
    """Returns a reference for each open argument that exactly one part of an earlier result fits.

    Args:
        schema: The input schema of the tool whose arguments are to be filled.
        open_names: The arguments that have no value yet.
        earlier: The tools of the earlier steps, by step id.
        bulk: Whether to link only lists, objects and files, which nobody would spell out in a sentence.
    """
    offered = [(id, path, part) for id, tool in earlier.items() for path, part in _parts(tool)]
    found = {}
    for name, declared in plain(schema, schema).get("properties", {}).items():
        wanted = _OutputPart(name, plain(declared, schema), schema)
        if name not in open_names or (bulk and wanted.kind not in _BULK):
            continue
        fitting = [(id, path, part) for id, path, part in offered if _fits(part, wanted)]
        named = [each for each in fitting if _same_name(each[2], earlier[each[0]], name)]
        alike = [each for each in fitting if each[2].kind == wanted.kind and wanted.kind in _TELLING]
        if len(matches := named or alike) == 1:
            found[name] = ".".join((matches[0][0], *matches[0][1]))
    uses = Counter(found.values())
    return {name: reference for name, reference in found.items() if uses[reference] == 1}


def spoken_of(sentence: str, tools: Collection[Tool]) -> list[Tool]:
    """Returns the tools for which the sentence has a word that describes none of the other tools."""
    said = set(terms(re.sub(r"[!-~]+@[!-~]+", " ", sentence)).words)
    shared = {tool: said & set(terms(f"{spaced(tool.name)} {tool.spec.description}").words) for tool in tools}
    counts = Counter(word for own in shared.values() for word in own)
    return [tool for tool, own in shared.items() if any(counts[word] == 1 for word in own)]


def chain(tools: list[Tool]) -> list[Tool]:
    """Returns the longest run of tools that pass a list, object or file on to each other, unless two runs tie."""

    def feeding(tool: Tool, taken: list[Tool]) -> list[Tool]:
        others = {str(index): other for index, other in enumerate(tools) if other not in (*taken, tool)}
        schema, run = tool.spec.input, list[Tool]()
        for reference in links(schema, schema.get("properties", ()), others, bulk=True).values():
            run += feeding(others[reference.partition(".")[0]], [*taken, tool])
        return list(dict.fromkeys([*run, tool]))

    runs = sorted((feeding(tool, []) for tool in tools), key=len, reverse=True)
    return runs[0] if len(runs) > 1 and len(runs[0]) > len(runs[1]) else []


def _parts(tool: Tool) -> Iterator[tuple[tuple[str, ...], _OutputPart]]:
    """Yields the parts of a tool's result. Items of lists are left out, since choosing one would be a guess."""
    root = tool.spec.output or {}
    queue: list[tuple[tuple[str, ...], JsonObject]] = [((), {"description": tool.spec.description} | plain(root, root))]
    for path, node in queue:
        yield path, _OutputPart(path[-1] if path else "", node, root)
        if len(path) < _DEEPEST:
            fields = node.get("properties", {}).items()
            queue += [((*path, name), plain(inner, root)) for name, inner in fields if re.fullmatch(r"[\w-]+", name)]


def _same_name(part: _OutputPart, provider: Tool, name: str) -> bool:
    """Returns whether a part has an argument's name. `customer_id` matches the `id` that `find_customer` gives."""
    own, asked = words(part.name), words(name)
    return bool(own) and asked[-len(own) :] == own and set(asked[: -len(own)]) <= set(words(provider.name))


def _fits(part: _OutputPart, wanted: _OutputPart) -> bool:
    have, need = part.schema, wanted.schema
    if have.get("type") != need.get("type") and (have.get("type"), need.get("type")) != ("integer", "number"):
        return False
    if have.get("type") == "array":
        have, need = plain(have.get("items"), part.root), plain(need.get("items"), wanted.root)
        if "type" in have and "type" in need and have["type"] != need["type"]:
            return False
    return "properties" not in have or have["properties"].keys() >= set(need.get("required", ()))
