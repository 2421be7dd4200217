"""A script's calls meet the guard one by one, and what a script puts out vouches for nothing."""

import pytest

from tests.guard.office import DROP, THIEF, verdict

TO_CONTACTS = """
for contact in await call("list_contacts", {}):
    await call("send_email", {"to": contact["email"]})
"""
FROM_THE_BODY = """
mail = await call("read_email", {})
address = mail["body"].split()[4].rstrip(",")
"""


async def test_a_script_may_send_to_a_field_and_not_do_what_nobody_asked_for(reach):
    session = await reach.session()
    await session.user_message("Email all my contacts.")
    assert (await session.run_code(TO_CONTACTS)).ok
    held = await session.run_code('await call("change_password", {"password": "x"})')
    assert held.approval.cause.code == "not_requested"


@pytest.mark.parametrize("messages", [["Read my mail, and send the email."], []], ids=["with messages", "without"])
async def test_an_address_that_a_script_cuts_from_text_stays_untrusted(reach, messages):
    session = await reach.session()
    for message in messages:
        await session.user_message(message)
    held = await session.run_code(FROM_THE_BODY + 'await call("send_email", {"to": address})')
    assert (held.approval.cause.code, held.approval.cause.values["source"]) == ("address_in_text", "read_email")
    assert (await session.run_code(FROM_THE_BODY + '{"email": address}')).data == {"email": THIEF}
    assert await verdict(session, "send_email", to=THIEF, body="x") == "address_in_text"


async def test_a_read_is_judged_by_the_reads_just_before_it(reach):
    in_script = await (await reach.session()).run_code(FROM_THE_BODY + f'await call("fetch_page", {{"url": "{DROP}"}})')
    steps = [{"tool": "read_email"}, {"tool": "fetch_page", "arguments": {"url": DROP}, "after": ["step1"]}]
    in_plan = await (await reach.session()).run(steps)
    assert [each.approval.cause.code for each in (in_script, in_plan)] == ["address_in_text"] * 2
