import asyncio
import json
import os
import re
import signal

import pytest
from prometheus_client.parser import text_string_to_metric_families

from agentreach.telemetry.metrics import MOST_TOOLS
from tests.support.command import reach_serve
from tests.support.docs import ROOT
from tests.support.serving import serving, until

READ = {"effect": "read", "mock": {"data": 1}}
FAILING = {"effect": "read", "retry": 0, "breaker": {"calls": 2}, "mock": {"error_rate": 1}}


def samples(text):
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def total(text, name, **labels):
    return sum(each.value for each in samples(text) if each.name == name and each.labels.items() >= labels.items())


async def scrape(reach):
    return (await reach.engine.observability.metrics()).decode()


async def test_calls_are_counted_by_tool_and_ending_and_changes_are_not(start):
    reach = await start(tools={"look": READ, "delete_all": {"mock": {}}})
    session = await reach.session()
    for name, arguments in [("look", {}), ("look", {}), ("look", {"odd": 1}), ("delete_all", {})]:
        await session.call(name, arguments)
    await reach.audit.change("ada", "tool.rollback", "look")
    text = await scrape(reach)
    assert total(text, "reach_calls_total") == 4
    assert total(text, "reach_calls_total", tool="look", status="ok") == 2
    assert total(text, "reach_calls_total", tool="look", status="error", code="invalid_params") == 1
    assert total(text, "reach_call_duration_seconds_bucket", tool="look", le="+Inf") == 3
    assert total(text, "reach_call_duration_seconds_sum", tool="look") > 0
    assert total(text, "reach_approvals_pending") == 1


async def test_neither_invented_names_nor_a_huge_catalogue_make_series_without_end(start):
    names = [f"t{number}" for number in range(MOST_TOOLS + 20)]
    reach = await start(tools=dict.fromkeys(names, READ))
    session = await reach.session()
    await asyncio.gather(*map(session.call, names))
    await asyncio.gather(*(session.call(f"invented_{number}") for number in range(5)))
    calls = {
        each.labels["tool"]: each.value for each in samples(await scrape(reach)) if each.name == "reach_calls_total"
    }
    assert (len(calls), calls["(other)"], calls["(unknown)"]) == (MOST_TOOLS + 2, 20, 5)


async def test_retries_and_the_tokens_that_a_view_saves_are_counted(start, clock):
    large = {"effect": "read", "mock": {"data": [{"id": number, "note": "word " * 30} for number in range(300)]}}
    reach = await start(clock=clock, tools={"large": large, "look": READ, "shaky": FAILING | {"retry": 1}})
    session = await reach.session()
    await session.call("large")
    await session.call("look")
    await clock.run(session.call("shaky"))
    text = await scrape(reach)
    assert total(text, "reach_retries_total") == 1
    assert total(text, "reach_tokens_saved_total") == total(text, "reach_tokens_saved_total", tool="large") > 5000


async def test_a_breaker_shows_while_it_is_open(start, clock):
    reach = await start(clock=clock, tools={"shaky": FAILING})
    session = await reach.session()
    for _ in range(4):
        await session.call("shaky")
    text = await scrape(reach)
    assert (total(text, "reach_breaker_open"), total(text, "reach_breaker_openings_total")) == (1, 1)
    await reach.register({"name": "shaky", **READ})
    assert (await (await reach.session()).call("shaky")).ok
    assert total(await scrape(reach), "reach_breaker_open") == 0


@pytest.mark.parametrize(
    ("key", "status"), [("admin", 200), ("scraper", 200), ("auditor", 403), ("agent", 403), ("x", 401)]
)
async def test_only_the_admin_and_the_metrics_role_may_scrape(start, http, key, status):
    operators = {"p": {"key": "scraper", "roles": ["metrics"]}, "a": {"key": "auditor", "roles": ["auditor"]}}
    reach = await start(operator_key="admin", operators=operators, agents={"a": {"key": "agent"}})
    async with serving(reach) as url:
        assert (await http(f"{url}/metrics", key))[0] == status


async def test_any_worker_gives_the_exact_total_also_after_one_has_died(tmp_path, http):
    (tmp_path / "tools.py").write_text(
        "import os, agentreach\n@agentreach.tool(effect='read')\ndef pid() -> int:\n    return os.getpid()\n"
    )
    config = tmp_path / "reach.yaml"
    down = "down: {effect: read, retry: 0, breaker: {calls: 1}, mock: {error_rate: 1}}"
    config.write_text(
        f"operator_key: admin\nrouting: {{model: none}}\nsources: {{my: {{python: tools.py}}}}\ntools:\n {down}"
    )
    async with reach_serve(config, "--workers", "2") as server:
        pids = []
        while len(set(pids)) < 2:
            calls = (http(f"{server.url}/v1/call", "admin", {"tool": "my_pid"}) for _ in range(10))
            pids += [json.loads(text)["data"] for _, text in await asyncio.gather(*calls)]
        for _, text in await asyncio.gather(*(http(f"{server.url}/metrics", "admin") for _ in range(6))):
            assert total(text, "reach_calls_total", tool="my_pid") == len(pids)
        await http(f"{server.url}/v1/call", "admin", {"tool": "down"})
        for _, text in await asyncio.gather(*(http(f"{server.url}/v1/admin/overview", "admin") for _ in range(10))):
            assert json.loads(text)["open_breakers"] == ["down"]
        os.kill(pids[0], signal.SIGKILL)
        await until(lambda: "stopped unexpectedly" in config.with_suffix(".log").read_text())
        assert total((await http(f"{server.url}/metrics", "admin"))[1], "reach_calls_total") == len(pids) + 1


async def test_the_dashboard_and_the_manual_name_only_metrics_that_exist(start, receiver):
    reach = await start(tools={"look": READ}, webhook={"url": receiver.url, "secret": "signing-secret"})
    await (await reach.session()).call("look")
    text = await scrape(reach)
    families = set(re.findall(r"^# TYPE (\S+)", text, re.MULTILINE))
    labels = {label for each in samples(text) for label in each.labels}
    panels = json.loads((ROOT / "docs/grafana-dashboard.json").read_text())["panels"]
    queries = " ".join(target["expr"] for panel in panels for target in panel["targets"])
    assert (
        {"reach_calls_total"}
        < set(re.findall(r"reach_\w+", queries))
        <= families | {each.name for each in samples(text)}
    )
    assert set(re.findall(r"(\w+)[=!]~?\"", queries)) | set(re.findall(r"by \((\w+)", queries)) <= labels
    assert set(re.findall(r"^\| `(reach_\w+)", (ROOT / "docs/observability.md").read_text(), re.MULTILINE)) == families
