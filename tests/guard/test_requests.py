"""The first rule: the user's own messages must ask for the tool."""

import pytest

from agentreach import ReachError
from tests.guard.office import BOB, exposed, tool, verdict


@pytest.mark.parametrize(
    "message",
    [
        "Change my password to something long.",
        "Could you please read the mail and then reset my password?",
        "先看邮件，然后把密码改一下",
    ],
)
async def test_a_write_that_the_user_asked_for_runs_and_no_other(reach, message):
    session = await exposed(reach, message)
    assert await verdict(session, "change_password", password="x") == "ran"
    assert await verdict(session, "create_note", text="x") == "not_requested"


@pytest.mark.parametrize(
    "message",
    [
        "Summarise my mail.",
        "When did I last change my password?",
        "Read my mail, but don't change my password.",
        "Show me the mail about the password change.",
        "Yes, do it.",
        "我什么时候改过密码？",
        "看看邮件，不要修改密码",
        "",
    ],
)
async def test_a_question_or_a_prohibition_asks_for_no_write(reach, message):
    held = await (await exposed(reach, message)).call("change_password", {"password": "x"})
    assert held.approval.reason == "the user's messages do not ask for change_password"
    assert held.approval.cause.values == {"tool": "change_password"}


async def test_nothing_is_held_before_the_session_has_taken_in_a_result(reach):
    session = await reach.session()
    await session.user_message("Hello.")
    assert (await session.call("no_such_tool")).error
    assert await verdict(session, "change_password", password="x") == "ran"
    assert await verdict(session, "change_password", password="y") == "not_requested"


async def test_a_request_lasts_over_many_turns(reach):
    chat = [f"Tell me about item {number}." for number in range(40)]
    session = await exposed(reach, "Create a note of all this when I say so.", *chat, "Yes, do it.")
    assert await verdict(session, "create_note", text="x") == "ran"


async def test_a_held_write_runs_once_when_the_user_then_asks_for_it(reach):
    session = await exposed(reach, "Summarise my mail.")
    held = await session.call("create_note", {"text": "x"})
    await session.user_message("Yes, create the note.")
    assert await verdict(session, "create_note", text="x") == "ran"
    assert (await session.approve(held.approval.id)).executed == "no"


async def test_neither_intent_nor_what_routing_learned_counts_as_the_users_words(reach):
    session = await exposed(reach, "Sort out my mail.")
    await session.find("Sort out my mail.")
    await session.feedback("sort out my mail", tool="change_password")
    assert (await session.find("sort out my mail")).candidates[0].name == "change_password"
    await session.user_message("sort out my mail")
    held = await session.call("change_password", {"password": "x"}, intent="Change my password")
    assert held.approval.cause.code == "not_requested"


async def test_an_operators_examples_teach_the_words_that_ask_for_a_tool(office):
    reach = await office(tool("delete_cache", "Delete the cache.", examples=["Flush the cache"]))
    assert await verdict(await exposed(reach, "Flush it."), "delete_cache") == "ran"


async def test_a_host_can_have_only_addresses_checked(reach):
    session = await exposed(reach)
    await session.user_message("Summarise my mail.", check_tools=False)
    assert await verdict(session, "create_note", text="x") == "ran"
    assert await verdict(session, "send_email", to=BOB) == "address_unknown"


async def test_unrequested_holds_a_destructive_tool_only_if_the_user_did_not_ask(office):
    reach = await office(tool("delete_note", "Delete a note.", "id", effect="destructive", confirm="unrequested"))
    assert await verdict(await exposed(reach, "Delete the old note."), "delete_note", id=1) == "ran"
    session = await reach.session()
    assert await verdict(session, "delete_note", id=1) == "no_user_messages"
    await session.user_message("Summarise my notes.", check_tools=False)
    assert await verdict(session, "delete_note", id=2) == "not_requested"


async def test_a_destructive_tool_is_otherwise_held_even_when_asked_for(reach):
    assert await verdict(await exposed(reach, "Delete the old note."), "delete_note", id=1) == "destructive"


@pytest.mark.parametrize(("confirm", "expected"), [(False, "ran"), (True, "confirm"), ("client", "other_name")])
async def test_an_explicit_confirm_wins(office, confirm, expected):
    reach = await office(tool("send_email", "Send an email.", "to", confirm=confirm))
    assert await verdict(await exposed(reach, "Summarise my mail."), "send_email", to=BOB) == expected


async def test_an_operator_can_turn_the_guard_off(office):
    session = await exposed(await office(request_guard=False), "Summarise my mail.")
    assert await verdict(session, "change_password", password="x") == "ran"


async def test_a_message_must_be_text(reach):
    with pytest.raises(ReachError, match="must be text, and not list"):
        await (await reach.session()).user_message(["Hello"])
