"""An MkDocs hook that writes the reference from the schema, the route table and the modules' docstrings."""

import ast
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mkdocs.structure.pages import Page

from agentreach.server.rest import rest_routes
from agentreach.server.rest.openapi import document

ROOT = Path(__file__).parents[2]

Schema = dict[str, Any]

_BOUNDS = {"minimum": "at least", "exclusiveMinimum": "above", "maximum": "at most", "exclusiveMaximum": "below"}


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """Replaces a page's `<!-- generated: NAME -->` with that reference, and fills in the page on behaviour."""
    if page.file.src_uri == "reference/behaviour.md":
        return re.sub(r"^\[.*\]\(\.\./\.\./(.*\.py)\)$", _docstring, markdown, flags=re.MULTILINE)
    for name, write in {"config": _config, "rest": _rest}.items():
        if (marker := f"<!-- generated: {name} -->") in markdown:
            markdown = markdown.replace(marker, "\n\n".join(write()))
    return markdown


def _docstring(link: re.Match[str]) -> str:
    """Returns the docstring of the module that a link leads to, and then the link."""
    return f"{ast.get_docstring(ast.parse((ROOT / link[1]).read_text('utf-8')))}\n\nSource: {link[0]}"


def _config() -> Iterator[str]:
    schema = json.loads((ROOT / "reach.schema.json").read_text("utf-8"))
    yield "## Top level"
    yield _table(schema, schema["$defs"])
    yield from _types(schema["$defs"])


def _rest() -> Iterator[str]:
    api = document(rest_routes())
    types = api["components"]["schemas"]
    yield "## Routes"
    for path, operations in api["paths"].items():
        for method, operation in operations.items():
            yield f"### `{method.upper()} {path}`"
            yield operation["summary"]
            yield operation.get("description", "Needs no key.")
            if query := {item["name"]: item["schema"] for item in operation["parameters"] if item["in"] == "query"}:
                yield "Query parameters:"
                yield _table({"properties": query}, types)
            for label, part in (("Body", operation.get("requestBody", {})), ("Answer", operation["responses"]["200"])):
                if "content" in part:
                    yield f"{label}: {_type(part['content']['application/json']['schema'])}."
    yield from _types(types)


def _types(types: dict[str, Schema]) -> Iterator[str]:
    yield "## Types"
    for name, schema in sorted(types.items()):
        yield f"### {name}"
        if "description" in schema:
            yield schema["description"]
        for form in schema.get("anyOf", [schema]):
            if form is not schema and "description" in form:
                yield form["description"]
            yield _table(form, types) if form.get("properties") else f"It can be written as: {_type(form)}."


def _table(schema: Schema, types: dict[str, Schema]) -> str:
    """Returns a table of an object's keys. A key with no description takes the first line of its type's."""
    rows = ["| Key | Type | Default | Meaning |", "|---|---|---|---|"]
    for key, field in schema["properties"].items():
        default = field.get("default")
        if key in schema.get("required", ()):
            shown = "Required"
        else:
            shown = "" if default is None or isinstance(default, dict) else f"`{json.dumps(default)}`"
        meaning = field.get("description") or _summary(field, types)
        rows.append(f"| `{key}` | {_type(field)} | {shown} | {' '.join(meaning.split())} |")
    return "\n".join(rows)


def _summary(field: Schema, types: dict[str, Schema]) -> str:
    """Returns the first line that describes the named type in a field, or nothing if the field has no such type."""
    if not (named := re.search(r'"\$ref": "[^"]*/([^"]+)"', json.dumps(field))):
        return ""
    kind = types[named[1]]
    return str(kind.get("anyOf", [kind])[-1].get("description", "")).partition("\n")[0]


def _name(reference: Schema) -> str:
    return str(reference["$ref"].rpartition("/")[2])


def _type(schema: Schema) -> str:
    """Describes a type in words, with a link to each named type."""
    if "$ref" in schema:
        return f"[{_name(schema)}](#{_name(schema).lower().replace('.', '')})"
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return " or ".join(dict.fromkeys(_type(option) for option in options if option.get("type") != "null"))
    if "enum" in schema or "const" in schema:
        return " or ".join(f"`{json.dumps(value)}`" for value in schema.get("enum") or [schema["const"]])
    for keyword, container in (("items", "list"), ("additionalProperties", "map")):
        if schema.get(keyword) and isinstance(schema[keyword], dict):
            return f"{container} of {_type(schema[keyword])}"
    bounds = [f"{words} {schema[keyword]}" for keyword, words in _BOUNDS.items() if keyword in schema]
    return ", ".join([str(schema.get("type", "any")), *bounds])
