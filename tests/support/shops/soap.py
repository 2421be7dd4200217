"""The shop as a SOAP 1.1 and 1.2 service: a handler for `serving.upstream`."""

from pathlib import Path

from aiohttp import web
from lxml import etree

from tests.support.shops import Shop

WSDL = Path(__file__).with_name("shop.wsdl")
_FAULTS = {
    "text/xml": "<faultcode>s:{}</faultcode><faultstring>no such order</faultstring><detail><id>A9</id></detail>",
    "application/soap+xml": (
        "<s:Code><s:Value>s:{}</s:Value></s:Code><s:Reason><s:Text>no such order</s:Text></s:Reason>"
    ),
}


class SoapShop(Shop):
    async def __call__(self, request):
        self.requests.append(request.headers)
        if request.method == "GET":
            document = WSDL.with_name(request.url.name).read_text("utf-8")
            return web.Response(text=document.replace("http://127.0.0.1/", f"{request.url.origin()}/"))
        self.envelope = envelope = etree.fromstring(await request.read())
        item, action = envelope.find("{*}Body")[0], request.headers["SOAPAction"].strip('"')
        status, body = 200, etree.tostring(item, encoding="unicode")
        if action == "Refuse":
            fault = _FAULTS[request.content_type].format(item.findtext("{*}text") or "Client")
            status, body = 500, f"<s:Fault>{fault}</s:Fault>"
        elif action == "Stall":
            await self.stall()
        elif action == "Big":
            body = f"<item xmlns='urn:shop'><text>{'x' * int(item.findtext('{*}number'))}</text></item>"
        elif action == "Add":
            body = f"<t:AddResponse xmlns:t='urn:shop'><total>{sum(int(n.text) for n in item)}</total></t:AddResponse>"
        text = f"<s:Envelope xmlns:s='{etree.QName(envelope).namespace}'><s:Body>{body}</s:Body></s:Envelope>"
        return web.Response(status=status, text=text, content_type=request.content_type)
