import asyncio

import grpc
import pytest
import trustme
from aiohttp import web
from google.protobuf.any_pb2 import Any
from hypothesis import given
from hypothesis import strategies as st

from agentreach.core import limits
from tests.support.serving import upstream
from tests.support.shops.grpc import PROTO, GrpcShop


@pytest.fixture
def shop():
    return GrpcShop()


@pytest.fixture
async def port(shop):
    async with shop.serving() as port:
        yield port


@pytest.fixture
def connect(start):
    async def connect(port, overrides=None, credentials=None, **settings):
        source = {"grpc": {"target": f"127.0.0.1:{port}", **settings}, "prefix": "", "overrides": overrides}
        reach = await start(sources={"shop": source}, credentials=credentials)
        await reach.ready()
        return reach, await reach.session()

    return connect


@pytest.mark.parametrize("settings", [{}, {"protos": [str(PROTO)]}], ids=["reflection", "protos"])
async def test_every_kind_of_field_goes_there_and_back(connect, port, settings):
    reach, session = await connect(port, **settings)
    item = {"serial_number": "18446744073709551615", "size": "LARGE", "photo": "AP8=", "shelves": {"a": 1}}
    item |= {"made_at": "2026-02-28T09:30:00.000000001Z", "firm": "Acme"}

    data = (await session.call("Shop_Echo", {**item, "parts": [{"parts": [{"number": -(2**63)}]}]})).data

    assert data.items() >= {**item, "in_stock": False, "number": "0"}.items()
    assert data["parts"][0]["parts"][0]["number"] == str(-(2**63))
    assert (await session.call("Shop_Shout", {"value": "hi"})).data == "HI"
    assert reach.engine.registry.problems == [
        "source shop: shop.v1.Shop.Upload is left out: it takes a stream of requests"
    ]


async def test_a_proto_file_gives_descriptions_and_effects(connect, port):
    reach, _ = await connect(port, protos=[str(PROTO)])

    tools = {tool.name: tool for tool in await reach.tools()}

    assert (tools["Shop_Echo"].description, tools["Shop_Echo"].effect) == ("Answers with what it was given.", "read")
    assert tools["Shop_Echo"].input["properties"]["number"]["description"] == "How many."
    assert tools["Shop_Big"].effect == "write"


@pytest.mark.parametrize("arguments", [{"number": 2**63}, {"person": "a", "firm": "b"}, {"size": "HUGE"}])
async def test_arguments_that_make_no_message_are_refused_unsent(connect, shop, port, arguments):
    _, session = await connect(port)

    assert (await session.call("Shop_Echo", arguments)).error.code == "invalid_params"
    assert shop.requests == []


async def test_a_stream_is_passed_on_frame_by_frame_and_gathered(connect, port):
    _, session = await connect(port)
    seen = []

    whole = await session.call("Shop_Count", {"number": 3}, on_progress=lambda progress: seen.append(progress.frame))
    broken = await session.call("Shop_Count", {"number": 2, "text": "NOT_FOUND"})

    assert [frame["number"] for frame in whole.data] == ["0", "1", "2"]
    assert seen == whole.data
    assert (broken.error.executed, "after 2 frames" in broken.error.message) == ("yes", True)


@pytest.mark.parametrize("status", ["UNAVAILABLE", "INTERNAL", "RESOURCE_EXHAUSTED", "DEADLINE_EXCEEDED"])
async def test_a_status_that_can_follow_the_work_leaves_a_write_in_doubt(connect, port, status):
    _, session = await connect(port)

    assert (await session.call("Shop_Refuse", {"text": status})).error.code == "outcome_unknown"


async def test_the_server_gets_the_deadline_metadata_credential_and_idempotency_key(connect, shop, port):
    keyed = {"Shop_Echo": {"effect": "write", "idempotency": "key", "timeout": 500}}
    credentials = {"shop": {"bearer": "shop-token"}}
    _, session = await connect(port, keyed, credentials, credential="shop", metadata={"X-Tenant": "north"})

    outcome = await session.call("Shop_Echo")

    (seen,) = shop.requests
    assert (seen["authorization"], seen["x-tenant"]) == ("Bearer shop-token", "north")
    assert seen["idempotency-key"] == f"reach-{outcome.trace_id}"
    assert 300 < seen["remaining"] < 510


async def test_a_refused_token_is_renewed_once(connect, port):
    issued = []

    async def issue(request):
        issued.append(f"token-{len(issued)}")
        return web.json_response({"access_token": issued[-1]})

    async with upstream(issue) as url:
        credentials = {"shop": {"oauth2": {"token_url": url, "client_id": "reach", "client_secret": "s3cret"}}}
        _, session = await connect(port, None, credentials, credential="shop")

        error = (await session.call("Shop_Refuse", {"text": "UNAUTHENTICATED"})).error

    assert (error.code, error.executed, len(issued)) == ("upstream_error", "no", 2)


async def test_tls_is_verified_and_can_be_mutual(connect, shop, tmp_path):
    authority = trustme.CA()
    server = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(ca := str(tmp_path / "ca.pem"))
    authority.issue_cert("reach.test").private_key_and_cert_chain_pem.write_to_path(
        cert := str(tmp_path / "client.pem")
    )
    identity = [(server.private_key_pem.bytes(), server.cert_chain_pems[0].bytes())]

    async with shop.serving(grpc.ssl_server_credentials(identity, authority.cert_pem.bytes(), True)) as port:
        _, session = await connect(port, None, {"shop": {"mtls": {"ca": ca, "cert": cert}}}, credential="shop")
        distrustful, _ = await connect(port, tls=True)

        assert (await session.call("Shop_Echo")).ok
        assert "handshake" in distrustful.engine.registry.problems[0].lower()


async def test_the_authorities_in_ssl_cert_file_are_trusted(connect, shop, tmp_path, monkeypatch):
    authority = trustme.CA()
    server = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(ca := str(tmp_path / "ca.pem"))
    monkeypatch.setenv("SSL_CERT_FILE", ca)
    monkeypatch.delenv("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", raising=False)
    identity = [(server.private_key_pem.bytes(), server.cert_chain_pems[0].bytes())]

    async with shop.serving(grpc.ssl_server_credentials(identity)) as port:
        _, session = await connect(port, tls=True)

        assert (await session.call("Shop_Echo")).ok


async def test_what_cannot_be_listed_says_why(connect, shop, tmp_path):
    (bare := tmp_path / "bare.proto").write_text('syntax = "proto3";')
    (broken := tmp_path / "broken.proto").write_text('syntax = "proto3";\nmessage {')
    async with shop.serving(reflection=False) as port:
        for settings, problem in [
            ({}, "Name its .proto files"),
            ({"protos": [str(broken)]}, "broken.proto:2"),
            ({"protos": [str(bare)]}, "declare no service"),
            ({"protos": [str(PROTO)], "services": ["Shops"]}, "no service 'Shops'"),
        ]:
            reach, _ = await connect(port, **settings)
            assert problem in reach.engine.registry.problems[0]


LOOSE = """
syntax = "proto3";
import "google/protobuf/any.proto";
import "google/protobuf/struct.proto";
import "google/protobuf/timestamp.proto";
message M {
  google.protobuf.Any any = 1;
  google.protobuf.Value value = 2;
  google.protobuf.Timestamp time = 3;
  repeated M parts = 4;
  map<int32, M> named = 5;
  float number = 6;
}
service Loose {
  rpc Get(M) returns (M) { option idempotency_level = NO_SIDE_EFFECTS; }
  rpc Follow(M) returns (stream M) { option idempotency_level = NO_SIDE_EFFECTS; }
}
"""


@pytest.fixture
async def loose(connect, tmp_path):
    """A session, and a list of the bytes that its server answers with."""

    async def get(request, context):
        return answers[0]

    async def follow(request, context):
        for answer in answers:
            yield answer

    answers, server = [b""], grpc.aio.server()
    methods = {"Get": grpc.unary_unary_rpc_method_handler(get), "Follow": grpc.unary_stream_rpc_method_handler(follow)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Loose", methods)])
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    (tmp_path / "loose.proto").write_text(LOOSE)
    _, session = await connect(port, {"*": {"timeout": 60}}, protos=[str(tmp_path / "loose.proto")])
    yield session, answers
    await server.stop(0)


async def test_no_arguments_and_no_answer_fail_inside_reach(loose):
    (session, answers), loop = loose, asyncio.get_running_loop()
    names = st.sampled_from(["any", "value", "time", "parts", "named", "number", "@type", "1"])
    odd = st.sampled_from([None, 1e39, 10**400, 2**53 + 1, "", "type.googleapis.com/M", "9999-12-31T23:59:60-23:00"])
    values = st.recursive(odd, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(names, inner), max_leaves=3)
    fields = st.builds(lambda n, data: bytes([n << 3 | 2, len(data)]) + data, st.integers(1, 6), st.binary(max_size=12))

    @given(st.just({}) | st.dictionaries(names, values, max_size=1), fields)
    def check(arguments, answer):
        answers[0] = answer
        outcome = asyncio.run_coroutine_threadsafe(session.call("Loose_Get", arguments), loop).result(60)
        assert not outcome.error or outcome.error.code != "internal"

    await asyncio.to_thread(check)


async def test_an_answer_that_is_packed_without_end_is_refused(loose):
    (session, answers), packed = loose, b""
    for _ in range(1000):
        packed = Any(type_url="x/google.protobuf.Any", value=packed).SerializeToString()
    answers[0] = b"\x0a" + Any(value=packed).SerializeToString()[1:]

    assert "does not fit" in (await session.call("Loose_Get")).error.message


async def test_an_integer_that_a_double_would_round_is_refused(loose):
    session, _ = loose

    assert "would be rounded" in (await session.call("Loose_Get", {"value": {"id": 2**53 + 1}})).error.message
    assert (await session.call("Loose_Get", {"value": [2**60, str(2**53 + 1), f"[{2**53 + 1}]"]})).ok


async def test_empty_messages_count_towards_the_limit_on_values(loose, monkeypatch):
    session, answers = loose
    monkeypatch.setattr(limits, "RESULT_VALUES", 200_000)

    a_map_and_a_struct = b"\x2a\x02\x08\x01" + b"\x12\x02\x2a\x00"
    answers[:] = [a_map_and_a_struct + b"\x22\x00" * 10_000] * 2
    assert len((await session.call("Loose_Get")).data["parts"]) == 10_000
    assert (await session.call("Loose_Follow")).error.code == "too_large"
    answers[0] *= 3
    assert (await session.call("Loose_Get")).error.code == "too_large"
