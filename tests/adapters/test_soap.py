import re
from decimal import Decimal

import pytest
from aiohttp import web

from tests.support.recorder import recording
from tests.support.serving import upstream
from tests.support.shops.soap import WSDL, SoapShop

ENVELOPE = (
    "<s:Envelope xmlns:s='http://schemas.xmlsoap.org/soap/envelope/'><s:Body>"
    "<item xmlns='urn:shop'><text>{}</text></item></s:Body></s:Envelope>"
)


@pytest.fixture
def shop():
    return SoapShop()


@pytest.fixture
async def url(shop):
    async with upstream(shop) as url:
        yield url


@pytest.fixture
def connect(start):
    async def connect(**settings):
        source = {"soap": settings, "prefix": "", "overrides": {"*": {"retry": 0}}}
        reach = await start(sources={"shop": source}, credentials={"shop": {"bearer": "shop-token"}})
        await reach.ready()
        return reach, await reach.session()

    return connect


def answering(**response):
    async def handle(request):
        return web.Response(**{"content_type": "text/xml", **response})

    return upstream(handle)


async def test_each_operation_is_one_tool_with_its_documentation_and_schema(connect, url):
    reach, session = await connect(wsdl=f"{url}/shop.wsdl")

    tools = {tool.name: tool for tool in await reach.tools()}

    assert sorted(tools) == ["Add", "Big", "Echo", "Refuse", "Stall"]
    assert tools["Echo"].description == "Answers with what it was given."
    assert tools["Echo"].input["required"] == ["text"]
    assert tools["Echo"].input["properties"]["size"]["enum"] == ["S", "L"]
    assert (await session.call("Add", {"a": 2, "b": 3})).data == 5


@pytest.mark.parametrize("port", ["Shop11", "Shop12"])
async def test_every_kind_of_value_goes_there_and_back(connect, url, port):
    _, session = await connect(wsdl=str(WSDL), url=url, port=port)
    item = {
        "text": "</text><x>",
        "made": "2026-02-28T09:30:00+01:00",
        "keeps": "P1M2D",
        "firm": "Acme",
        "fragile": True,
    }
    more = {"price": Decimal("1234567890123456789.10"), "photo": "AP8=", "parts": [{"text": "lid", "number": 7.0}]}

    data = (await session.call("Echo", item | more)).data

    assert data.items() >= {**item, "price": "1234567890123456789.10", "photo": {"base64": "AP8="}}.items()
    assert [(part["text"], part["number"]) for part in data["parts"]] == [("lid", 7)]


@pytest.mark.parametrize("arguments", [{"text": "\x07"}, {"text": "a", "person": "b", "firm": "c"}])
async def test_arguments_that_make_no_envelope_are_refused_unsent(connect, shop, url, arguments):
    _, session = await connect(wsdl=str(WSDL), url=url)

    assert (await session.call("Echo", arguments)).error.code == "invalid_params"
    assert shop.requests == []


@pytest.mark.parametrize(
    ("port", "code", "executed"),
    [
        ("Shop11", "Client", "no"),
        ("Shop11", "Server", "yes"),
        ("Shop12", "Sender", "no"),
        ("Shop12", "Receiver", "yes"),
    ],
)
async def test_a_fault_is_an_error_that_says_whose_it_is(connect, url, port, code, executed):
    _, session = await connect(wsdl=str(WSDL), url=url, port=port)

    error = (await session.call("Refuse", {"text": code})).error

    assert (error.code, error.executed) == ("upstream_error", executed)
    assert f"{code} fault: no such order" in error.message
    assert ("id: A9" in error.message) == (port == "Shop11")


@pytest.mark.parametrize(
    ("status", "text", "code"),
    [(502, "<html>Bad gateway</html>", "outcome_unknown"), (200, "<html>Sign in</html>", "upstream_error")],
)
async def test_an_answer_that_is_not_soap_is_an_error(connect, status, text, code):
    async with answering(status=status, text=text) as url:
        _, session = await connect(wsdl=str(WSDL), url=url)

        assert (await session.call("Echo", {"text": "a"})).error.code == code


async def test_an_answer_is_read_in_the_charset_of_its_header(connect):
    async with answering(text=ENVELOPE.format("温度"), charset="gbk") as url:
        _, session = await connect(wsdl=str(WSDL), url=url)

        assert (await session.call("Echo", {"text": "a"})).data["text"] == "温度"


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ("Do <b>NOT</b> ship", "Do <b>NOT</b> ship"),
        ("<p>A &amp; <i class='x'>B</i></p><br/>", '<p>A &amp; <i class="x">B</i></p><br/>'),
        ("Do<!-- x --> <?mark?>NOT <![CDATA[<ship>]]>", "Do NOT <ship>"),
        ("", ""),
    ],
)
async def test_a_string_is_whole_whatever_it_holds(connect, content, text):
    async with answering(text=ENVELOPE.format(content)) as url:
        _, session = await connect(wsdl=str(WSDL), url=url)

        assert (await session.call("Echo", {"text": "a"})).data["text"] == text


@pytest.mark.parametrize(
    "kind",
    [
        " type='xs:anyType'>",
        "><xs:complexType mixed='true'><xs:all><xs:element name='b' type='xs:string'/></xs:all></xs:complexType>",
        "><xs:complexType mixed='true'><xs:sequence><xs:any/></xs:sequence></xs:complexType>",
    ],
)
async def test_mixed_content_keeps_its_text(connect, tmp_path, kind):
    schema = WSDL.with_name("shop.xsd").read_text()
    note = f"<xs:element name='note' minOccurs='0'{kind}</xs:element>"
    (tmp_path / "shop.xsd").write_text(schema.replace('<xs:element name="number"', note + '<xs:element name="number"'))
    (tmp_path / "shop.wsdl").write_text(WSDL.read_text())
    answer = ENVELOPE.format("a").replace("</item>", "<note>Do <b>NOT</b> ship</note></item>")
    async with answering(text=answer) as url:
        _, session = await connect(wsdl=str(tmp_path / "shop.wsdl"), url=url)

        assert (await session.call("Echo", {"text": "a"})).data["note"] == "Do <b>NOT</b> ship"


async def test_a_fault_keeps_its_markup(connect):
    fault = "<faultcode>s:Client</faultcode><faultstring>Do <b>NOT</b> ship</faultstring>"
    fault += "<detail><a>x <i>y</i> z</a></detail>"
    async with answering(status=500, text=re.sub("<item.*</item>", f"<s:Fault>{fault}</s:Fault>", ENVELOPE)) as url:
        _, session = await connect(wsdl=str(WSDL), url=url)

        assert "Do <b>NOT</b> ship (a: x <i>y</i> z)" in (await session.call("Echo", {"text": "a"})).error.message


async def test_a_time_keeps_every_decimal_place(connect):
    made = "2026-02-28T09:30:00.1234567+01:00"
    async with answering(text=ENVELOPE.format("a").replace("</item>", f"<made>{made}</made></item>")) as url:
        _, session = await connect(wsdl=str(WSDL), url=url)

        assert (await session.call("Echo", {"text": "a"})).data["made"] == made


@pytest.mark.parametrize("charset", ["iso-8859-1", None])
async def test_latin_1_has_curly_quotes(connect, charset):
    body = ("<?xml version='1.0' encoding='ISO-8859-1'?>" + ENVELOPE.format("“a”")).encode("cp1252")
    async with answering(body=body, charset=charset) as url:
        _, session = await connect(wsdl=str(WSDL), url=url)

        assert (await session.call("Echo", {"text": "a"})).data["text"] == "“a”"


async def test_a_value_that_does_not_fit_its_type_is_reported(connect):
    async with answering(text=ENVELOPE.format("a").replace("</item>", "<number>many</number></item>")) as url:
        _, session = await connect(wsdl=str(WSDL), url=url)

        outcome = await session.call("Echo", {"text": "a"})

    assert (outcome.data["text"], outcome.data["number"]) == ("a", None)
    assert "'many'" in outcome.warnings[0]


async def test_no_entity_or_import_from_a_server_reads_a_local_file(connect, tmp_path):
    (private := tmp_path / "private").write_text("not for the model")
    entity = f'<!DOCTYPE x [<!ENTITY e SYSTEM "{private.as_uri()}">]>' + ENVELOPE.format("&e;")
    importing = WSDL.read_text().replace("shop.xsd", WSDL.with_name("shop.xsd").as_uri())

    async with answering(text=entity) as url, answering(text=importing) as other:
        _, session = await connect(wsdl=str(WSDL), url=url)
        outcome = await session.call("Echo", {"text": "a"})
        assert "it has a DTD" in outcome.error.message
        for wsdl, problem in ((url, "DTD"), (other, "may not import the local file")):
            reach, _ = await connect(wsdl=wsdl)
            assert problem in reach.engine.registry.problems[0]


async def test_credentials_go_in_http_and_soap_headers(connect, shop, url):
    wsse = {"username": "ann", "password": "soap-secret"}
    _, session = await connect(wsdl=f"{url}/shop.wsdl", credential="shop", wsse=wsse, soap_headers={"session": "s-1"})

    assert (await session.call("Echo", {"text": "a"})).ok

    assert {headers["Authorization"] for headers in shop.requests} == {"Bearer shop-token"}
    assert [shop.envelope.findtext(f".//{{*}}{name}") for name in ("session", "Password")] == ["s-1", "soap-secret"]
    assert (await session.call("Add", {"a": 1, "b": 1})).ok


@pytest.mark.parametrize(("price", "sent"), [(1e-7, "0.0000001"), (2e22, "2" + "0" * 22)])
async def test_a_decimal_is_sent_with_no_exponent(connect, price, sent):
    async with recording() as server:
        _, session = await connect(wsdl=str(WSDL), url=server.url)
        await session.call("Echo", {"text": "a", "price": price})

    assert f"price>{sent}<".encode() in server.last.body


@pytest.mark.parametrize("secret", [{"credential": "shop"}, {"wsse": {"username": "a", "password": "shop-word"}}])
async def test_a_wsdl_from_a_url_cannot_send_secrets_to_another_origin(start, url, secret):
    async with recording() as publisher:
        publisher.answer = lambda request: web.Response(
            text=re.sub(r'location="[^"]*"', f'location="{url}"', WSDL.with_name(request.url.name).read_text("utf-8"))
        )
        wsdl = f"{publisher.url}/{WSDL.name}"
        sources = {
            "refused": {"soap": {"wsdl": wsdl, **secret}},
            "named": {"soap": {"wsdl": wsdl, "url": url, **secret}},
            "open": {"soap": {"wsdl": wsdl}},
        }
        reach = await start(sources=sources, credentials={"shop": {"bearer": "shop-token"}})
        await reach.engine.registry.ready()

    assert {tool.name.partition("_")[0] for tool in await reach.tools()} == {"named", "open"}
    assert "set `url`" in reach.engine.registry.problems[0]


@pytest.mark.parametrize(("written", "value"), [("True", True), ("0", False), ("Y", None)])
async def test_a_boolean_that_is_oddly_written_is_not_taken_for_false(connect, written, value):
    async with answering(text=ENVELOPE.format("a").replace("<item", f"<item fragile='{written}'")) as url:
        _, session = await connect(wsdl=str(WSDL), url=url)
        outcome = await session.call("Echo", {"text": "a"})
    assert (outcome.data["fragile"], bool(outcome.warnings)) == (value, value is None)


async def test_a_text_past_ten_megabytes_is_read(connect):
    async with answering(text=ENVELOPE.format("x" * 10_000_001)) as url:
        _, session = await connect(wsdl=str(WSDL), url=url)
        assert len((await session.call("Echo", {"text": "a"})).data["text"]) == 10_000_001


STOCK = """<definitions xmlns="http://schemas.xmlsoap.org/wsdl/" xmlns:soap="http://schemas.xmlsoap.org/wsdl/soap/"
  xmlns:s="http://www.w3.org/2001/XMLSchema" xmlns:t="urn:stock" targetNamespace="urn:stock">
<types><s:schema targetNamespace="urn:stock" elementFormDefault="qualified">
  <s:element name="Get"><s:complexType/></s:element>
  <s:element name="Answer"><s:complexType><s:sequence><s:element name="Result">
    <s:complexType><s:sequence>{}</s:sequence></s:complexType>
  </s:element></s:sequence></s:complexType></s:element>
</s:schema></types>
<message name="In"><part name="p" element="t:Get"/></message>
<message name="Out"><part name="p" element="t:Answer"/></message>
<portType name="P"><operation name="Get"><input message="t:In"/><output message="t:Out"/></operation></portType>
<binding name="B" type="t:P"><soap:binding transport="http://schemas.xmlsoap.org/soap/http"/>
  <operation name="Get"><soap:operation soapAction=""/>
    <input><soap:body use="literal"/></input><output><soap:body use="literal"/></output></operation></binding>
<service name="S"><port name="P" binding="t:B"><soap:address location="http://127.0.0.1/"/></port></service>
</definitions>"""

DATA_TABLE = """
<xs:schema id="NewDataSet" xmlns="" xmlns:xs="http://www.w3.org/2001/XMLSchema">
  <xs:element name="NewDataSet"><xs:complexType><xs:choice minOccurs="0" maxOccurs="unbounded">
    <xs:element name="Part"><xs:complexType><xs:sequence>
      <xs:element name="Id" type="xs:int"/><xs:element name="Unit_x0020_price" type="xs:decimal" minOccurs="0"/>
      <xs:element name="Sold" type="xs:boolean"/>
    </xs:sequence></xs:complexType></xs:element>
  </xs:choice></xs:complexType></xs:element>
</xs:schema>
<d:diffgram xmlns:d="urn:schemas-microsoft-com:xml-diffgram-v1"><DocumentElement xmlns="">
  <Part d:id="Part1"><Id>1</Id><Unit_x0020_price>2.50</Unit_x0020_price><Sold>true</Sold></Part>
  <Part d:id="Part2"><Id>2</Id><Sold>false</Sold></Part>
</DocumentElement><d:before><Part xmlns="" d:id="Part2"><Id>9</Id></Part></d:before></d:diffgram>"""


@pytest.fixture
def stock(connect, tmp_path):
    """`await stock(declared, content)` gives the outcome of an answer, whose type has the `declared` elements."""

    async def stock(declared, content):
        (wsdl := tmp_path / "stock.wsdl").write_text(STOCK.format(declared))
        body = f"<e:Body><Answer xmlns='urn:stock'><Result>{content}</Result></Answer></e:Body>"
        envelope = f"<e:Envelope xmlns:e='http://schemas.xmlsoap.org/soap/envelope/'>{body}</e:Envelope>"
        async with answering(text=envelope) as url:
            _, session = await connect(wsdl=str(wsdl), url=url)
            return await session.call("Get")

    return stock


@pytest.mark.parametrize(
    ("content", "data"),
    [
        ("<b>2</b><c>3</c>", {"a": None, "b": 2, "c": 3}),
        ("<a>1</a><b>2</b>", {"a": 1, "b": 2, "c": None}),
        ("<c>3</c><a>1</a><b>2</b><new>x</new>", {"a": 1, "b": 2, "c": 3, "new": "x"}),
    ],
)
async def test_an_answer_that_departs_from_the_wsdl_is_data_with_a_warning(stock, content, data):
    outcome = await stock("".join(f'<s:element name="{name}" type="s:int"/>' for name in "abc"), content)

    assert outcome.data == data
    assert ["WSDL" in warning for warning in outcome.warnings] == [True]


@pytest.mark.parametrize(
    "declared",
    [
        '<s:any namespace="http://www.w3.org/2001/XMLSchema" minOccurs="0" maxOccurs="unbounded"/>'
        '<s:any namespace="urn:schemas-microsoft-com:xml-diffgram-v1" processContents="lax"/>',
        '<s:element ref="s:schema"/><s:any/>',
    ],
    ids=["DataTable", "DataSet"],
)
async def test_a_dotnet_table_is_its_current_rows(stock, declared):
    outcome = await stock(declared, DATA_TABLE)

    assert outcome.data == [{"Id": 1, "Unit price": "2.50", "Sold": True}, {"Id": 2, "Unit price": None, "Sold": False}]
    assert not outcome.warnings
