"""Writes a tool's arguments as a SOAP envelope, and reads the response as data or as a fault.

The arguments are the elements and attributes of the request. The text of an element that also has attributes is
`_value_1`, and a request that is one simple element is `value`. `xs:any` cannot be filled in.

In a result, decimals are exact text, times and durations are ISO 8601, and bytes are `{"base64": …}`. An answer with
one child is given as that child. A value that does not fit its type is null, with a warning. An empty string is `""`,
and any other empty element is null. Text that is mixed with elements is given whole, as markup: `Do <b>NOT</b> ship`.

An answer whose elements are missing, extra or out of order is read by their names, with a warning. A .NET DataTable is
given as its rows, and a DataSet of several tables as the rows of each, by name.

A fault is an `upstream_error` with its code, text and detail. A `Client` or `Sender` fault has `executed: no`, and any
other `yes`. Neither is retried or opens the breaker. An HTTP error with no fault in it is treated as for any HTTP tool.
"""

from datetime import timedelta
from decimal import Decimal
from types import SimpleNamespace
from typing import Any

import isodate  # type: ignore[import-untyped]
from lxml import etree
from zeep import exceptions, xsd
from zeep.wsdl.attachments import MessagePack

from agentreach.adapters.soap.parsing import Fields, Markup, content_of, has_text, lossless
from agentreach.adapters.soap.settings import SoapSettings
from agentreach.adapters.transport.request import Request
from agentreach.adapters.transport.response import Reply
from agentreach.adapters.values import floats_as_integers, plain
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError, Declined, Failed

# These say that the message was at fault, and so was not processed.
_REFUSALS = ("Client", "Sender", "MustUnderstand", "VersionMismatch")
_MOST_DIGITS = 400
_UNREADABLE = (exceptions.Error, etree.Error, ValueError, ArithmeticError, AttributeError, LookupError, TypeError)


class Operation:
    """One operation of a SOAP port.

    Args:
        client: The zeep client.
        described: zeep's description of the operation.
        address: The URL to which requests go.
        settings: The source's settings.
    """

    def __init__(self, client: Any, described: Any, address: str, settings: SoapSettings) -> None:
        self.body = described.input.body
        self._client = client
        self._described = described
        self.address = address
        parts = dict(described.input.header.type.elements) if described.input.header else {}
        self._soap_headers = {name: value for name, value in settings.soap_headers.items() if name in parts}

    def request(self, arguments: JsonObject) -> Request:
        """Builds the HTTP request for a call's arguments."""
        simple = self.body is not None and not isinstance(self.body.type, xsd.ComplexType)
        named = _spelled(floats_as_integers(arguments))
        positional = [named.pop("value")] if simple else []
        # This key is always set, so that no argument can supply SOAP headers.
        named["_soapheaders"] = self._soap_headers
        try:
            # zeep's public way to make an envelope leaves out the HTTP headers that go with it.
            envelope, headers = self._described.binding._create(
                self._described.name, positional, named, self._client, {"address": self.address}
            )
        except (exceptions.Error, TypeError, ValueError) as error:
            raise CallError("invalid_params", f"These arguments make no valid SOAP request: {error}") from None
        body = etree.tostring(envelope, xml_declaration=True, encoding="utf-8")
        return Request("POST", self.address, {name.lower(): value for name, value in headers.items()}, body)

    def result(self, reply: Reply, warnings: list[str]) -> Json:
        """Returns the data in a response. Raises CallError for a fault, or for a response that cannot be read."""
        if reply.status < 300 and not reply.body and not self._described.output:
            return None
        headers = {"Content-Type": reply.header("content-type") or "text/xml"}
        try:
            response = SimpleNamespace(status_code=reply.status, content=_xml(reply), headers=headers, encoding=None)
            with lossless(warnings):
                return plain(_native(self._described.binding.process_reply(self._client, self._described, response)))
        except (*_UNREADABLE, RecursionError) as error:
            if isinstance(error, exceptions.Fault) and error.code:
                raise _fault(error, reply) from None
            reply.raise_for_status()
            cause = "it has a DTD" if isinstance(error, exceptions.DTDForbidden) else reply.excerpt(str(error))
            raise Failed(f"The answer is not the SOAP that the WSDL describes: {cause}") from None


def _spelled(value: Json) -> Any:
    """Writes numbers without an exponent, which Python and zeep would use, but xs:decimal does not allow."""
    match value:
        case dict():
            return {name: _spelled(item) for name, item in value.items()}
        case list():
            return [_spelled(item) for item in value]
        case float() | Decimal() if abs((exact := Decimal(str(value))).adjusted()) <= _MOST_DIGITS:
            return format(exact, "f")
    return value


def _xml(reply: Reply) -> bytes:
    """Returns the body in UTF-8. zeep's parser sees no header, and does not read charset labels as the web does."""
    if (reply.charset or reply.declared_charset()) in (None, "utf-8") or reply.media_type == "multipart/related":
        return reply.body
    parser = etree.XMLParser(encoding="utf-8", resolve_entities=False, huge_tree=True)
    return bytes(etree.tostring(etree.fromstring(reply.text().encode(), parser).getroottree()))


def _fault(fault: Any, reply: Reply) -> CallError:
    code = fault.code.strip().rpartition(":")[2]
    message = f"The service answered with a {code} fault: {reply.excerpt(fault.message or '')}"
    if fault.detail is not None and (detail := "; ".join(_details(fault.detail))):
        message += f" ({reply.excerpt(detail)})"
    return Declined(message) if code.startswith(_REFUSALS) else Failed(message)


def _details(element: Any) -> list[str]:
    """Returns `name: content` for each outermost element that has text."""
    if has_text(element):
        return [f"{etree.QName(element).localname}: {content_of(element).strip()}"]
    return [detail for child in element.iterchildren(etree.Element) for detail in _details(child)]


def _native(value: Any) -> Any:
    """Converts zeep's and lxml's own classes to built-in types."""
    match value:
        case Markup() | Fields() if list(value) == ["_value_1"]:
            return value["_value_1"]
        case xsd.CompoundValue() | dict():
            return {name: _native(value[name]) for name in value}
        case list():
            return [_native(item) for item in value]
        case timedelta() | isodate.Duration():
            return isodate.duration_isoformat(value)
        case MessagePack():
            return {"result": _native(value.root), "attachments": [part.content for part in value.attachments]}
    return etree.tostring(value, encoding="unicode") if etree.iselement(value) else value
