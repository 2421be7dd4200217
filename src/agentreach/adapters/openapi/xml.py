"""Values as XML, laid out as the description's `xml` objects say."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element, tostring

from agentreach.adapters.openapi.keywords import mapping
from agentreach.adapters.openapi.schemas import Converter
from agentreach.adapters.values import as_text
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError


def as_xml(value: Json, schema: Json, schemas: Converter) -> str:
    name = str(mapping(schema).get("$ref", "root")).rstrip("#").rpartition("/")[2]
    return tostring(next(_elements(name, value, schema, schemas, root=True)), encoding="unicode")


def _elements(name: str, value: Json, schema: Json, schemas: Converter, root: bool = False) -> Iterator[Element]:
    layout, properties, items = _shape(schema, schemas)
    if isinstance(value, list) and not (root or layout.get("wrapped")):
        for item in value:
            yield from _elements(name, item, items, schemas)
        return
    element = Element("")
    element.tag = _qualified(name, layout, element)
    if isinstance(value, list):
        element.extend([child for item in value for child in _elements(layout.get("name", name), item, items, schemas)])
    elif isinstance(value, dict):
        for key, item in value.items():
            if item is None:
                continue
            if (inner := _shape(properties.get(key), schemas)[0]).get("attribute"):
                element.set(_qualified(key, inner, element), as_text(item))
            else:
                element.extend(list(_elements(key, item, properties.get(key), schemas)))
    elif value is not None:
        element.text = as_text(value)
    yield element


def _shape(schema: Json, schemas: Converter) -> tuple[JsonObject, JsonObject, Json]:
    layout: JsonObject = {}
    properties: JsonObject = {}
    items = None
    for member in schemas.members(schema):
        layout |= mapping(member.get("xml"))
        properties |= mapping(member.get("properties"))
        items = member.get("items", items)
    return layout, properties, items


def _qualified(name: str, layout: JsonObject, owner: Element) -> str:
    """Also declares the name's namespace on `owner`."""
    name, prefix = str(layout.get("name", name)), layout.get("prefix")
    if not re.fullmatch(r"[^\W\d][\w.:-]*", name):
        raise CallError("invalid_params", f"'{name}' cannot be the name of an XML element.")
    if namespace := layout.get("namespace"):
        owner.set(f"xmlns:{prefix}" if prefix else "xmlns", str(namespace))
    return f"{prefix}:{name}" if prefix else name
