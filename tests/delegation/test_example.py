import subprocess
import sys

from tests.support.docs import ROOT, examples, run_example


def test_the_log_analyst_cannot_change_a_setting_but_delegates_and_the_trace_shows_both():
    command = [sys.executable, ROOT / "examples/operations/analyst.py"]

    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()

    assert "Delegated: {'pool_size': 23}, and restart_service waits for a person" in lines
    record = lines[lines.index("The record:") + 1 :]
    assert record[:3] == [
        "log_analyst -> search_logs: ok",
        "log_analyst -> set_setting: tool_not_found",
        "log_analyst -> config_agent: needs_approval",
    ]
    beneath = ["get_settings: ok", "restart_service: needs_approval", "restart_service: ok", "set_setting: ok"]
    assert sorted(record[3:]) == [f"  config_agent -> {call}" for call in beneath]


async def test_the_manuals_agent_runs(start):
    tools = {"stock": {"mock": {"data": [{"sku": "A", "units": 0}]}}, "order": {"mock": {"data": "ok"}}}
    tools["order"]["input"] = {"type": "object", "properties": {"sku": {"type": "string"}}}
    reach = await start(tools=tools, agents={"buyer": {"grants": [{"tools": ["order"]}]}})

    names = await run_example(examples("docs/agents.md", "python")[0], reach=reach, session=await reach.session())

    assert names["outcome"].data == ["A"]
