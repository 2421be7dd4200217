"""Passages that are chosen by meaning."""

import asyncio

from agentreach.core.caller import Caller
from agentreach.results.similarity import Similarity
from agentreach.routing.embedding.embedders import EmbeddingError
from agentreach.testing.llm import ScriptedLlm
from tests.support.results import canned

FACT = "Dogs and cats are welcome in every room as long as they stay off the beds and are quiet after dark."
OTHERS = [
    f"The {place} is {state} during {season} and the staff at the front desk will gladly say more about that."
    for place in ("garage", "sauna", "library", "terrace")
    for state in ("closed", "repainted", "heated")
    for season in ("spring", "winter", "autumn")
]
GUIDE = "\n\n".join([*OTHERS[:25], FACT, *OTHERS[25:]])


async def view(reach, intent):
    return (await (await reach.session()).call("guide", intent=intent, budget=200)).text


async def ready(start, **sections):
    reach = await start(**sections)
    await reach.register(canned("guide", GUIDE))
    await reach.ready()
    return reach


async def test_a_loaded_model_finds_a_passage_that_shares_no_word_with_the_intent(start):
    assert FACT not in await view(await ready(start), "May I bring my pet?")
    reach = await ready(start, routing={"model": None})
    assert FACT in await view(reach, "May I bring my pet?")
    assert FACT in await view(reach, "可以带宠物吗？")


async def test_no_result_is_sent_to_an_embedding_endpoint(start):
    with ScriptedLlm() as server:
        reach = await ready(start, routing={"model": None, "endpoint": server.settings})
        await view(reach, "May I bring my pet?")
        assert server.requests
        assert "front desk" not in str(server.requests)


class Model:
    """Serves one text at a time, as the local model does, and fails on the text `fail`."""

    def __init__(self):
        self.texts, self._lock = [], asyncio.Lock()

    async def embed(self, texts):
        async with self._lock:
            await asyncio.sleep(0)
            if texts == ["fail"]:
                raise EmbeddingError("its process ended")
            self.texts += texts
            return [[3.0, 4.0]]


async def test_an_agent_with_many_views_gets_no_more_of_the_model_than_another():
    model = Model()
    similarity = Similarity(lambda: model)
    busy = [similarity.of(Caller("busy", f"s{n}"), "busy", ["busy"] * 5) for n in range(10)]
    await asyncio.gather(*busy, similarity.of(Caller("other", "s"), "other", ["other"] * 5))
    assert model.texts[:12].count("other") == 6


async def test_a_model_that_fails_leaves_the_passages_that_it_has_compared():
    assert await Similarity(Model).of(Caller("agent", "s"), "intent", ["first", "fail", "last"]) == {"first": 1}
