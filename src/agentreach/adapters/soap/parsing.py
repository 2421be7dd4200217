"""Corrections to the way zeep reads an answer, in the places where it would lose part of a value without a word.

zeep has no hook for reading an element, so its methods are wrapped. The wrappers act only inside `lossless`, which
leaves any other use of zeep in the same program as it was.
"""

import logging
import re
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from copy import deepcopy
from datetime import datetime, time
from typing import Any, NamedTuple
from xml.sax.saxutils import escape

from lxml import etree
from zeep import Plugin, xsd
from zeep.exceptions import XMLParseError

from agentreach.adapters.soap import datasets

_MOST_WARNINGS = 5
_XSI = "{http://www.w3.org/2001/XMLSchema-instance}"
_FINER_THAN_MICROSECONDS = re.compile(r"\.\d{6}0*[1-9]")

_warnings: ContextVar[list[str] | None] = ContextVar("warnings", default=None)


class Parse(NamedTuple):
    """zeep's own reading of an element, and the schema by which it reads."""

    original: Callable[[Any], Any]
    schema: Any

    def __call__(self, element: Any) -> Any:
        return self.original(element)


@contextmanager
def lossless(warnings: list[str]) -> Iterator[None]:
    """Applies the corrections within the block. A value that still cannot be kept is reported in `warnings`."""
    token = _warnings.set(warnings)
    try:
        yield
    finally:
        _warnings.reset(token)


def content_of(element: Any) -> str:
    """Returns all that an element holds: its text, or if it has children its markup, as in `Do <b>NOT</b> ship`."""
    if len(element):
        element = deepcopy(element)
        etree.strip_tags(element, etree.ProcessingInstruction)
    if not len(element):
        return element.text or ""
    # Otherwise each child would declare the namespaces of the whole envelope.
    for node in element.iter(etree.Element):
        if node.prefix is None:
            node.tag = etree.QName(node).localname
    etree.cleanup_namespaces(element)
    return escape(element.text or "") + "".join(
        etree.tostring(deepcopy(child), encoding="unicode") for child in element
    )


def has_text(element: Any) -> bool:
    """Tells whether an element has text of its own, before, between or after its children."""
    return any(text and not text.isspace() for text in (element.text, *(child.tail for child in element)))


class Markup(xsd.CompoundValue):
    """An element's whole content as `_value_1`, beside its attributes, as zeep gives simple content.

    zeep would put a plain string into the first field of the element's complex type.
    """

    _xsd_type = xsd.ComplexType()

    def __init__(self, element: Any) -> None:
        own = {etree.QName(name).localname: value for name, value in element.items() if not name.startswith(_XSI)}
        self.__values__ = OrderedDict(_value_1=content_of(element), **own)


class Fields(xsd.CompoundValue):
    """The values of an element that does not follow its complex type."""

    _xsd_type = xsd.ComplexType()

    def __init__(self, values: dict[str, Any]) -> None:
        self.__values__ = OrderedDict(values)


class WholeFaults(Plugin):
    """Keeps the markup in a fault's message, of which zeep would read only the text before the first child."""

    def ingress(self, envelope: Any, http_headers: Any, operation: Any) -> tuple[Any, Any]:
        for path in ("{*}faultstring", "{*}Reason/{*}Text"):
            for message in envelope.iterfind("{*}Body/{*}Fault/" + path):
                message.text, message[:] = content_of(message), []
        return envelope, http_headers


def _simple_value(kind: Any, element: Any, parse: Parse) -> Any:
    if len(element):
        text, element = content_of(element), etree.Element(element.tag, element.attrib)
        element.text = text
    if not element.text and isinstance(kind, xsd.String):
        return None if element.get(f"{_XSI}nil") in ("true", "1") else ""
    value = parse(element)
    if isinstance(value, datetime | time) and _FINER_THAN_MICROSECONDS.search(element.text):
        return element.text.strip()
    return value


def _complex_value(kind: Any, element: Any, parse: Parse) -> Any:
    has_simple_content = isinstance(getattr(kind._element, "type", None), xsd.AnySimpleType)
    is_undescribed = len(element) and not kind.elements
    if datasets.is_dataset(element):
        return Fields({"_value_1": datasets.tables(element)})
    if not has_simple_content and (is_undescribed or has_text(element)):
        return Markup(element)
    try:
        value = parse(element)
    except XMLParseError as error:
        if {name for name, _ in kind.elements}.isdisjoint(map(_name, element.iterchildren(etree.Element))):
            raise
        _warn(f"'{_name(element)}' departs from the WSDL, so its elements were read by their names: {error}")
        return _by_name(kind, element, parse.schema)
    # zeep says nothing of required elements that are missing from the end of a sequence.
    for _, group in kind.elements_nested if len(element) else ():
        for name, declared in group.elements if isinstance(group, xsd.Sequence) and group.min_occurs else ():
            if _is_required(declared, group) and element.find(f"{{*}}{declared.name}") is None:
                _warn(f"'{_name(element)}' lacks '{name}', which the WSDL requires.")
    return value


def _is_required(declared: Any, sequence: Any) -> bool:
    return type(declared) is xsd.Element and not declared.is_optional and any(declared is each for each in sequence)


def _by_name(kind: Any, element: Any, schema: Any) -> Fields:
    """Reads an element's children in any order. A missing child is null, and an undeclared one is its content."""
    declared = dict(kind.elements)
    found: dict[str, list[Any]] = {name: [] for name in declared}
    for child in element.iterchildren(etree.Element):
        name = _name(child)
        found.setdefault(name, []).append(
            declared[name].parse(child, schema) if name in declared else content_of(child)
        )
    values = {
        name: each
        if len(each) > 1 or (name in declared and declared[name].accepts_multiple)
        else next(iter(each), None)
        for name, each in found.items()
    }
    for name, attribute in kind.attributes:
        if attribute.name and (text := element.get(attribute.qname.text)) is not None:
            values[name] = attribute.parse(text)
    return Fields(values)


def _name(element: Any) -> str:
    return str(etree.QName(element).localname)


def _warn(message: str) -> None:
    warnings = _warnings.get()
    if warnings is not None and len(warnings) < _MOST_WARNINGS and message not in warnings:
        warnings.append(message)


def _untyped_value(kind: Any, element: Any, parse: Parse) -> Any:
    if len(element) and has_text(element):
        return Markup(element)
    value = parse(element)
    # For an `xsi:type` that it does not know, zeep gives only the spaces before the first child.
    return Markup(element) if len(element) and isinstance(value, str) else value


def _correct(xsd_class: Any, read: Callable[[Any, Any, Parse], Any]) -> None:
    original = xsd_class.parse_xmlelement

    def parse_xmlelement(kind: Any, xmlelement: Any, *args: Any, **kwargs: Any) -> Any:
        def parse(element: Any) -> Any:
            return original(kind, element, *args, **kwargs)

        if _warnings.get() is None:
            return parse(xmlelement)
        return read(kind, xmlelement, Parse(parse, args[0] if args else kwargs.get("schema")))

    xsd_class.parse_xmlelement = parse_xmlelement


def _report_dropped_value(record: logging.LogRecord) -> bool:
    """zeep makes None of a value that does not fit its type, and tells only its log."""
    if record.exc_info:
        _warn(f"A value does not fit its type in the WSDL, and is given as null: {record.exc_info[1]}")
    return _warnings.get() is None


_correct(xsd.AnySimpleType, _simple_value)
_correct(xsd.ComplexType, _complex_value)
_correct(xsd.AnyType, _untyped_value)
for _logger in ("zeep.xsd.types.simple", "zeep.xsd.elements.attribute"):
    logging.getLogger(_logger).addFilter(_report_dropped_value)
