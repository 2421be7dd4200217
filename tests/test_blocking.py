import subprocess
import sys

from agentreach import BlockingReach
from agentreach.testing import FakeClock

CONFIG = "{store: memory, routing: {model: none}, tools: {refund: {mock: {data: refunded}}}}"


def test_a_script_has_every_part_without_await(tmp_path):
    (tmp_path / "reach.yaml").write_text(CONFIG)
    with BlockingReach.from_file(tmp_path / "reach.yaml", clock=FakeClock()) as reach:
        session = reach.session()
        turn = session.respond("anthropic", [{"type": "tool_use", "id": "c", "name": "refund", "input": {}}])
        assert turn.decide(turn.held[0].id, True).data == "refunded"

        reach.admin.disable("refund")
        assert session.call("refund").error.code == "tool_not_found"
        assert reach.admin.reports.tool("refund").tool.state == "disabled"


def test_a_script_that_keeps_only_a_session_and_closes_nothing_works_and_ends(tmp_path):
    (tmp_path / "reach.yaml").write_text(CONFIG)
    script = """
import gc, multiprocessing, agentreach
session = agentreach.BlockingReach.from_file().session()
gc.collect()
child = multiprocessing.get_context("fork").Process(daemon=True)
child.start()
child.join(30)
print(session.call("refund").status, child.exitcode)
"""
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", script]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert (ended.stdout, ended.stderr) == ("needs_approval 0\n", "")
