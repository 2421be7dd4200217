"""The example on each adapter's page, run as written but for its addresses."""

import shutil
import sqlite3
from contextlib import AsyncExitStack, closing
from pathlib import Path

import pytest

from agentreach import Reach
from tests.support.docs import examples
from tests.support.serving import upstream
from tests.support.shops.grpc import GrpcShop
from tests.support.shops.soap import SoapShop
from tests.support.shops.websocket import WebSocketShop


@pytest.fixture
async def example(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "shop-token")
    async with AsyncExitStack() as stack:

        async def example(page, *replacements):
            (text,) = examples(f"docs/adapters/{page}.md", "yaml")
            for written, actual in replacements:
                assert written in text
                text = text.replace(written, actual)
            (config := tmp_path / "reach.yaml").write_text(text)
            reach = await stack.enter_async_context(Reach.from_file(config, routing={"model": "none"}))
            await reach.ready()
            return await reach.session()

        yield example


async def test_sql(example, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        database.execute("CREATE TABLE stock AS SELECT 'cup' AS sku, 1 AS units")
    session = await example("sql")

    assert (await session.call("restock", {"sku": "cup", "units": 3})).data == [{"rows_affected": 1}]
    assert (await session.call("stock", {"skus": ["cup", "pot"]})).data == [{"sku": "cup", "units": 4}]


async def test_command(example, tmp_path):
    (tmp_path / "notes.txt").write_text("-v one\n-v two\nthree\n")
    session = await example("command")

    assert (await session.call("search_notes", {"phrase": "-v", "most": 1})).data == "-v one\n"
    assert (await session.call("search_notes", {"phrase": "four"})).data == ""


async def test_ssh(example, sshd, tmp_path):
    shutil.copytree(Path(sshd["key"]).parent, tmp_path / "keys")
    session = await example(
        "ssh",
        ("build.internal\n      port: 22", f"127.0.0.1\n      port: {sshd['port']}"),
        ("bastion.example.com, port: 2222", f"127.0.0.1, port: {sshd['jump']['port']}"),
        ("deploy", sshd["user"]),
    )

    assert (await session.call("disk_usage", {"path": str(tmp_path)})).data.endswith(f"\t{tmp_path}\n")


async def test_grpc(example):
    async with GrpcShop().serving() as port:
        session = await example("grpc", ("shop.internal:50051", f"127.0.0.1:{port}"))

        assert len((await session.call("shop_Shop_Count", {"number": 2})).data) == 2


async def test_soap(example):
    async with upstream(SoapShop()) as url:
        session = await example("soap", ("https://shop.example.com", url))

        assert (await session.call("shop_Add", {"a": 2, "b": 3})).data == 5


async def test_websocket(example):
    async with WebSocketShop().serving() as port:
        session = await example("websocket", ("wss://shop.example.com", f"ws://127.0.0.1:{port}"))

        assert (await session.call("echo", {"text": "hi"})).data == {"text": "hi"}
