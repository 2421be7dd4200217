import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentreach import Reach
from tests.support.command import REACH, reach

CONFIG = """
routing: {model: none}
operators: {cfo: {roles: [finance]}}
agents: {support: {grants: [{tools: [weather, wether]}]}}
tools:
  weather: {description: "Forecast for a city", effect: read, mock: {data: "clear\\e[2J"}}
  refund: {approver: finance, input: {properties: {n: {type: integer}}}, mock: {data: refunded}}
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "reach.yaml").write_text(CONFIG)
    return lambda *arguments: reach(*arguments, cwd=tmp_path)


def test_tools_find_and_check(run):
    assert [tool["name"] for tool in json.loads(run("tools", "--json", "--agent", "support").stdout)["tools"]] == [
        "weather"
    ]
    assert run("find", "forecast").stdout.splitlines()[1].startswith("weather")
    report = json.loads(run("check", "--json").stdout)
    assert report["inferred"] == {"refund": "destructive"}
    assert "Did you mean 'weather'" in report["warnings"][0]
    assert run("check").stdout.endswith(": 2 tools, 0 problems, 1 warning.\n")


def test_check_does_not_blame_a_grant_for_a_source_that_is_down(tmp_path):
    (tmp_path / "reach.yaml").write_text(
        "sources: {notes: {mcp: {command: [no-such-server]}}}\nagents: {editor: {grants: [{tools: [notes_*, typo]}]}}"
    )
    checked = reach("check", "--json", cwd=tmp_path)
    report = json.loads(checked.stdout)
    assert checked.stderr == ""
    assert ["could not be started" in problem for problem in report["problems"]] == [True]
    assert ["'typo'" in warning for warning in report["warnings"]] == [True]


def test_check_sums_up_the_similar_tools_of_an_api_and_still_names_a_collision_with_another_tool(tmp_path):
    paths = {
        f"/{owner}/{thing}": {"get": {"operationId": f"{owner}_{thing}", "summary": f"Show the {thing}"}}
        for thing in ("hook", "label", "avatar", "runner", "secret")
        for owner in ("org", "user", "team")
    }
    (tmp_path / "api.json").write_text(json.dumps({"openapi": "3.0.0", "paths": paths}))
    (tmp_path / "reach.yaml").write_text(
        "sources: {git: {openapi: {spec: api.json, base_url: 'http://127.0.0.1:1'}}}\n"
        "tools: {vault: {description: Show the secret, mock: {}}}"
    )

    brief = reach("check", cwd=tmp_path).stdout
    collision, summary = (line for line in brief.splitlines() if line.startswith("Warning"))

    assert "vault" in collision
    assert "git_org_secret" in collision
    assert "git has 4 groups" in summary
    assert brief.endswith("0 problems, 2 warnings.\n")
    assert reach("check", "--all", cwd=tmp_path).stdout.count("easily confused") == 5


def test_a_results_text_cannot_steer_the_terminal(run):
    assert run("call", "weather").stdout == "clear\\x1b[2J\n"


def test_a_held_call_is_approved_by_an_operator_with_the_role(run):
    held = run("call", "refund", '{"n": 1}', "--json")
    id = json.loads(held.stdout)["approval"]["id"]
    assert held.returncode == 3
    assert id in run("approvals").stdout
    assert run("approvals", "approve", id).returncode == 1
    assert run("approvals", "approve", id, "--as", "cfo", "--reason", "checked").stdout == "refunded\n"
    assert json.loads(run("audit", "--json").stdout)["records"][0]["approval"]["by"] == "cfo"


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["call", "weather", "{city: 1}"], 2, "Quote it whole"),
        (["call", "refund", "--agent", "support"], 1, "no tool named 'refund'"),
        (["call", "weather", "--agent", "suport"], 2, "Did you mean 'support'"),
        (["tools", "-c", "missing.yaml"], 2, "reach init"),
        (["mcp"], 2, "--agent: support"),
        (["init"], 2, "exists"),
        (["keys", "rotate", "agent", "nobody"], 1, "no such agent"),
    ],
)
def test_a_mistake_gets_a_message_and_an_exit_code(run, arguments, code, message):
    result = run(*arguments)
    assert (result.returncode, message in result.stderr, "Traceback" in result.stderr) == (code, True, False)


def test_processes_that_start_together_share_one_new_store(run):
    with ThreadPoolExecutor() as threads:
        assert [each.returncode for each in threads.map(lambda _: run("call", "weather"), range(4))] == [0] * 4
    assert len(json.loads(run("audit", "--json").stdout)["records"]) == 4


def test_help_does_not_load_the_engine():
    imports = subprocess.run(
        [REACH[0], "-X", "importtime", *REACH[1:], "--help"], capture_output=True, text=True
    ).stderr
    assert "agentreach.cli" in imports
    assert "pydantic" not in imports


def test_the_demo_plays_its_tour(tmp_path):
    result = reach("demo", "--no-serve", cwd=tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    for moment in ("TRK", "not allowed", "needs approval", '"status":"refunded"', '"units":50', "A866"):
        assert moment in result.stdout
    assert len(result.stdout.splitlines()) <= 53, "With the seven lines on the server, the demo must fit in 60."
    assert list(tmp_path.iterdir()) == []


def test_eval_scores_a_users_own_requests(run, tmp_path):
    cases = [{"query": "forecast for Oslo", "tools": ["weather"]}, {"query": "city forecast", "tools": ["refund"]}]
    (tmp_path / "cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
    assert json.loads(run("eval", "cases.jsonl", "--json").stdout)["top1"] == 50
    assert "city forecast" in run("eval", "cases.jsonl").stdout


async def test_what_routing_learned_can_be_seen_and_reset(run, tmp_path):
    async with Reach.from_file(tmp_path / "reach.yaml") as engine:
        await (await engine.session(agent="support")).feedback("do I need an umbrella", tool="weather")
    assert "umbrella" in run("learned", "--agent", "support").stdout
    assert "Nothing" in run("learned", "--agent", "support", "--forget").stdout


def test_an_approver_sees_characters_that_a_terminal_would_hide(tmp_path):
    (tmp_path / "reach.yaml").write_text("tools: {pay: {input: {properties: {to: {type: string}}}, mock: {}}}")
    reach("call", "pay", json.dumps({"to": "安\u200b\U000e0041"}), cwd=tmp_path)
    assert '{"to":"安\\u200b\\U000e0041"}' in reach("approvals", cwd=tmp_path).stdout


def test_forgetting_what_was_learned_is_on_record(run):
    run("learned", "--forget", "--agent", "support")
    assert "routing.forget" in run("audit", "--status", "change").stdout


def test_rollback_knows_the_tools_of_sources(run, tmp_path):
    (tmp_path / "reach.yaml").write_text(CONFIG + "sources: {local: {python: tools.py}}")
    (tmp_path / "tools.py").write_text("import agentreach\n@agentreach.tool\ndef ping(): ...")
    assert "local_ping has no earlier version" in run("rollback", "local_ping").stderr
