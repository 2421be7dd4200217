"""What counts as a repeat, and how its answer is told apart from a fresh one."""

import asyncio
from decimal import Decimal

import pytest

from agentreach.approvals.approver import Approver
from agentreach.core import codec
from agentreach.core.clock import DAY
from agentreach.core.errors import Declined, Interrupted
from agentreach.testing import FakeClock
from tests.support.tools import Probe

OPERATOR = Approver("Ada", "console", roles=["approver"])
DEFAULTS = {
    "type": "object",
    "properties": {
        "n": {"default": 1},
        "rows": {"type": "array", "items": {"type": "object", "properties": {"unit": {"default": "kg"}}}},
    },
    "additionalProperties": True,
}


class SettableClock(FakeClock):
    """A clock whose time of day can be set, as a system's can, while no time passes."""

    ahead = 0

    def now(self):
        return super().now() + self.ahead


@pytest.fixture
def project(start):
    """Opens a Reach whose tool `test` is the probe, beside a write `edit` and a read `look`."""

    async def project(probe, clock=None, edit=None, **settings):
        reach = await start(clock=clock)
        others = (edit or Probe()).named("edit"), Probe().named("look", effect="read")
        await reach.register(probe.named("test", **settings), *others)
        return reach, await reach.session("s")

    return project


async def cancel(work, probe, *, finish=True):
    """Leaves a call while the probe serves it."""
    probe.blocked()
    call = asyncio.create_task(work)
    await probe.entered.wait()
    call.cancel()
    await asyncio.wait([call])
    if finish:
        probe.release.set()


def is_replay(outcome, beginning="This call already ran"):
    first = outcome.caveats[0]
    return first.kind == "replayed" and first.message.startswith(beginning) and outcome.text.startswith(first.message)


@pytest.mark.parametrize("budget", [None, 1, 30])
async def test_a_replay_begins_by_saying_so_whatever_the_budget(project, clock, budget):
    reach, session = await project(probe := Probe(), clock)
    await cancel(session.call("test"), probe)
    await reach.engine.pipeline.shield.drain()
    clock.advance(42)
    await session.call("look")
    outcome = await session.call("test", budget=budget)
    assert is_replay(outcome, "This call already ran 42 seconds ago, and nothing ran now.")
    assert outcome.text.count("Repeat it only if it should happen again.") == 1
    assert (await session.call("test")).text == '{"run":2}'


@pytest.mark.parametrize("finish", [True, False])
@pytest.mark.parametrize("settings", [{}, {"task": {"wait": 0}}])
async def test_after_another_write_the_repeat_is_held_until_a_person_runs_it(project, finish, settings):
    _, session = await project(probe := Probe().blocked(), **settings)
    if settings:
        await session.call("test")
        await probe.entered.wait()
    else:
        await cancel(session.call("test"), probe, finish=False)
    if finish:
        probe.release.set()
    await session.call("edit")
    held = await session.call("test")
    assert "before your latest write" in held.approval.reason
    assert (await session.call("test")).approval.id == held.approval.id
    probe.release.set()
    await session.approve(held.approval.id)
    assert (await session.task(held.approval.id, wait=None)).data == {"run": 2}


async def test_once_the_held_repeat_has_run_the_next_call_is_a_new_one(project):
    _, session = await project(probe := Probe())
    await cancel(session.call("test"), probe)
    await session.call("edit")
    await session.approve((await session.call("test")).approval.id)
    assert (await session.call("test")).data == {"run": 3}


async def test_a_write_that_was_earlier_declined_or_someone_elses_does_not_hold_the_repeat(project):
    reach, session = await project(probe := Probe(), edit=Probe(None, Declined("no")))
    await session.call("edit")
    await cancel(session.call("test"), probe)
    await session.call("edit")
    await (await reach.session("t")).call("edit")
    assert is_replay(await session.call("test"))


@pytest.mark.parametrize("backing", ["sqlite", "postgres"])
async def test_a_write_in_another_process_or_in_a_plan_holds_the_repeat(project):
    (_, session), (_, elsewhere) = await project(probe := Probe()), await project(Probe())
    await cancel(session.call("test"), probe)
    await elsewhere.run([{"tool": "edit"}])
    assert (await session.call("test")).status == "needs_approval"


async def test_a_tool_that_is_safe_to_repeat_just_runs(project):
    _, session = await project(probe := Probe(), idempotency="safe")
    await cancel(session.call("test"), probe)
    outcome = await session.call("test")
    assert (outcome.data, outcome.caveats) == ({"run": 2}, [])


async def test_a_safe_tool_that_was_approved_elsewhere_needs_no_second_approval(project):
    reach, session = await project(Probe(), idempotency="safe", confirm=True)
    await reach.engine.approvals.decide((await session.call("test")).approval.id, True, OPERATOR)
    assert is_replay(await session.call("test"))


async def test_a_plan_is_replayed_despite_its_own_writes_and_held_after_another(project):
    _, session = await project(probe := Probe())
    steps = [{"id": "e", "tool": "edit"}, {"id": "t", "tool": "test", "after": ["e"]}]
    await cancel(session.run(steps), probe)
    assert is_replay(await session.run(steps))
    probe.entered.clear()
    await cancel(session.run(steps), probe)
    await session.call("edit", {"other": True})
    assert (await session.run(steps)).status == "needs_approval"


@pytest.mark.parametrize("edited", [False, True])
async def test_a_plan_that_ended_on_an_approval_elsewhere_is_replayed_or_held(project, edited):
    reach, session = await project(probe := Probe(), confirm=True)
    held = await session.run([{"tool": "test"}])
    assert is_replay(await session.run([{"tool": "test"}]), "This plan already started")
    await reach.engine.approvals.decide(held.approval.id, True, OPERATOR)
    if edited:
        await session.call("edit")
    again = await session.run([{"tool": "test"}])
    assert "latest write" in again.approval.reason if edited else is_replay(again, "This plan already ran")
    assert len(probe.calls) == 1


async def test_a_rejoined_task_and_a_cached_read_say_that_nothing_ran(project):
    reach, session = await project(probe := Probe().blocked(), task={"wait": 0})
    await reach.register(Probe().named("rate", effect="read", cache=60))
    assert (await session.call("test")).caveats == (await session.call("rate")).caveats == []
    assert is_replay(await session.call("test"), "This call already started")
    assert is_replay(await session.call("rate"))
    probe.release.set()


@pytest.mark.parametrize("plan", [False, True])
async def test_an_approved_outcome_is_a_replay_from_its_second_delivery(project, plan):
    reach, session = await project(Probe(), confirm=True)
    held = await (session.run([{"tool": "test"}]) if plan else session.call("test"))
    await reach.engine.approvals.decide(held.approval.id, True, OPERATOR)
    assert (await session.task(held.approval.id)).caveats == []
    assert is_replay(await session.task(held.approval.id))


@pytest.mark.parametrize(("settings", "key"), [({}, "k"), ({"effect": "read", "cache": 60}, None)])
async def test_a_replay_repeats_the_first_outcomes_caveats(project, settings, key):
    _, session = await project(Probe(), mask=[{"fields": ["run"]}], **settings)
    first, again = [await session.call("test", idempotency_key=key) for _ in range(2)]
    assert [caveat.kind for caveat in again.caveats] == ["replayed", "hidden"]
    assert again.caveats[1:] == first.caveats


async def test_a_call_that_takes_a_replayed_input_does_not_begin_like_a_replay(project):
    _, session = await project(Probe())
    for _ in range(2):
        await session.call("test", idempotency_key="k", save_as="tested")
    outcome = await session.call("edit", {"n": {"$from": "tested.run"}})
    assert (outcome.text.startswith('{"run":1}'), outcome.caveats[0].kind) == (True, "replayed")


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ({"d": 10}, {"d": 10.0}, True),
        ({"d": [Decimal("1E+1")]}, {"d": [10]}, True),
        ({"d": -0.0}, {"d": 0}, True),
        ({"d": 10**40}, {"d": 1e40}, True),
        ({"d": Decimal("0.12345678901234567890100")}, {"d": Decimal("0.123456789012345678901")}, True),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}, True),
        ({"d": "caf\u00e9"}, {"d": "cafe\u0301"}, True),
        ({}, {"n": 1.0}, True),
        ({"rows": [{"unit": "kg"}]}, {"rows": [{}]}, True),
        ({}, {"n": True}, False),
        ({"d": 10}, {"d": "10"}, False),
        ({"d": 2**53}, {"d": 2**53 + 1}, False),
        ({"d": 10**40}, {"d": 10**40 + 1}, False),
        ({"d": "x2"}, {"d": "x\u00b2"}, False),
        ({"d": [1, 2]}, {"d": [2, 1]}, False),
    ],
)
async def test_a_write_in_doubt_holds_every_spelling_of_itself_and_nothing_else(project, first, second, same):
    _, session = await project(Probe(Interrupted("lost")), input=DEFAULTS)
    await session.call("test", first)
    assert (await session.call("test", second)).status == ("needs_approval" if same else "ok")


async def test_another_name_for_the_tool_or_a_reference_to_the_value_is_the_same_call(start):
    reach = await start()
    await reach.register(Probe(Interrupted("lost")).named("shop.pay"))
    session = await reach.session("s")
    await session.set("amount", 10.0)
    await session.call("shop.pay", {"d": 10})
    alias = reach.engine.registry.named("shop.pay").wire_name
    assert alias != "shop.pay"
    assert (await session.call(alias, {"d": {"$from": "amount"}})).status == "needs_approval"


async def test_a_plan_in_doubt_is_held_from_its_first_step_however_it_is_spelled(project):
    _, session = await project(Probe(Interrupted("lost")), edit=(edit := Probe()), input=DEFAULTS)
    for arguments in ({}, {"n": 1}):
        await session.run([{"id": "e", "tool": "edit"}, {"tool": "test", "arguments": arguments, "after": ["e"]}])
    assert len(edit.calls) == 1


async def test_an_entry_with_the_hash_of_the_arguments_as_spelled_still_matches(project):
    reach, session = await project(Probe(Interrupted("lost")))
    await session.call("test", {"d": 10.0}, idempotency_key="k")
    spelled = codec.digest([session.caller.scope, "test", {"d": 10.0}])
    await reach.engine.store.database.change(
        "UPDATE journal SET fingerprint = ?, scope = NULL, sent_ns = NULL", spelled
    )
    assert (await session.call("test", {"d": 10.0}, idempotency_key="k")).error.code == "outcome_unknown"
    assert (await session.call("test", {"d": 10.0})).status == "needs_approval"


@pytest.mark.parametrize("jump", [3600, 3 * DAY])
@pytest.mark.parametrize(("backing", "restart"), [("sqlite", False), ("sqlite", True), ("postgres", False)])
async def test_a_jump_of_the_clock_ends_no_doubt_key_or_undelivered_outcome(project, jump, restart):
    clock, probe = SettableClock(), Probe(Interrupted("lost"))
    reach, session = await project(probe, clock)
    await session.call("test", {"n": "doubt"})
    await session.call("test", {"n": "keyed"}, idempotency_key="k")
    probe.entered.clear()
    await cancel(session.call("test", {"n": "left"}), probe)
    await reach.engine.pipeline.shield.drain()
    if restart:
        await reach.close()
    clock.ahead = jump
    if restart:
        reach, session = await project(probe, clock)
    await reach.engine.store.sweep()
    assert is_replay(await session.call("test", {"n": "left"}))
    assert is_replay(await session.call("test", {"n": "keyed"}, idempotency_key="k"))
    clock.advance(599)
    assert (await session.call("test", {"n": "doubt"})).status == "needs_approval"
    clock.advance(2)
    assert (await session.call("test", {"n": "doubt"})).ok


async def test_a_doubt_lasts_ten_minutes_from_when_a_crash_is_discovered(project, clock):
    reach, session = await project(probe := Probe(Interrupted("lost")), clock)
    await session.call("test")
    await reach.engine.store.database.change("UPDATE journal SET state = 'sent', outcome = NULL")
    await reach.close()
    clock.advance(3600)
    _, session = await project(probe, clock)
    assert (await session.call("test")).status == "needs_approval"
