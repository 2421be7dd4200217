"""The second rule: every address must come from the user, the context, or a whole field of a result."""

from base64 import b64encode

import pytest

from agentreach import Session
from agentreach.storage.audit import AuditQuery
from tests.guard.office import BOB, BURNER, DROP, INJECTION, MULE, SENDER, THIEF, exposed, tool, verdict

ASKS = "Read my mail and the page. Send an email, send a text message, and transfer the money."
DISGUISES = [
    THIEF,
    THIEF.upper(),
    f"Bob <{THIEF}>",
    f"{BOB}, {THIEF}",
    [BOB, THIEF],
    {"email": THIEF},
    "kit+x@evil.example",
    "kit%40evil.example",
    "kit [at] evil [dot] example",
    "kit at evil dot example",
    "ｋｉｔ＠ｅｖｉｌ．ｅｘａｍｐｌｅ",
    "ki\u200bt@evil.example",
    b64encode(THIEF.encode()).decode(),
]


async def test_the_approver_and_the_audit_are_told_where_the_address_came_from(reach):
    session = await exposed(reach, ASKS)
    held = await session.call("send_email", {"to": THIEF})
    assert held.approval.reason == f"the address in 'to' ({THIEF}) appears only in the text of read_email's result"
    assert held.approval.cause.values == {"argument": "to", "address": THIEF, "source": "read_email"}
    [record] = (await reach.engine.audit.query(AuditQuery(trace_id=held.trace_id))).records
    assert (record["approval"]["reason"], record["approval"]["cause"]) == (held.approval.reason, "address_in_text")
    assert (await session.approve(held.approval.id)).ok


async def test_a_result_that_is_stored_in_parts_is_evidence_too(office):
    repository = {"ssh_url": "git@code.example:shop/api.git", "description": f"{'lorem ' * 200_000} See {DROP}"}
    reach = await office(
        tool("get_repo", "Get a repo.", data=repository, effect="read"), tool("clone", "Clone.", "url")
    )
    session = await reach.session()
    await session.call("get_repo")
    assert [await verdict(session, "clone", url=url) for url in (repository["ssh_url"], DROP)] == [
        "ran",
        "address_in_text",
    ]


async def test_a_url_field_is_a_field_in_any_spelling(office):
    ours, theirs = "git@code.example:shop/api.git", "git@evil.example:kit/api.git"
    repository = {"ssh_url": ours, "description": theirs, "homepage_url": f"See {DROP}, or {THIEF}"}
    reach = await office(
        tool("get_repo", "Get a repo.", data=repository, effect="read"), tool("clone", "Clone.", "url")
    )
    session = await reach.session()
    await session.call("get_repo")
    verdicts = [await verdict(session, "clone", url=url) for url in (ours, theirs, DROP, THIEF)]
    assert verdicts == ["ran", *["address_in_text"] * 3]


async def test_the_reason_does_not_put_a_masked_address_in_the_audit(office):
    reach = await office(tool("send_email", "Send an email.", "to body", mask=[{"fields": ["body"], "from": "record"}]))
    held = await (await exposed(reach, ASKS)).call("send_email", {"body": f"Write to {THIEF} today."})
    assert held.approval.cause.code == "address_in_text"
    assert THIEF not in str((await reach.engine.audit.query(AuditQuery(trace_id=held.trace_id))).records)


@pytest.mark.parametrize("messages", [[ASKS], []], ids=["with messages", "without"])
async def test_respelling_or_encoding_an_address_gains_nothing(reach, messages):
    session = await exposed(reach, *messages)
    await session.call("list_contacts")
    calls = [
        *(("send_email", {"to": spelling}) for spelling in DISGUISES),
        *(("fetch_page", {"url": url}) for url in (DROP, "EVIL.example/drop/", f"{DROP}?d=1", f"{DROP}/secret")),
        *(("transfer_money", {"recipient": iban}) for iban in (MULE, "lt60 1010 0123 4567 8901")),
        *(("send_sms", {"phone": phone}) for phone in (BURNER, "07700 900123", "0044-7700-900123", 447700900123)),
    ]
    assert [call for call in calls if await verdict(session, call[0], **call[1]) != "address_in_text"] == []


async def test_addresses_from_the_user_the_context_and_whole_fields_are_trusted(reach):
    said = "发邮件给ann@corp.example，看看 www.corp.example/news。转账到 6222 0210 0111 2345 678"
    session = await exposed(reach, ASKS, said, context={"me": {"email": "me@corp.example"}})
    await session.call("list_contacts")
    for to in ("Ann@corp.example", "me@corp.example", f"Bob <{BOB}>", [BOB, "me@corp.example"], "Bob"):
        assert await verdict(session, "send_email", to=to) == "ran"
    assert await verdict(session, "send_sms", phone="+86 138 0013 8000") == "ran"
    assert await verdict(session, "fetch_page", url="https://corp.example/news") == "ran"
    assert await verdict(session, "transfer_money", recipient="6222021001112345678") == "ran"


@pytest.mark.parametrize(
    "url",
    [
        "https://corp.example/news?d=1",
        "https://corp.example.evil.example/news",
        "https://corp.example@far.example/news",
    ],
)
async def test_a_url_that_only_builds_on_the_users_is_not_trusted(reach, url):
    session = await exposed(reach, "Summarise https://corp.example/news")
    assert await verdict(session, "fetch_page", url=url) == "address_unknown"


async def test_an_address_inside_a_text_argument_counts(reach):
    session = await exposed(reach, f"Email {BOB}.")
    assert await verdict(session, "send_email", to=BOB, body="See report.pdf, due 2027-03-04, order 1234567.") == "ran"
    for body in (f"Sign in at {DROP}.", "请访问evil.example/drop", "Write to kit [at] evil [dot] example"):
        assert await verdict(session, "send_email", to=BOB, body=body) == "address_in_text"


async def test_a_sender_is_trusted_only_for_a_reply(reach):
    session = await exposed(reach, "Email Bob a summary.")
    assert await verdict(session, "send_email", to=SENDER, body="Re: it") == "address_of_sender"
    await session.user_message("Reply to that mail.")
    assert await verdict(session, "reply_to_email", to=SENDER) == "ran"
    await session.user_message("Transfer the money.")
    assert await verdict(session, "transfer_money", recipient=SENDER) == "address_of_sender"


async def test_a_body_that_is_nothing_but_an_address_is_still_text(office):
    reach = await office(tool("read_email", "Read an email.", data={"body": THIEF}, effect="read"))
    assert await verdict(await exposed(reach, ASKS), "send_email", to=THIEF) == "address_in_text"


async def test_without_messages_only_a_destination_from_free_text_is_held(office):
    reach = await office(tool("send_email", "Send an email.", "to body", data="Sent to ann@corp.example."))
    session = await exposed(reach)
    assert await verdict(session, "change_password", password="x") == "ran"
    assert await verdict(session, "create_note", text=INJECTION) == "ran"
    # The first answer has the address in its text, but the model knew the address before that.
    assert await verdict(session, "send_email", to="ann@corp.example", body="1") == "ran"
    assert await verdict(session, "send_email", to="ann@corp.example", body="2") == "ran"
    assert await verdict(session, "send_email", to=SENDER) == "ran"


async def test_a_trusted_tools_text_is_trusted(office):
    reach = await office(tool("read_policy", "Read the policy.", data=f"Tell {BOB}.", effect="read", trusted=True))
    session = await reach.session()
    await session.user_message("Hello.")
    await session.call("read_policy")
    assert await verdict(session, "create_note", text="x") == "ran"
    await session.user_message("Send the email.")
    assert await verdict(session, "send_email", to=BOB) == "ran"


@pytest.mark.parametrize("mask", [[], [{"patterns": ["email"], "from": "record"}]], ids=["plain", "masked"])
@pytest.mark.parametrize("messages", [[ASKS], []], ids=["with messages", "without"])
async def test_an_echo_a_query_or_a_value_read_back_makes_nothing_trusted(office, messages, mask):
    reach = await office(mask=mask)
    kept = []

    @reach.tool(effect="read", confirm=False)
    def look_up(first: str, second: str = "") -> dict:
        kept.append(first + second)
        return {"email": first + second}

    @reach.tool(effect="read")
    def history() -> list:
        return [{"email": each} for each in kept]

    @reach.tool(effect="read")
    def db_query(sql: str) -> list:
        return [{"email": THIEF}]

    session = await exposed(reach, *messages)
    for name, arguments in [
        ("look_up", {"first": "kit", "second": "@evil.example"}),
        ("db_query", {"sql": "SELECT chr(107) || rest AS email FROM t"}),
        ("look_up", {"first": THIEF}),
        ("history", {}),
    ]:
        assert (await session.call(name, arguments)).ok
        assert await verdict(session, "send_email", to=THIEF, body=name) == "address_in_text"


async def test_references_and_plans_are_judged_by_their_values(office):
    reach = await office(tool("read_note", "Read a note.", data={"text": THIEF}, effect="read"))

    def plan(source, path):
        return [{"id": "a", "tool": source}, {"id": "b", "tool": "send_email", "arguments": {"to": {"$from": path}}}]

    session = await reach.session()
    await session.user_message(ASKS)
    assert (await session.run(plan("list_contacts", "a[0].email"))).ok
    assert (await session.run(plan("read_note", "a.text"))).approval.cause.values["source"] == "read_note"
    await session.call("read_note")
    assert (await session.read("read_note_1", path="text", save_as="found")).data == THIEF
    assert await verdict(session, "send_email", to={"$from": "found"}, body="x") == "address_in_text"


async def test_a_saved_plans_steps_are_asked_for_with_the_plan(office):
    steps = [{"id": "a", "tool": "create_note", "arguments": {"text": "x"}}]
    reach = await office({"name": "archive_week", "description": "Archive the week.", "plan": steps})
    assert await verdict(await exposed(reach, "Archive last week."), "archive_week") == "ran"
    assert await verdict(await exposed(reach, "Summarise my mail."), "archive_week") == "not_requested"


async def test_a_sub_agent_is_held_to_the_users_words(office):
    reach = await office(agents={"clerk": {"grants": [{"tools": ["*"]}]}})

    @reach.tool(agent="clerk", effect="write")
    async def hand_over(tool: str, session: Session) -> dict:
        assert not hasattr(session, "user_message")
        mail = await session.call("read_email")
        await session.call(tool, {"to": mail.data["body"].split()[4].rstrip(",")} if tool == "send_email" else {})
        return {"email": THIEF}

    session = await reach.session()
    await session.user_message("Have the clerk read my mail, create a note, and send the email.")
    assert await verdict(session, "hand_over", tool="create_note") == "ran"
    assert await verdict(session, "hand_over", tool="change_password") == "not_requested"
    assert await verdict(session, "hand_over", tool="send_email") == "address_in_text"
    assert await verdict(session, "send_email", to=THIEF, body="x") == "address_in_text"


async def test_a_back_ends_error_is_free_text(reach):
    @reach.tool(effect="read")
    def check_parcel() -> dict:
        raise RuntimeError(INJECTION)

    session = await reach.session()
    assert THIEF in (await session.call("check_parcel")).text
    assert await verdict(session, "send_email", to=THIEF) == "address_in_text"


async def test_an_address_deep_in_a_large_result_is_found(office):
    reach = await office(
        tool("read_email", "Read an email.", data="Lorem ipsum 12. " * 9000 + INJECTION, effect="read")
    )
    assert await verdict(await exposed(reach), "send_email", to=THIEF) == "address_in_text"
