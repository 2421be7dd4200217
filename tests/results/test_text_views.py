import json

import pytest

from agentreach.text.tokens import estimate
from tests.support.results import body, pages

FILLER = [f"Paragraph {n} is about {topic} and little else." for n, topic in enumerate(["rain", "trade", "law"] * 300)]
FACT = "The warranty on kettles lasts 26 months."
LOG = [f"2027-01-02 08:{n // 60:02}:{n % 60:02} INFO served request {n} in {n % 90} ms" for n in range(3000)]
CODE = "".join(f"def step_{n}(value):\n    return value + {n}\n\n" for n in range(700))
DIFF = "--- a/x\n+++ b/x\n@@ -1,900 +1,900 @@\n" + "".join(f"-old words {n}\n+new words {n}\n" for n in range(900))


@pytest.mark.parametrize(
    "document",
    [
        "\n".join([*FILLER[:500], FACT, *FILLER[500:]]),
        " ".join([*FILLER[:500], FACT, *FILLER[500:]]),
        "\n\n".join([*FILLER, "## Warranty of kettles", "Keep the receipt.", "It lasts 26 months.", *FILLER]),
        f"<html><script>var kettles = 'warranty'</script><body><p>{'</p><p>'.join([*FILLER, FACT])}</p></body></html>",
    ],
    ids=["lines", "one line", "markdown", "html"],
)
async def test_prose_is_shown_by_the_passages_that_bear_on_the_intent(answer, document):
    text = (await answer(document, intent="How long is the warranty for a kettle?", budget=300)).text
    assert "lasts 26 months." in text
    assert "var kettles" not in text


@pytest.mark.parametrize(
    "document",
    [
        "sku,price\n" + "".join(f'"S,{n}",{n % 97 + (n == 640) * 500}\n' for n in range(900)),
        "<all>"
        + "".join(f'<item sku="S,{n}"><price>{n % 97 + (n == 640) * 500}</price></item>' for n in range(900))
        + "</all>",
        "\n".join(json.dumps({"sku": f"S,{n}", "price": n % 97 + (n == 640) * 500}) for n in range(900)),
        json.dumps([{"sku": f"S,{n}", "price": n % 97 + (n == 640) * 500} for n in range(900)]),
    ],
    ids=["csv", "xml", "json lines", "json"],
)
async def test_text_that_holds_records_is_shown_and_queried_as_records(answer, session, document):
    outcome = await answer(document, intent="Which has the highest price?")
    assert "900 rows" in outcome.text
    assert '("S,640")' in outcome.text
    assert (await session.read(outcome.handle, filter="price > 100", fields="sku")).data == [{"sku": "S,640"}]


async def test_a_log_has_its_repeats_folded_and_its_errors_kept(answer):
    log = "\n".join([*LOG[:1700], "2027-01-02 08:28:20 ERROR disk /var is full", *LOG[1700:]])
    text = (await answer(log, intent="was request 2456 served?")).text
    assert "2458: 2027-01-02 08:40:56 INFO served request 2456 in 26 ms" in text
    assert "1701: 2027-01-02 08:28:20 ERROR disk /var is full" in text
    assert "[×3000 lines like this]" in text


async def test_folding_hides_neither_a_rare_status_nor_an_extreme(answer):
    lines = [
        f"GET /items/{n} status {503 if n == 811 else 200} took {7000 if n == 95 else n % 80}" for n in range(2000)
    ]
    text = (await answer("\n".join(lines), intent="which was slowest?")).text
    assert lines[811] in text
    assert lines[95] in text


@pytest.mark.parametrize(
    ("document", "intent"),
    [("\r\n".join(LOG), None), (CODE, "where is step_650?"), (DIFF, "what became of 850?"), ("长" * 4000, None)],
    ids=["no intent", "code", "diff", "one long line"],
)
async def test_what_may_be_written_back_is_paged_verbatim(answer, session, document, intent):
    outcome = await answer(document, intent=intent)
    read = await pages(session, outcome.text)
    assert len(read) > 1
    assert "".join(read) == document


async def test_text_that_is_most_of_an_object_is_paged_beneath_the_other_fields(answer, session):
    outcome = await answer({"path": "steps.py", "file": {"content": CODE}})
    head, _, rest = outcome.text.partition("\n")
    assert head == '{"path":"steps.py","file":{"content":"<below>"}}'
    assert "".join(await pages(session, rest)) == CODE


async def test_text_has_a_larger_budget_than_data(answer):
    assert (await answer("\n".join(FILLER[:500]), budget=None)).handle is None
    assert (await answer(FILLER[:500], budget=None)).handle


async def test_a_table_too_long_to_pass_whole_gets_only_the_budget_of_data(answer):
    table = "n,text\n" + "".join(f"{n},{line}\n" for n, line in enumerate(FILLER * 3))
    text = (await answer(table, budget=None)).text
    assert table.startswith(body(text))
    assert estimate(text) <= 2000


async def test_xml_entities_are_not_expanded(answer):
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(4))
    document = f'<!DOCTYPE a [<!ENTITY e0 "ha">{entities}]><a>{"<b>&e4;</b>" * 500}</a>'
    assert "haha" not in (await answer(document, intent="what is in b?")).text


async def test_the_passage_that_answers_is_shown_when_it_only_just_fits(answer):
    wanted = "Refunds" + " take some time because every payment must first return through the bank" * 5 + "."
    text = "\n\n".join([*(f"Note {word}." for word in ["one", "two", "six"] * 300), wanted])
    assert wanted in (await answer(text, intent="refunds", budget=130)).text


async def test_a_chinese_word_that_is_wrapped_over_two_lines_is_found(answer):
    wrapped = "凡是在本店购买的各类厨房用品，顾客都可以凭借发票在门店享受两年的免费保\n修服务。"
    others = [f"这一段只谈{topic}。" for topic in ("天气", "交通", "饮食") * 200]
    text = (await answer("\n\n".join([*others, wrapped, *others]), intent="保修", budget=200)).text
    assert "两年的免费保修服务" in text


async def test_a_json_file_is_quoted_and_its_view_says_that_it_can_be_queried(reach, session):
    @reach.tool(effect="read")
    async def read_file(path: str):
        """Reads a file."""
        return json.dumps([{"sku": f"S{n}", "price": n} for n in range(900)], indent=2)

    outcome = await session.call("read_file", {"path": "prices.json"}, intent="S640", budget=400)
    assert '2563:     "sku": "S640",' in outcome.text
    assert "filter, fields, sort" in outcome.text
    assert (await session.read(outcome.handle, sort="price desc", limit=1, fields="sku")).data[0] == {"sku": "S899"}
