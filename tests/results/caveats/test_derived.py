"""Whatever is derived from a result, through any interface, has all its caveats and none of its masked values."""

import random
from contextlib import AsyncExitStack
from dataclasses import dataclass

import pytest
from mcp_types import ElicitResult

from agentreach import Reach
from agentreach.core import codec
from tests.server.mcp.support import LEGACY, MODERN, connect
from tests.support.records import records
from tests.support.serving import serving

AGENTS = {"bot": {"host_key": "host-key", "grants": [{"tools": ["*"]}]}}
CUT, HIDDEN, SKIPPED = "cut at the limit of 40 rows", "The operator hides some values", "is not a number"
MASKED_VALUE = "ssn-0"


@dataclass
class Seen:
    """What an interface gave for one request."""

    to_model: str
    to_program: str
    to_approver: str | None
    trace_id: str
    everything: str


class Sdk:
    """A session, local or remote."""

    def __init__(self, session):
        self.session = session

    async def use(self, name, arguments, **options):
        first = outcome = await self.session.use(name, arguments, **options)
        if first.approval:
            outcome = await self.session.approve(first.approval.id)
        assert outcome.ok, outcome.text
        asked = first.approval and " ".join(first.approval.warnings)
        return Seen(outcome.text, " ".join(outcome.warnings), asked, outcome.trace_id, f"{first} {outcome}")


class Mcp:
    """The official client. Its model reads `structuredContent` when there is any, as Claude Code's does."""

    client = asked = None

    async def accept(self, context, params):
        self.asked = params.message
        return ElicitResult(action="accept", content={})

    async def use(self, name, arguments, **options):
        self.asked = None
        keys = {"save_as": "saveAs", "budget": "budget", "idempotency_key": "idempotencyKey"}
        meta = {f"agentreach/{keys[option]}": value for option, value in options.items() if value}
        result = await self.client.call_tool(name, arguments, meta=meta)
        assert not result.is_error, result.content
        structured, facts = result.structured_content, result.meta
        shown = result.content[0].text if structured is None else codec.as_json(structured)
        warnings = " ".join(facts.get("agentreach/warnings", ()))
        return Seen(shown, warnings, self.asked, facts["agentreach/traceId"], f"{result} {self.asked}")


@pytest.fixture
async def world(opened, ledger):
    """A Reach, and every interface to one of its sessions."""
    ledger["mask"] = [{"fields": ["ssn"]}]
    reach = await opened(agents=AGENTS)
    async with AsyncExitStack() as stack:
        url = await stack.enter_async_context(serving(reach))
        local = await reach.session("s", agent="bot")
        remote = await stack.enter_async_context(Reach.connect(url, key="host-key"))
        yield reach, url, await local.token(), [Sdk(local), Sdk(await remote.session("s"))]


def derivation(chance, source, name):
    """Chooses a way to make the variable `name` from the rows at `source`.

    Returns:
        The tool, its arguments and options, the reference to the new rows, and the facts that the step adds.
    """
    query = chance.choice([{}, {"limit": 30}, {"sort": "id"}, {"filter": "amount > 1 OR id = 0"}])
    added = {SKIPPED} if "filter" in query else set()
    options = {"save_as": name, "budget": chance.choice([None, 20, 150])}
    way = chance.choice(["read", "echo", "store", "publish", "replay", "plan", "plan"])
    if way == "read":
        return "read_result", {"handle": source, **query}, options, name, added
    # A write may not be given a placeholder, so the masked field stays behind.
    taken = {**query, "fields": "id, amount"}
    if way == "plan":
        last = {"id": "b", "tool": chance.choice(["echo", "store", "publish"])}
        steps = [
            {"id": "a", "tool": "echo", "arguments": {"value": {"$from": source, "fields": "id, amount"}}},
            last | {"arguments": {"value": {"$from": "a.value", **taken}}},
        ]
        return "run_plan", {"steps": steps}, options, f"{name}.b.value", added
    if way == "replay":
        way, options["idempotency_key"] = "store", name
    return way, {"value": {"$from": source, **(query if way == "echo" else taken)}}, options, f"{name}.value", added


@pytest.mark.parametrize("seed", range(4))
async def test_whatever_is_derived_has_every_caveat_and_no_masked_value(world, office, seed):
    reach, url, token, interfaces = world
    chance = random.Random(seed)
    async with AsyncExitStack() as stack:
        for revision in (MODERN, LEGACY):
            interfaces.append(mcp := Mcp())
            mcp.client = await stack.enter_async_context(connect(url, revision, token, elicitation_callback=mcp.accept))
        await chance.choice(interfaces).use("ledger", {}, save_as="rows")
        facts_of = {"rows": {CUT, HIDDEN}}
        for number in range(25):
            source = chance.choice([*list(facts_of)[-3:], "rows"])
            name, arguments, options, made, added = derivation(chance, source, f"v{number}")
            facts = facts_of[made] = facts_of[source] | added
            for _ in range(2 if "idempotency_key" in options else 1):
                seen = await chance.choice(interfaces).use(name, arguments, **options)
                recorded = str(await records(reach, trace_id=seen.trace_id))
                places = [seen.to_model, seen.to_program, recorded]
                places += [] if seen.to_approver is None else [seen.to_approver]
                assert not [(fact, place) for fact in facts for place in places if fact not in place], arguments
                assert MASKED_VALUE not in f"{seen.everything} {recorded}"
    assert office.sent
    assert MASKED_VALUE not in str(office.sent)
