"""Search among the operations of an API, which share their words and differ in what they do to a resource."""

import bpe_openai
import pytest

from tests.routing.shop import TOOLS, first, names, opened, taking, tool


def operations(resource, **fields):
    noun, writes = resource.title(), {"effect": "write", "input": taking(**fields)}
    return [
        tool(f"get{noun}", f"Get one {resource}"),
        tool(f"create{noun}", f"Create one {resource}", **writes),
        tool(f"update{noun}", f"Update one {resource}", **writes),
        tool(f"delete{noun}", f"Delete one {resource}", effect="destructive"),
    ]


API = [
    *operations("ticket", title="", assignee=""),
    *operations("project", name="", color=""),
    tool("duplicateTicket", "Duplicate one ticket", effect="write"),
    tool("getTicketTemplate", "Get one ticket template"),
    tool("updateTicketTemplate", "Update one ticket template", effect="write"),
]
MANY = [each for number in range(40) for each in operations(f"ledger{number}", amount="")]


def tokens(text):
    return len(bpe_openai.get_encoding("o200k_base").encode(text))


@pytest.fixture
async def session(start):
    return await (await opened(start, *API)).session()


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("mark the ticket as solved", "updateTicket"),
        ("Could you please escalate this ticket?", "updateTicket"),
        ("who owns the ticket", "getTicket"),
        ("open a ticket about the printer", "createTicket"),
        ("get rid of the project", "deleteProject"),
        ("make the project green", "updateProject"),
        ("duplicate the ticket", "duplicateTicket"),
        ("rename the ticket template", "updateTicketTemplate"),
        ("project overview", "getProject"),
        ("overview of the project", "getProject"),
        ("把这个工单升级", "updateTicket"),
        ("这个项目是谁的", "getProject"),
    ],
)
async def test_the_kind_of_request_picks_among_a_resources_operations(session, text, meant):
    assert await first(session, text) == meant


async def test_each_part_of_a_request_has_its_own_action(session):
    assert set((await names(session, "who owns the project and then trash the ticket"))[:3]) >= {
        "getProject",
        "deleteTicket",
    }


async def test_an_action_alone_finds_nothing(session):
    assert await names(session, "escalate the weather") == []


@pytest.mark.parametrize("keyword", ["allOf", "oneOf", "anyOf"])
async def test_fields_are_searched_beneath_unions_and_references(start, keyword):
    node = {"properties": {"humidity": {"type": "number"}, "next": {"$ref": "#/$defs/node"}}}
    schema = {"type": "object", "properties": {"data": {keyword: [{"$ref": "#/$defs/node"}]}}, "$defs": {"node": node}}
    session = await (await opened(start, *TOOLS, tool("calibrate", "Calibrate a sensor", input=schema))).session()
    assert await names(session, "humidity") == ["calibrate"]


async def test_every_tool_that_a_request_names_is_returned(session):
    named = [each["name"] for each in API[1:9]]
    for text in (" ".join(named).lower(), f"I need {', '.join(named)}.", f"请用{'和'.join(named)}"):
        found = await session.find(text)
        assert ({each.name for each in found.candidates}, found.confident) == (set(named), False)
        answer = await session.use("find_tools", {"query": text})
        assert all(f"\n{name}(" in answer.text for name in named)


async def test_a_name_that_is_a_plain_word_counts_only_in_quotes_or_a_list(start):
    session = await (await opened(start)).session()
    assert await first(session, "convert this into a text message to a customer") == "send_sms"
    assert await first(session, "`convert` this into a text message to a customer") == "convert"
    assert set(await names(session, "convert, send_sms", limit=1)) == {"convert", "send_sms"}


async def test_find_tools_names_the_other_operations_on_the_resource(session):
    answer = await session.use("find_tools", {"query": "assignee", "limit": 1})
    named = {answer.candidates[0].name, *answer.data["others"][:4]}
    assert named == {"getTicket", "createTicket", "updateTicket", "deleteTicket", "duplicateTicket"}
    assert answer.text.endswith(", ".join(answer.data["others"]))
    assert "updateProject" in answer.data["others"]


async def test_a_tool_that_is_not_granted_is_never_named(start):
    agents = {"ann": {"grants": [{"tools": ["get*", "update*"]}]}}
    session = await (await opened(start, *API, agents=agents)).session(agent="ann")
    answer = await session.use("find_tools", {"query": "deleteTicket or getTicket", "limit": 1})
    assert "updateTicket" in answer.data["others"]
    assert "deleteTicket" not in f"{answer.text} {answer.data}"


@pytest.mark.parametrize("expose", ["auto", "search"])
async def test_runners_up_fill_the_answer_to_600_tokens(start, expose):
    wordy = taking(**{f"field_{number}": "The value of one of the entry's many fields" for number in range(14)})
    agents = {"ann": {"grants": [{"tools": ["*"]}], "expose": expose}}
    session = await (await opened(start, *({**each, "input": wordy} for each in MANY), agents=agents)).session(
        agent="ann"
    )
    answer = await session.use("find_tools", {"query": "correct the ledger"})
    assert 450 < tokens(answer.text) <= 600
    assert len(answer.data["others"]) > 20
    assert all(each.name in answer.text for each in answer.candidates)
    assert (await session.use("find_tools", {"query": "correct the ledger", "limit": 8})).text.count("\nupdate") == 8


async def test_a_confident_answer_has_siblings_and_no_runners_up(session):
    answer = await session.use("find_tools", {"query": "getProject", "limit": 1})
    assert (answer.data["confident"], answer.data["others"]) == (
        True,
        ["createProject", "updateProject", "deleteProject"],
    )


def returning(*names):
    return {"output": {"type": "object", "properties": {name: {"type": "string"} for name in names}}}


DETAILED = [
    *API,
    *operations("label", name=""),
    tool("listLabels", "Get each label"),
    tool("addLabelToTicket", "Label one ticket", effect="write"),
    tool("getAccount", "Get one account", **returning("balance")),
    tool("getAccountOwner", "Get one account owner", **returning("name")),
    tool("enableSync", "Enable sync", effect="write"),
    tool("disableSync", "Disable sync until later", effect="write"),
]


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("which labels do we have", "listLabels"),
        ("show the label", "getLabel"),
        ("create a label", "createLabel"),
        ("add the label to it", "addLabelToTicket"),
        ("turn sync off", "disableSync"),
        ("make Kim the assignee", "updateTicket"),
        ("what is my balance", "getAccount"),
    ],
)
async def test_grammar_and_result_fields_pick_among_operations(start, text, meant):
    assert await first(await (await opened(start, *DETAILED)).session(), text) == meant


async def test_a_question_is_never_confident_of_an_operation_that_changes_something(start):
    session = await (await opened(start, *API, tool("deleteStaleArchive", "Delete", effect="destructive"))).session()
    command, question = [await session.find(text) for text in ("delete stale archive", "who deleted the stale archive")]
    assert [each.candidates[0].name for each in (command, question)] == ["deleteStaleArchive"] * 2
    assert (command.confident, question.confident) == (True, False)


async def test_an_answer_that_is_not_confident_does_not_say_that_nothing_fits(session):
    answer = await session.use("find_tools", {"query": "mark the ticket as solved"})
    assert (answer.candidates[0].name, answer.data["confident"]) == ("updateTicket", False)
    assert answer.text.startswith("These are the closest tools, best first.")
