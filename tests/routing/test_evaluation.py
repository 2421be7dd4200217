import pytest

from agentreach import Found, ReachError
from agentreach.core.outcome import Candidate
from agentreach.routing.evaluation import Case, evaluate, read_cases
from tests.routing.shop import TOOLS, TWINS, opened, tool


async def test_the_figures_follow_their_definitions():
    async def find(text, **_):
        return Found([Candidate(name, 0) for name in text.strip("!")], confident=text.endswith("!"))

    cases = [
        Case("ab!", ["a"]),
        Case("ba", ["a"]),
        Case("ca!", ["a"], also_ok=["c"]),
        Case("bcdefa", ["a"]),
        Case("acb", ["a", "b"]),
        Case("a!", []),
        Case("", []),
    ]
    report = await evaluate(find, cases)
    assert (report.top1, report.top5, report.precision, report.coverage, report.declined) == (50, 75, 66.7, 50, 50)
    assert report.ndcg5 == pytest.approx(100 * (1 + 0.631 + 1 + 0 + 1.5 / 1.631) / 5, abs=0.1)
    assert [miss.query for miss in report.misses] == ["ba", "bcdefa", "a!"]


async def test_a_file_from_a_windows_editor_is_scored(start, tmp_path):
    lines = (
        '{"query": "查库存\u2028", "tools": [" inventory_query "], "note": 1}\r\n\r\n{"query": "sing", "tools": []}\r\n'
    )
    (path := tmp_path / "cases.jsonl").write_bytes(lines.encode("utf-8-sig"))
    report = await evaluate((await (await opened(start)).session()).find, read_cases(path))
    assert (report.requests, report.top1, report.declined) == (2, 100, 100)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b'\n{"query": "a"', r"cases.jsonl:2: "),
        (b'{"query": "a", "tool": "ping"}', r"cases.jsonl:1: .*`tools`"),
        (b'{"query": "a", "tools": ["pign"]}', r"cases.jsonl:1: .*Did you mean 'ping'"),
        (b'{"query": " ", "tools": []}', "cases.jsonl:1: the query is empty"),
        (b"\n", "no requests"),
        ("{}".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(tmp_path, content, complaint):
    (path := tmp_path / "cases.jsonl").write_bytes(content)
    with pytest.raises(ReachError, match=complaint):
        read_cases(path, ["ping"])


async def test_tools_that_say_the_same_are_reported_and_others_are_not(start):
    reworded = tool("order_status", "The tracking number and status of an order")
    reach = await opened(start, *TOOLS, *TWINS, reworded, tool("a", ""), tool("b", ""))
    groups = [each.tools for each in await reach.engine.router.confusable()]
    assert groups == [["north_report", "south_report"], ["query_order", "order_status"]]


@pytest.mark.parametrize(("verb", "groups"), [("Delete", []), ("Get", [["get_rule", "delete_rule"]])])
async def test_similar_tools_are_reported_unless_their_descriptions_bear_out_their_names(start, verb, groups):
    rest = "a specific branch protection rule for the repository of one owner, by name"
    reach = await opened(start, tool("get_rule", f"Get {rest}"), tool("delete_rule", f"{verb} {rest}"))
    assert [each.tools for each in await reach.engine.router.confusable()] == groups
