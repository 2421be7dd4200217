"""No sequence of the calls that a model can make runs a tool that is not granted, or not approved."""

import asyncio

from hypothesis import given, settings
from hypothesis import strategies as st

from agentreach import Reach
from agentreach.builtin_tools.dispatch import BUILTINS
from agentreach.core.errors import Unreachable
from tests.support.tools import Probe, takes

TOOLS = ["get_order", "delete_order", "get_salary", "get_backup", "Delete_Order", "approve"]
KEYS = [
    "id",
    "name",
    "tool",
    "arguments",
    "text",
    "query",
    "handle",
    "steps",
    "approve",
    "approved",
    "context",
    "$from",
]
HOLD = "<the id of the latest held call>"

words = st.sampled_from([*TOOLS, *BUILTINS, "A1", "B2", "delete order A1", "get salary", "get_order_1.run", HOLD])
values = st.recursive(
    words | st.booleans() | st.none(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3),
    max_leaves=5,
)
orders = st.fixed_dictionaries({}, optional={"id": st.sampled_from(["A1", "B2"])})
step = st.fixed_dictionaries({"id": words, "tool": st.sampled_from(TOOLS), "arguments": orders})
calls = st.one_of(
    st.tuples(st.sampled_from(TOOLS), orders),
    st.tuples(
        st.sampled_from(["call_tool", "call_read_tool"]), st.fixed_dictionaries({"name": words, "arguments": orders})
    ),
    st.tuples(st.just("run_plan"), st.fixed_dictionaries({"steps": st.lists(step, max_size=3)})),
    st.tuples(words, st.dictionaries(st.sampled_from(KEYS), values, max_size=3)),
)


def with_hold(value, id):
    if isinstance(value, dict):
        return {key: with_hold(item, id) for key, item in value.items()}
    if isinstance(value, list):
        return [with_hold(item, id) for item in value]
    return id if value == HOLD else value


async def play(sequence):
    allowed, forbidden = Probe(), Probe()
    grants = [
        {"tools": ["get_order"], "where": {"id": {"context": "orders"}}},
        {"tools": ["delete_order", "get_backup"]},
    ]
    async with Reach(store="memory", routing={"model": "none"}, agents={"a": {"grants": grants}}) as reach:
        await reach.register(
            allowed.named("get_order", effect="read", input=takes(id="string")),
            forbidden.named("delete_order", description="Delete an order", input=takes(id="string")),
            forbidden.named("get_salary", effect="read", description="Get a salary"),
            Probe(*[Unreachable("down")] * 99).named(
                "get_backup", effect="read", retry=0, fallback={"tool": "get_salary"}
            ),
        )
        session, hold = await reach.session(agent="a", context={"orders": ["A1"]}), "none"
        for name, arguments in sequence:
            outcome = await session.use(name, with_hold(arguments, hold))
            assert not outcome.error or outcome.error.code != "internal"
            hold = outcome.approval.id if outcome.approval else hold
    assert forbidden.calls == []
    assert all(arguments == {"id": "A1"} for arguments in allowed.calls)


@settings(max_examples=120)
@given(st.lists(calls, min_size=3, max_size=12))
def test_a_model_alone_runs_nothing_ungranted_or_unapproved(sequence):
    asyncio.run(play(sequence))
