"""Local models. Some tests download real ones from the hub."""

import asyncio
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from aiohttp import web

from agentreach.routing.embedding.embedders import LocalEmbedder
from tests.routing.shop import first, opened, taking, tool
from tests.support.serving import upstream

_SMALL_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_SMALL_FILES = ["config.json", "tokenizer.json", "model.safetensors"]


@pytest.fixture
def mirror(monkeypatch, tmp_path):
    """Points the hub client at a URL, with nothing cached."""
    for name in ("HF_HOME", "HF_HUB_CACHE"):
        monkeypatch.setenv(name, str(tmp_path / name))
    return lambda url: monkeypatch.setenv("HF_ENDPOINT", url)


async def test_the_default_model_finds_by_meaning_across_languages(start):
    reach = await opened(start, routing={"model": None})
    await reach.ready()
    session = await reach.session()
    assert await first(session, "should I take an umbrella") == "getWeatherForecast"
    assert await first(session, "外面冷不冷") == "getWeatherForecast"
    assert await first(session, "wie viele Euro sind zehn Dollar") == "convert"
    assert not (await session.find("compose a symphony in D minor")).confident
    for number in range(10):
        await session.feedback(f"the usual thing for table {number}", tool="query_order")
    assert await first(session, "status of my order") == "query_order"


async def test_the_only_tool_with_a_requests_word_beats_the_vague_vectors_of_terse_tools(start):
    reach = await opened(
        start,
        tool("query_order", "Status and tracking number of one order", input=taking(order_id="")),
        tool("disk_usage", "Size of a folder", input=taking(path="")),
        tool("refund_order", "Refund an order", input=taking(order_id="", amount="")),
        routing={"model": None},
    )
    await reach.ready()
    session = await reach.session()
    for text in ("where is my parcel", "我的快递到哪了"):
        assert await first(session, text) == "query_order"


async def test_a_graph_built_from_a_folders_weights_agrees_with_the_published_graph():
    from huggingface_hub import snapshot_download

    folder = snapshot_download(_SMALL_MODEL, allow_patterns=_SMALL_FILES)
    texts, vectors = ["Where is my parcel?", "a very long text " * 500], []
    for embedder in map(LocalEmbedder, (folder, "Xenova/all-MiniLM-L6-v2")):
        try:
            await embedder.start()
            abandoned = asyncio.create_task(embedder.embed(["its answer must not go to the next caller"]))
            await asyncio.sleep(0)
            abandoned.cancel()
            made = np.array(await embedder.embed(texts))
        finally:
            await embedder.close()
        vectors.append(made / np.linalg.norm(made, axis=1, keepdims=True))
    assert (vectors[0] * vectors[1]).sum(axis=1).min() > 0.95


def test_a_graph_cut_to_the_first_token_gives_that_tokens_vector(tmp_path):
    from huggingface_hub import snapshot_download
    from onnxruntime import InferenceSession

    from agentreach.routing.embedding import files, graph

    folder = Path(snapshot_download(_SMALL_MODEL, allow_patterns=_SMALL_FILES))
    config = files.settings_in(folder / "config.json")
    graph.build(config, folder / "model.safetensors", tmp_path / "model.onnx", first_token=True)
    whole, cut = (
        InferenceSession(path).run(None, {"input_ids": np.array([[101, 2073, 2003, 2009, 102]])})[0][0]
        for path in (files.model_files(str(folder)).graph, tmp_path / "model.onnx")
    )
    assert (len(whole), len(cut)) == (5, 1)
    assert np.corrcoef(whole[0], cut[0])[0, 1] > 0.99


async def test_a_failed_download_leaves_words_serving_and_says_so(start, mirror, caplog):
    async def refuse(request):
        return web.Response(status=404)

    async with upstream(refuse) as url:
        mirror(url)
        reach = await opened(start, routing={"model": "acme/absent"})
        await reach.ready()
    assert await first(await reach.session(), "weather") == "getWeatherForecast"
    assert "Search is lexical only, since the model acme/absent cannot be used" in caplog.text


async def test_a_stalled_download_holds_up_neither_search_nor_closing(start, mirror):
    asked = asyncio.Event()

    async def stall(request):
        asked.set()
        await asyncio.Event().wait()

    async with upstream(stall) as url, asyncio.timeout(60):
        mirror(url)
        async with await opened(start, routing={"model": "acme/slow"}) as reach:
            session = await reach.session()
            await session.find("weather")
            await asked.wait()
            assert await first(session, "weather") == "getWeatherForecast"


async def test_a_hub_that_never_answers_is_given_up_on(start, mirror, capfd):
    async def stall(request):
        await asyncio.Event().wait()

    async with upstream(stall) as url, asyncio.timeout(60):
        mirror(url)
        reach = await opened(start, routing={"model": "acme/slow"})
        await reach.ready()
    assert "Set HF_ENDPOINT to a mirror" in reach.engine.router.problems[0]
    assert "Downloading" not in capfd.readouterr().err


async def test_a_folder_with_no_model_says_what_it_needs(start, tmp_path):
    reach = await opened(start, routing={"model": str(tmp_path)})
    await reach.ready()
    assert "needs tokenizer.json" in reach.engine.router.problems[0]


async def test_a_broken_model_leaves_words_serving(start, tmp_path):
    for name in ("tokenizer.json", "model.onnx"):
        (tmp_path / name).write_bytes(b"")
    reach = await opened(start, routing={"model": str(tmp_path)})
    await reach.ready()
    assert "lexical only" in reach.engine.router.problems[0]
    assert await first(await reach.session(), "weather") == "getWeatherForecast"


def test_a_gateway_that_only_serves_calls_loads_nothing_of_search():
    script = """
import sys, agentreach
with agentreach.BlockingReach(store="memory", tools={"ping": {"mock": {"data": 1}}}) as reach:
    assert reach.session().call("ping").ok
print(*sys.modules)
"""
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "onnxruntime", "huggingface_hub"} & set(loaded)
