"""Loads a WSDL, and turns its operations into tools with JSON Schemas. Everything here blocks.

A WSDL, schema or answer that has a DTD is refused, so no entity is ever expanded. A WSDL from a URL cannot import a
local file, and cannot send `credential`, `headers`, `soap_headers` or `wsse` to another origin than its own: set `url`,
or name that host in the credential's `hosts`.
"""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import zeep
from lxml import etree
from zeep import xsd
from zeep.loader import parse_xml
from zeep.wsdl.bindings.soap import SoapBinding
from zeep.wsse.username import UsernameToken

from agentreach.adapters.soap.operation import Operation
from agentreach.adapters.soap.parsing import WholeFaults
from agentreach.adapters.soap.settings import SoapSettings, is_url
from agentreach.core.adapter import Listing, Offer
from agentreach.core.codec import JsonObject
from agentreach.core.errors import ConfigError
from agentreach.core.model import local_path, suggest

# The order matters, because an Integer is also a Decimal.
_SIMPLE: list[tuple[Any, JsonObject]] = [
    (xsd.Boolean, {"type": "boolean"}),
    (xsd.Integer, {"type": "integer"}),
    (xsd.Decimal, {"type": ["number", "string"], "pattern": r"^[-+]?(\d+\.?\d*|\.\d+)$"}),
    ((xsd.Float, xsd.Double), {"type": "number"}),
    (xsd.Date, {"type": "string", "format": "date"}),
    (xsd.DateTime, {"type": "string", "description": "As 2025-01-31T09:30:00, with or without a time zone"}),
    (xsd.Base64Binary, {"type": "string", "contentEncoding": "base64"}),
    (xsd.ListType, {"type": "array"}),
    (xsd.AnySimpleType, {"type": "string"}),
]

_NAMESPACES = {"w": "http://schemas.xmlsoap.org/wsdl/", "x": "http://www.w3.org/2001/XMLSchema"}
# Without a DTD there are no entities, external or otherwise. lxml's own limit on a text is only 10 MB.
_PARSING = zeep.Settings(forbid_dtd=True, xml_huge_tree=True)


class Schemas:
    """Converts XML Schema types to one tool's input schema, in the shape in which zeep takes its values.

    Only a type that contains itself goes in `$defs`.
    """

    def __init__(self, choices: Mapping[str, list[str]]) -> None:
        self._choices = choices
        self._open: list[Any] = []
        self._recursive: dict[int, str] = {}
        self._definitions: JsonObject = {}

    def input(self, body: Any) -> JsonObject:
        """Returns the input schema for a request's body. A body of a simple type is passed as `value`."""
        if body is None:
            return {"type": "object", "properties": {}}
        if not isinstance(body.type, xsd.ComplexType):
            return {"type": "object", "properties": {"value": self._type(body.type)}, "required": ["value"]}
        schema = self._type(body.type)
        return schema | {"$defs": self._definitions} if self._definitions else schema

    def _type(self, kind: Any) -> JsonObject:
        if not isinstance(kind, xsd.ComplexType):
            schema = next((schema for classes, schema in _SIMPLE if isinstance(kind, classes)), {})
            choices = self._choices.get(getattr(kind.qname, "text", ""))
            return schema | {"enum": choices} if choices and schema.get("type") == "string" else schema
        if any(kind is outer for outer in self._open) or id(kind) in self._recursive:
            name = self._recursive.setdefault(id(kind), f"{kind.name}{len(self._recursive) or ''}")
            return {"$ref": f"#/$defs/{name}"}
        self._open.append(kind)
        schema = self._object(kind.elements_nested, kind.attributes)
        self._open.pop()
        if id(kind) in self._recursive:
            self._definitions[self._recursive[id(kind)]] = schema
        return schema

    def _object(self, particles: Any, attributes: Any = ()) -> JsonObject:
        members = [member for name, particle in particles for member in self._members(name, particle, True)]
        members += [(name, self._type(item.type), item.required) for name, item in attributes if hasattr(item, "type")]
        return {
            "type": "object",
            "properties": {name: schema for name, schema, _ in members},
            "required": [name for name, _, required in members if required],
        }

    def _members(self, name: str, particle: Any, required: bool) -> Iterator[tuple[str, JsonObject, bool]]:
        """Yields the name and schema of each value in an element or group, and whether the value is required."""
        required = required and particle.min_occurs > 0
        if isinstance(particle, xsd.Element):
            schema = self._type(particle.type)
            if particle.accepts_multiple:
                schema = {"type": "array", "items": schema}
            yield particle.attr_name, schema, required and not particle.nillable
        elif isinstance(particle, xsd.Any):
            return
        elif particle.accepts_multiple:
            members = [member for key, item in particle.elements_nested for member in self._members(key, item, False)]
            item = {"type": "object", "properties": {key: schema for key, schema, _ in members}}
            yield name, {"type": "array", "items": item}, required
        else:
            if isinstance(particle, xsd.Group):
                particle = particle.child
            for key, item in particle.elements_nested:
                yield from self._members(key, item, required and not isinstance(particle, xsd.Choice))


class _Documents(zeep.Transport):
    """Loads the WSDL and its imports, and keeps what zeep drops: documentation and enumerations."""

    def __init__(self, fetch: Callable[[str], bytes], remote: bool) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._fetch = fetch
        self._remote = remote
        self.notes: dict[str, str] = {}
        self.choices: dict[str, list[str]] = {}

    def load(self, url: str) -> bytes:
        if self._remote and not is_url(url):
            raise ConfigError(f"a WSDL from a URL may not import the local file {url}")
        content = self._fetch(url) if is_url(url) else Path(url).read_bytes()
        root = parse_xml(content, self, settings=_PARSING)  # type: ignore[arg-type]
        for note in root.iterfind("w:portType/w:operation/w:documentation", _NAMESPACES):
            self.notes[note.getparent().get("name")] = " ".join("".join(note.itertext()).split())
        for kind in root.xpath("//x:schema/x:simpleType[x:restriction/x:enumeration]", namespaces=_NAMESPACES):
            name = etree.QName(kind.getparent().get("targetNamespace"), kind.get("name")).text
            self.choices[name] = list(map(str, kind.xpath("*/x:enumeration/@value", namespaces=_NAMESPACES)))
        return content


def listing(settings: SoapSettings, base: Path, fetch: Callable[[str], bytes]) -> Listing:
    """Loads a WSDL, and returns a tool for each of its operations.

    Args:
        settings: The source's settings.
        base: The folder against which a relative path is resolved.
        fetch: Returns the content at a URL.
    """
    remote, token = is_url(settings.wsdl), settings.wsse
    documents = _Documents(fetch, remote)
    client = zeep.Client(  # type: ignore[no-untyped-call]
        settings.wsdl if remote else str(local_path(base, settings.wsdl)),
        wsse=token and UsernameToken(token.username, token.password, use_digest=token.digest),  # type: ignore[no-untyped-call]
        transport=documents,
        plugins=[WholeFaults()],
        settings=_PARSING,
    )
    client.get_type(f"{{{_NAMESPACES['x']}}}boolean").pythonvalue = _boolean  # type: ignore[no-untyped-call]
    found, taken = Listing([]), set()
    for port in _ports(client, settings.port):
        for name, described in port.binding.all().items():
            try:
                operation = Operation(client, described, settings.url or port.binding_options["address"], settings)
                schema = Schemas(documents.choices).input(operation.body)
            except (AttributeError, TypeError, ValueError, RecursionError) as error:
                found.problems.append(f"{name} is left out: {error}")
                continue
            description = documents.notes.get(name) or f"{name} of the {port.binding.port_name.localname} service"
            unique = f"{port.name}_{name}" if name in taken else name
            found.offers.append(Offer(unique, {"description": description, "input": schema}, target=operation))
            taken.add(name)
    return found


def _boolean(text: str) -> bool:
    """Parses a boolean. zeep reads anything that it does not know as false, even the `True` of .NET and Python."""
    if (word := text.strip().lower()) not in ("true", "false", "1", "0"):
        raise ValueError("it is neither true nor false")
    return word in ("true", "1")


def _ports(client: Any, wanted: str | None) -> Iterator[Any]:
    """Yields the first SOAP port of each port type. A service often offers a type twice, for SOAP 1.1 and 1.2."""
    every = (port for service in client.wsdl.services.values() for port in service.ports.values())
    ports = [port for port in every if isinstance(port.binding, SoapBinding)]
    chosen = [port for port in ports if wanted in (None, port.name)]
    if not chosen:
        named = f" '{wanted}'. {suggest(wanted, (port.name for port in ports))}" if wanted else ""
        raise ConfigError(f"the WSDL has no SOAP port{named}")
    seen = set()
    for port in chosen:
        if port.binding.port_name not in seen:
            seen.add(port.binding.port_name)
            yield port
