import pytest
from aiohttp import web

from tests.support.serving import until, upstream

ID = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
POLL = {"tool": "job", "arguments": {"id": "job.id"}, "result": "output", "every": 0.01, "cancel": "halt"}


@pytest.fixture
async def service(start):
    """`await service(*answers)` gives a session on a back end whose job answers so, the last for ever."""
    seen, script = [], []

    async def handle(request):
        seen.append(f"{request.method} {request.path}")
        if request.method == "POST":
            return web.json_response({"job": {"id": "j1"}}, status=202)
        answer = script.pop(0) if len(script) > 1 else script[0]
        return web.Response(status=answer) if isinstance(answer, int) else web.json_response(answer)

    async def service(*answers, granted="*", poll=POLL, **sections):
        script.extend(answers)
        tools = {
            "render": {"task": {"wait": 0, "poll": poll}, "http": {"method": "POST", "url": f"{url}/jobs"}},
            "job": {"input": ID, "retry": 0, "http": {"method": "GET", "url": f"{url}/jobs/{{id}}"}},
            "halt": {"input": ID, "http": {"method": "POST", "url": f"{url}/halt/{{id}}"}},
        }
        reach = await start(tools=tools, agents={"bot": {"grants": [{"tools": [granted]}]}}, **sections)
        return await reach.session(agent="bot"), seen

    async with upstream(handle) as url:
        yield service


async def finished(session):
    return await session.task((await session.call("render")).task.id, wait=None)


async def test_a_job_is_started_once_and_polled_through_an_outage_to_its_result(service):
    session, seen = await service({"status": "queued"}, 503, {"status": "DONE", "output": {"pages": 4}})
    assert (await finished(session)).data == {"pages": 4}
    assert seen == ["POST /jobs", *["GET /jobs/j1"] * 3]


async def test_a_failed_job_is_an_error_that_quotes_the_back_end(service):
    session, _ = await service({"status": "failed", "reason": "no fonts"})
    error = (await finished(session)).error
    assert (error.code, error.executed) == ("upstream_error", "yes")
    assert "no fonts" in error.message


async def test_a_job_that_cannot_be_followed_is_of_unknown_outcome(service):
    session, _ = await service(404)
    final = await finished(session)
    assert final.error.code == "outcome_unknown"
    assert "j1" in final.text


async def test_a_job_that_never_ends_is_given_up_and_named(service, clock):
    session, seen = await service({"status": "running"}, clock=clock)
    id = (await session.call("render")).task.id
    await until(lambda: len(seen) > 1)
    clock.advance(60)
    final = await session.task(id, wait=None)
    assert final.error.code == "outcome_unknown"
    assert 'job {"id":"j1"}' in final.text
    assert seen.count("POST /jobs") == 1


async def test_cancelling_stops_the_job_at_the_back_end(service):
    session, seen = await service({"status": "running"})
    id = (await session.call("render")).task.id
    await until(lambda: len(seen) > 1)
    await session.cancel(id)
    assert (await session.task(id, wait=None)).task.state == "cancelled"
    assert "POST /halt/j1" in seen


async def test_no_job_starts_that_its_caller_may_not_poll(service):
    session, seen = await service({}, granted="render")
    error = (await finished(session)).error
    assert (error.code, error.executed, seen) == ("forbidden", "no", [])


async def test_an_answer_with_no_job_id_is_delivered_with_a_warning(service):
    session, _ = await service({}, poll={**POLL, "arguments": {"id": "ticket"}})
    final = await finished(session)
    assert final.data == {"job": {"id": "j1"}}
    assert "ticket" in final.warnings[0]
