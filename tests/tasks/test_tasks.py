import asyncio
import json

import aiohttp
import pytest

from agentreach import ConfigError, Work
from agentreach.storage.audit import AuditQuery
from tests.support.command import reach as command
from tests.support.command import reach_serve
from tests.support.serving import until

stores = pytest.mark.parametrize("backing", ["sqlite", "postgres"])


async def audit(reach, outcome):
    return (await reach.audit.query(AuditQuery(trace_id=outcome.trace_id))).records


async def test_a_quick_task_answers_at_once(start, export, clock):
    reach = await start(clock=clock)
    export.on(reach, task=True).release.set()
    outcome = await (await reach.session()).call("export")
    assert (outcome.status, outcome.data, outcome.task) == ("ok", {"rows": 3}, None)


@pytest.mark.parametrize("effect", ["read", "write"])
async def test_a_slow_task_is_pending_then_ends_with_one_audit_row(start, export, clock, effect):
    reach = await start(clock=clock)
    export.on(reach, effect=effect, task=True)
    session = await reach.session()
    calling = asyncio.create_task(session.call("export"))
    await export.started.wait()
    clock.advance(1)
    pending = await calling
    assert (pending.status, pending.task.state) == ("pending", "working")
    assert pending.task.id in pending.text
    assert [row["status"] for row in await audit(reach, pending)] == ["running"]
    export.release.set()
    final = await session.task(pending.task.id, wait=None)
    assert (final.data, final.text, final.task.state) == ({"rows": 3}, '{"rows":3}', "completed")
    assert [(row["status"], row["task"]) for row in await audit(reach, final)] == [("ok", pending.task.id)]


async def test_a_refused_call_never_becomes_a_task(start, export):
    reach = await start()
    export.on(reach)
    outcome = await (await reach.session()).call("export", {"month": {"a": 1}})
    assert (outcome.error.code, outcome.task) == ("invalid_params", None)


@pytest.mark.parametrize("backing", ["sqlite"])
async def test_the_result_is_redacted_cut_to_its_budget_and_stored_encrypted(start, export, tmp_path):
    reach = await start(credentials={"shop": {"bearer": "made-up-7f3a91c2"}})
    export.on(reach).result = [{"n": n, "note": "made-up-7f3a91c2"} for n in range(2000)]
    session = await reach.session()
    id = (await session.call("export", budget=200, save_as="orders")).task.id
    await export.started.wait()
    export.work.progress(1, 2, "unmistakable, with made-up-7f3a91c2")

    async def progress():
        return (await session.task(id)).task.progress

    assert (await until(progress)).message == "unmistakable, with [redacted]"
    assert "Progress: 1 of 2" in (await session.task(id)).text
    export.release.set()
    final = await session.task(id, wait=None)
    assert final.data[1999] == {"n": 1999, "note": "[redacted]"}
    assert len(final.text) < 1500
    assert (await session.read(final.handle, offset=5, limit=1)).data[0]["n"] == 5
    assert len(await session.get("orders")) == 2000
    assert not any(b"unmistakable" in file.read_bytes() for file in (tmp_path / "store").iterdir() if file.is_file())


async def test_only_its_own_caller_sees_or_cancels_a_task(start, export):
    reach = await start()
    export.on(reach, effect="read")
    own, other = await reach.session("a"), await reach.session("b")
    id = (await own.call("export")).task.id
    for attempt in (other.task(id), other.cancel(id), other.answer(id, {}), own.task("task_\0")):
        assert (await attempt).error.code == "not_found"
    assert (await own.task(id)).status == "pending"


@pytest.mark.parametrize("key", [None, "k1"])
async def test_a_repeated_write_joins_its_task_and_never_runs_twice(start, export, key):
    reach = await start()
    export.on(reach)
    session = await reach.session()
    first = await session.call("export", idempotency_key=key)
    again = await session.call("export", idempotency_key=key)
    assert again.task.id == first.task.id
    export.release.set()

    async def ended():
        return (await reach.engine.tasks.get(first.task.id, None)).state == "completed"

    await until(ended)
    assert (await session.call("export", idempotency_key=key)).data == {"rows": 3}
    assert export.runs == 1


async def test_a_write_whose_result_was_fetched_can_be_made_anew(start, export):
    reach = await start()
    export.on(reach).release.set()
    session = await reach.session()
    for _ in range(2):
        assert (await session.task((await session.call("export")).task.id, wait=None)).ok
    assert export.runs == 2


@stores
@pytest.mark.parametrize(("effect", "code"), [("read", "cancelled"), ("write", "outcome_unknown")])
async def test_another_replica_cancels_a_task_truthfully(start, export, effect, code):
    here, there = await start(), await start()
    export.on(here, effect=effect)
    pending = await (await here.session("s")).call("export")
    session = await there.session("s")
    await export.started.wait()
    await session.cancel(pending.task.id)
    final = await session.task(pending.task.id, wait=None)
    assert (final.error.code, final.error.executed, final.task.state) == (code, "unknown", "cancelled")
    assert export.ended.is_set()
    assert [row["code"] for row in await audit(there, final)] == [code]


async def test_a_write_cancelled_in_the_queue_did_not_run(start, export):
    reach = await start()
    export.on(reach, concurrency=1)
    session = await reach.session()
    await session.call("export")
    await export.started.wait()
    id = (await session.call("export", {"month": "June"})).task.id
    await session.cancel(id)
    final = await session.task(id, wait=None)
    assert (final.error.code, final.error.executed, export.runs) == ("cancelled", "no", 1)
    export.release.set()


async def test_a_task_has_sixty_seconds_in_all_whatever_its_progress(start, export, clock):
    reach = await start(clock=clock)
    export.on(reach, effect="read")
    session = await reach.session()
    id = (await session.call("export")).task.id
    await export.started.wait()
    clock.advance(59)
    export.work.progress(1)
    assert (await session.task(id)).status == "pending"
    clock.advance(1)
    final = await session.task(id, wait=None)
    assert (final.error.code, final.task.state) == ("timeout", "failed")
    clock.advance(24 * 3600)
    assert (await session.task(id)).error.code == "not_found"


async def test_an_approved_call_is_followed_by_its_approval_id(start, export):
    reach = await start()
    export.on(reach, effect="destructive")
    session = await reach.session()
    id = (await session.call("export")).approval.id
    assert (await session.cancel(id)).error.code == "conflict"
    assert (await session.approve(id)).status == "pending"
    export.release.set()
    assert (await session.task(id, wait=None)).data == {"rows": 3}


@stores
async def test_a_question_waits_for_its_answer_from_any_replica_with_the_clock_stopped(start, clock):
    here, there = await start(clock=clock), await start(clock=clock)

    @here.tool(effect="read", task=True)
    async def book(work: Work):
        """Book a room."""
        return await work.ask("Which floor?", floor={"type": "integer"})

    task = (await (await here.session("s")).call("book")).task
    ((key, question),) = task.questions.items()
    assert (task.state, question["message"]) == ("input_required", "Which floor?")
    clock.advance(120)
    session = await there.session("s")
    assert (await session.answer(task.id, {key: {"floor": 2}})).error.code == "invalid_params"
    answered = await session.answer(task.id, {key: {"action": "accept", "content": {"floor": 2}}, "other": {}})
    assert not answered.task.questions
    assert "'other'" in answered.warnings[0]
    assert (await session.task(task.id, wait=None)).data == {"floor": 2}


async def test_a_read_whose_caller_leaves_before_it_has_an_id_is_stopped(start, export, clock):
    reach = await start(clock=clock)
    export.on(reach, effect="read", task=True)
    calling = asyncio.create_task((await reach.session()).call("export"))
    await export.started.wait()
    calling.cancel()
    await until(export.ended.is_set)


@pytest.mark.parametrize(("effect", "code"), [("read", "cancelled"), ("write", "outcome_unknown")])
async def test_closing_stops_a_task_and_keeps_its_outcome(start, export, caplog, effect, code):
    reach = await start()
    export.on(reach, effect=effect, timeout=3600)
    id = (await (await reach.session("s")).call("export")).task.id
    await export.started.wait()
    await reach.close()
    final = await (await (await start()).session("s")).task(id)
    assert (final.error.code, final.task.state) == (code, "failed")
    assert "shut down" in final.text
    assert "export was stopped" in caplog.text


async def test_progress_that_cannot_be_stored_fails_the_tool_that_made_it(start):
    reach = await start()

    @reach.tool(effect="read", task={"wait": 0})
    async def muddled(work: Work):
        """Report wrongly."""
        work.progress("half")

    session = await reach.session()
    final = await session.task((await session.call("muddled")).task.id, wait=None)
    assert "done" in final.error.message


async def test_an_agent_with_too_many_tasks_is_refused_until_one_ends(start, export, monkeypatch):
    monkeypatch.setattr("agentreach.tasks.runner.MOST_RUNNING", 1)
    reach = await start()
    export.on(reach, effect="read")
    session = await reach.session()
    id = (await session.call("export")).task.id
    assert (await session.call("export")).error.code == "rate_limited"
    await session.cancel(id)
    await session.task(id, wait=None)
    assert (await session.call("export")).status == "pending"


def config(folder, delay, **tools):
    slow = {"task": {"wait": 0}, "mock": {"data": "done", "delay": delay}}
    agents = {"bot": {"key": "bot-key", "grants": [{"tools": ["*"]}]}}
    tools = {name: {**slow, "effect": effect} for name, effect in tools.items()}
    (file := folder / "reach.yaml").write_text(
        json.dumps({"routing": {"model": "none"}, "agents": agents, "tools": tools, "store": "store/reach.db"})
    )
    return file


async def test_a_task_whose_process_was_killed_ends_truthfully(start, tmp_path):
    headers = {"Authorization": "Bearer bot-key"}
    async with (
        reach_serve(config(tmp_path, 50, look="read", change="write")) as server,
        aiohttp.ClientSession(server.url, headers=headers) as client,
    ):
        survivor = await start(store=str(tmp_path / "store" / "reach.db"))
        posts = [await client.post("/v1/call", json={"tool": name}) for name in ("look", "change")]
        ids = [(await response.json())["task"]["id"] for response in posts]
        server.kill()
    for id, code in zip(ids, ("cancelled", "outcome_unknown"), strict=True):
        outcome = (await survivor.engine.tasks.wait(id, None, 20)).report.outcome
        assert (outcome.error.code, outcome.error.executed) == (code, "unknown")
        assert [row["code"] for row in await audit(survivor, outcome)] == [code]


async def test_a_write_that_ended_just_before_its_process_died_is_not_put_in_doubt(start, export):
    reach = await start()
    export.on(reach).release.set()
    session = await reach.session()
    id = (await session.call("export")).task.id
    await reach.engine.tasks.wait(id, None, 20)
    await reach.engine.store.database.change("UPDATE tasks SET state = 'working', process = ?", "0" * 16)

    outcome = await session.task(id)

    assert (outcome.status, outcome.task.state, outcome.data, export.runs) == ("ok", "completed", {"rows": 3}, 1)
    assert "Reach stopped before its result" in outcome.text


def test_a_command_waits_for_the_result(tmp_path):
    ran = command("call", "-c", config(tmp_path, 0.2, change="write"), "change", "--json")
    assert json.loads(ran.stdout)["data"] == "done"


async def test_a_command_that_approves_a_task_sees_it_through(start, tmp_path):
    file = config(tmp_path, 0.2, wipe="destructive")
    reach = await start(**json.loads(file.read_text()) | {"store": str(tmp_path / "store" / "reach.db")})
    id = (await (await reach.session(agent="bot")).call("wipe")).approval.id
    await reach.close()
    ran = await asyncio.to_thread(command, "approvals", "approve", id, "-c", file, "--json")
    assert json.loads(ran.stdout)["data"] == "done"


async def test_a_mistake_in_the_setting_is_named(start):
    with pytest.raises(ConfigError, match="Did you mean 'wait'"):
        await start(tools={"t": {"task": {"wiat": 1}, "mock": {}}})
