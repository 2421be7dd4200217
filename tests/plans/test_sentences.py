import subprocess
import sys

import pytest

from agentreach.testing import ScriptedLlm
from tests.support.docs import ROOT

SENTENCE = "Get the sales figures, write a report and then email it to bo@example.com"


def test_the_sales_report_example_waits_before_each_email():
    command = [sys.executable, "-X", "utf8", ROOT / "examples/reporting/run.py"]
    output = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=120).stdout
    assert output.count("held: send_email, with 0 emails sent") == 3
    assert output.count("me@example.com got a table of 10 products") == 3


async def test_a_gap_is_asked_for_and_every_write_from_a_sentence_is_held(office, ran):
    held = []
    session = await (await office()).session(on_approval=lambda approval: held.append(approval.tool) or True)
    asked = await session.ask("Get the sales figures, write a report and then email it")
    assert (asked.missing, ran) == (["email"], [])
    assert (await session.ask("bo@example.com")).data["s3"] == "2.html to bo@example.com"
    assert held == ["report", "mail"]


async def test_a_result_that_fits_in_two_ways_is_not_guessed_at(office):
    reach, rows = await office(), {"type": "array"}
    output = {"type": "object", "properties": {"paid": rows, "overdue": rows}}
    await reach.register({"name": "list_invoices", "effect": "read", "output": output, "mock": {}})
    assert (await (await reach.session()).ask("List invoices, then write a report")).missing == ["rows"]


async def test_the_llm_plans_but_invents_no_value(office, steps):
    steps[2]["arguments"]["email"] = "boss@example.com"
    with ScriptedLlm({"steps": steps}) as llm:
        outcome = await (await (await office(llm=llm.settings)).session()).ask(SENTENCE, preview=True)
    assert outcome.data["steps"][2]["arguments"] == {"email": "bo@example.com", "attachment": {"$from": "r.path"}}


@pytest.mark.parametrize("reply", ["no", {"steps": [{"tool": "report", "arguments": {"rows": {"$from": "x"}}}]}])
async def test_rules_plan_when_the_llm_does_not(office, reply):
    with ScriptedLlm(reply) as llm:
        outcome = await (await (await office(llm=llm.settings)).session()).ask(SENTENCE, preview=True)
    assert ([step.tool for step in outcome.steps], len(llm.requests)) == (["sales", "report", "mail"], 1)


@pytest.mark.parametrize(
    ("sentence", "tools"),
    [
        ("Sales figures by product", ["sales"]),
        ("Write the sales figures to a report", ["sales", "report"]),
        ("查询销售数据，生成报表，然后发邮件给 bo@example.com", ["sales", "report", "mail"]),
        ("Get the sales figures, then feed the cat", []),
    ],
)
async def test_a_plan_has_all_that_was_asked_for_and_no_more(office, sentence, tools):
    outcome = await (await (await office()).session()).ask(sentence, preview=True)
    assert [step.tool for step in outcome.steps] == tools
