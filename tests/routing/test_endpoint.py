"""Vectors and example requests, against a scripted server."""

import pytest

from agentreach.testing.llm import Reply, ScriptedLlm
from tests.routing.shop import TOOLS, first, opened, tool

MEANINGS = [("umbrella", "rain"), ("courier", "tracking"), ("poem", "verse"), ("parcel",), ("files",), ("portrait",)]
FLOORS = [0, 0.5, 0.85]
LIBRARY = tool("library", "Books")


def by_meaning(text):
    return [float(any(word in text.lower() for word in words)) for words in MEANINGS]


def by_subject(floor):
    """A model that gives unrelated texts the cosine `floor`, and knows that books have a little to do with poems."""
    seen = {}

    def vector(text):
        poetry = 0.5 if "poem" in text or "verse" in text else 0.1 if "Books" in text else 0
        gardening = 0.5 if "water" in text or "Plants" in text else 0
        own = [0.0] * 30
        own[seen.setdefault(text, len(seen))] = 1 - poetry - gardening
        return [floor**0.5, *(((1 - floor) * share) ** 0.5 for share in (poetry, gardening, *own))]

    return vector


def embedded(server):
    return [text for request in server.requests for text in request.get("input", ())]


@pytest.fixture
def server():
    with ScriptedLlm(embed=by_meaning) as server:
        yield server


async def using(start, server, *tools, **sections):
    reach = await opened(start, *tools, routing={"model": None, "endpoint": server.settings}, **sections)
    await reach.ready()
    return reach


async def test_vectors_find_what_words_cannot_and_words_still_count(start, server):
    session = await (await using(start, server)).session()
    assert await first(session, "do I need an umbrella") == "getWeatherForecast"
    assert await first(session, "send a text") == "send_sms"
    assert await first(session, "compose a symphony") is None


async def test_a_chinese_request_finds_an_english_tool_past_one_that_only_shares_its_characters(start):
    meanings = {"tapir": [1, 0.25, 0], "动物": [1, 0, 0], "折纸": [0.7, 0.5, 0]}

    def vector(text):
        return next((meaning for word, meaning in meanings.items() if word in text), [0, 0, 1 if "?" in text else -1])

    with ScriptedLlm(embed=vector) as server:
        tools = tool("zoo", "Facts about the tapir"), tool("craft", "貘形折纸的折法")
        reach = await opened(start, *tools, routing={"model": None, "endpoint": server.settings})
        await reach.ready()
        session = await reach.session()
        assert await first(session, "貘形动物") == "zoo"
        assert await first(session, "貘形折纸的折法") == "craft"


async def test_one_new_tool_costs_one_embedding_and_a_restart_none(start, server):
    async with await using(start, server) as reach:
        server.requests.clear()
        await reach.register(tool("writer", "Makes verse"))
        await reach.ready()
        assert len(embedded(server)) == 1
        assert await first(await reach.session(), "a poem") == "writer"
    server.requests.clear()
    await using(start, server)
    assert embedded(server) == []


async def test_feedback_carries_over_to_other_words_for_the_same_thing(start, server):
    session = await (await using(start, server)).session()
    await session.feedback("a poem", tool="send_sms")
    assert await first(session, "some verse") == "send_sms"


@pytest.mark.parametrize("floor", FLOORS)
async def test_lessons_count_whatever_cosine_the_model_gives_unrelated_texts(start, floor):
    with ScriptedLlm(embed=by_subject(floor)) as server:
        session = await (await using(start, server, LIBRARY, tool("writer", "Drafts"))).session()
        assert await first(session, "some verse") == "library"
        for number in range(10):
            await session.feedback(f"poem {number}", tool="writer")
        assert await first(session, "some verse") == "writer"


@pytest.mark.parametrize("floor", FLOORS)
async def test_a_tools_examples_do_not_draw_unrelated_requests_to_it(start, floor):
    garden = tool("garden", "Plants", examples=[f"water bed {number}" for number in range(10)])
    with ScriptedLlm(embed=by_subject(floor)) as server:
        session = await (await using(start, server, LIBRARY, garden)).session()
        assert await first(session, "some verse") == "library"
        assert await first(session, "compose a symphony") is None


async def test_a_failing_endpoint_leaves_words_serving_says_so_and_is_tried_again(start, clock, caplog):
    working = True
    with ScriptedLlm(embed=lambda text: by_meaning(text) if working else []) as server:
        reach = await using(start, server, clock=clock)
        session, working = await reach.session(), False
        assert await first(session, "weather") == "getWeatherForecast"
        assert "Search is lexical only" in caplog.text
        assert "routing.endpoint failed" in reach.engine.router.problems[0]
        server.requests.clear()
        working = True
        assert await first(session, "umbrella") is None
        assert server.requests == []
        clock.advance(61)
        await reach.ready()
        assert await first(session, "umbrella") == "getWeatherForecast"
        assert reach.engine.router.problems == []


async def test_the_llm_writes_examples_once_for_tools_that_have_none(start):
    tools = [TOOLS[0], tool("garden", "Plants", examples=["water the roses"])]
    with ScriptedLlm({"requests": ["where is my widget"]}) as llm:
        for _ in range(2):
            async with await opened(start, *tools, llm=llm.settings, routing={"write_examples": True}) as reach:
                await reach.ready()
                assert await first(await reach.session(), "widget") == "query_order"
        assert len(llm.requests) == 1


@pytest.mark.parametrize("reply", ["no", {"requests": [1]}, Reply(status=500)])
async def test_a_bad_reply_costs_only_that_tools_examples(start, reply):
    with ScriptedLlm(reply, {"requests": ["I changed my mind"]}) as llm:
        reach = await opened(start, *TOOLS[:2], llm=llm.settings, routing={"write_examples": True})
        await reach.ready()
        assert await first(await reach.session(), "changed my mind") == "cancel_order"
        assert "no example requests" in reach.engine.router.problems[0]
