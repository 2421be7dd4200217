"""A script's calls meet the guard one by one, and what a script puts out vouches for nothing."""

import pytest

from tests.guard.office import THIEF, verdict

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
