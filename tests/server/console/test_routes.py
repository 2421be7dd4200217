import pytest

from agentreach.core.clock import DAY
from tests.support.records import records

OPERATORS = {"admin", "auditor", "approver", "metrics", "cfo"}
ADMITTED = {
    "GET /v1/admin/me": OPERATORS,
    "GET /v1/admin/unknown": OPERATORS,
    "GET /v1/admin/decisions": OPERATORS,
    "GET /v1/admin/calls": {"admin", "auditor"},
    "POST /v1/admin/tools/t/edit": {"admin"},
    "GET /v1/admin/figures": {"admin", "auditor", "metrics"},
    "GET /v1/admin/overview": {"admin", "auditor", "metrics"},
    "GET /v1/admin/agents": {"admin", "auditor"},
    "GET /v1/admin/sessions": {"admin", "auditor"},
    "GET /v1/admin/sessions/s": {"admin", "auditor"},
    "GET /v1/admin/learned": {"admin"},
    "POST /v1/admin/learned": {"admin"},
    "POST /v1/admin/learned/forget": {"admin"},
    "POST /v1/admin/playground/explain": {"admin"},
    "POST /v1/admin/playground/call": {"admin"},
}


async def test_each_route_admits_its_roles_and_no_others(serve):
    server = await serve()
    documented = (await server.api("auditor", "GET", "/openapi.json"))[1]["paths"]
    assert {route.split()[1] for route in ADMITTED if not route.endswith(("/s", "/edit"))} <= set(documented)
    for route, admitted in ADMITTED.items():
        statuses = {who: (await server.api(who, *route.split()))[0] for who in [*OPERATORS, "agent"]}
        assert {who for who, status in statuses.items() if status != 403} == admitted, route
        assert set(statuses.values()) <= {200, 403, 422}, route


@pytest.mark.parametrize(("took_effect", "replayed"), [(True, "ok"), (False, "error")])
async def test_settling_a_write_lifts_the_hold_on_its_repeat_and_is_audited(serve, took_effect, replayed):
    server = await serve()
    session = await server.reach.session("s", agent="support")
    lost = await session.call("restock", idempotency_key="k")
    assert (await session.call("restock")).status == "needs_approval"
    address, verdict = f"/v1/admin/unknown/{lost.trace_id}", {"took_effect": took_effect, "reason": "asked them"}
    assert (await server.api("auditor", "POST", address, verdict))[0] == 403
    assert [(await server.api("approver", "POST", address, verdict))[0] for _ in range(2)] == [200, 404]

    (change,) = await records(server.reach, status="change")
    assert (change["operator"], change["target"]) == ("approver", lost.trace_id)
    assert change["detail"]["took_effect"] is took_effect
    again = await session.call("restock", idempotency_key="k")
    assert again.status == replayed
    assert bool((await records(server.reach))[-1]["attempts"]) is not took_effect
    if took_effect:
        assert (await session.call("restock")).error.code == "outcome_unknown"


async def test_only_the_repeats_of_a_write_that_took_effect_are_withdrawn(serve):
    server = await serve()
    sessions = [await server.reach.session(id, agent="support") for id in ("one", "other")]
    (lost, repeat), (_, unrelated) = [[await each.call("restock") for _ in range(2)] for each in sessions]
    await server.api("approver", "POST", f"/v1/admin/unknown/{lost.trace_id}", {"took_effect": True})
    for held, state in ((repeat, "withdrawn"), (unrelated, "pending")):
        address = f"/v1/admin/approvals/{held.approval.id}"
        assert (await server.api("approver", "GET", address))[1]["state"] == state
        assert (await server.api("metrics", "GET", address))[0] == 404


async def test_calls_that_shared_a_hold_share_its_fate_after_the_hold_is_gone(serve, clock):
    server = await serve(clock=clock)
    session = await server.reach.session("s", agent="support")
    first, _ = [await session.call("delete_order") for _ in range(2)]
    await server.api("approver", "POST", f"/v1/approvals/{first.approval.id}", {"approve": True})
    clock.advance(3 * DAY)
    await server.reach.engine.store.sweep()
    _, page = await server.api("auditor", "GET", "/v1/admin/calls?status=needs_approval")
    assert [(each["fate"]["by"], each["fate"]["status"]) for each in page["records"]] == [("approver", "ok")] * 2


async def test_an_edit_of_an_old_version_is_refused_and_a_changed_method_changes_the_effect(serve):
    server = await serve()
    await server.reach.admin.register({"name": "item", "http": {"method": "GET", "url": f"{server.url}/item"}})
    definition = (await server.api("admin", "GET", "/v1/admin/tools/item"))[1]["editable"]
    definition["http"]["method"] = "DELETE"
    edit = "admin", "POST", "/v1/admin/tools/item/edit", {"version": 1, "definition": definition}
    assert [(await server.api(*edit))[0] for _ in range(2)] == [200, 409]
    assert (await server.api("admin", "GET", "/v1/admin/tools/item"))[1]["tool"]["effect"] == "destructive"


async def test_a_write_stays_in_doubt_past_the_journal_and_is_shown_to_those_who_may_settle_it(serve, clock):
    server = await serve(clock=clock)
    session = await server.reach.session()
    for tool in ("restock", "book"):
        await session.call(tool)
    for _ in range(2):
        await server.reach.engine.store.sweep()
        clock.advance(2 * DAY)
    for who, tools in {"approver": {"restock", "book"}, "cfo": {"book"}, "auditor": set()}.items():
        assert {each["tool"] for each in (await server.api(who, "GET", "/v1/admin/unknown"))[1]["records"]} == tools


async def test_a_session_that_a_client_named_has_variables_and_token_use_too(serve):
    server = await serve()
    headers = {"Authorization": "Bearer agent-key", "Reach-Session": "a/b"}
    await server.api(headers, "POST", "/v1/call", {"tool": "get_stock", "save_as": "stock"})
    _, listed = await server.api("auditor", "GET", "/v1/admin/sessions?agent=support")
    assert [session["id"] for session in listed["sessions"]] == ["a/b"]
    _, state = await server.api("auditor", "GET", "/v1/admin/sessions/a%2Fb?agent=support")
    assert {variable["name"] for variable in state["variables"]} == {"get_stock_1", "stock"}
    assert state["usage"]["raw_tokens"] > state["usage"]["shown_tokens"] > 0


async def test_the_playground_keeps_to_the_agents_grants_and_names_the_operator(serve):
    server = await serve()
    trial = {"agent": "support", "tool": "get_order", "arguments": {"id": "A1"}}
    for more, status in [({}, 403), ({"context": {"orders": ["A1"]}}, 200), ({"agent": "nobody"}, 404)]:
        assert (await server.api("admin", "POST", "/v1/admin/playground/call", trial | more))[0] == status
    assert [(each["agent"], each["operator"]) for each in await records(server.reach)] == [("support", "admin")] * 2
    assert (await server.api("admin", "POST", "/v1/admin/learned", {"text": "x", "tool": "none"}))[0] == 422


async def test_a_session_id_that_is_too_long_is_the_clients_mistake(serve):
    server = await serve(agents={"support": {"host_key": "host-key"}})
    status, refusal = await server.api("host", "PATCH", f"/v1/sessions/{'s' * 5000}", {"context": {}})
    assert (status, refusal["text"]) == (422, "A session's id has at most 256 characters.")
