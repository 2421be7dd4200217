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
