"""The tour. Every answer that it prints comes from a real call."""

import textwrap

import click

from agentreach.core.outcome import Outcome
from agentreach.reach import Reach
from agentreach.storage.audit import AuditQuery


async def tour(reach: Reach) -> None:
    support = await reach.session("visitor", agent="support", context={"order_ids": ["A1", "A2"]})
    manager = await reach.session("back-office", agent="manager")

    _scene("An agent says what it needs, in English or Chinese")
    for request in ("where is my parcel?", "查一下水壶的库存"):
        _step(f"find {request}", (await support.find(request)).candidates[0].name)
    _show("ask what is the status of order A1?", await support.ask("what is the status of order A1?"))

    _scene("The host says whose orders these are, and the model cannot widen that")
    _show("query_order A7, another customer's", await support.call("query_order", {"order_id": "A7"}))
    _show("list_orders, which was not granted", await support.call("list_orders"))

    _scene("A refund waits for a person")
    held = await support.call("refund_order", {"order_id": "A2"})
    _show("refund_order A2", held)
    assert held.approval
    _show("the host approves", await support.approve(held.approval.id))

    _scene("A mangled argument is repaired openly, and a retry does not write twice")
    restock = {"sku": "kettle", "units": "10"}
    for label in ('restock kettle, units "10"', "the same again, with the same idempotency key"):
        _show(label, await manager.call("restock", restock, idempotency_key="delivery-1"))
    _show("stock_level kettle, which was 40", await manager.call("stock_level", {"sku": "kettle"}))

    _scene("A large result is shaped around the question, and the rest is one query away")
    question = "which order has the largest total?"
    orders = await manager.call("list_orders", intent=question, budget=400)
    _show(f"list_orders ({len(orders.payload()):,} bytes): {question}", orders)

    _scene("A plan makes several calls in one turn, and the data between them stays out of the model's context")
    first = {"id": "first", "tool": "query_order", "arguments": {"order_id": {"$from": "listing.orders[0].id"}}}
    _show("list_orders, then query_order", await manager.run([{"id": "listing", "tool": "list_orders"}, first]))

    _scene("Every call is on record, refused ones too")
    for record in reversed((await reach.audit.query(AuditQuery())).records):
        click.echo(f"  {record['agent']:8} {record['tool']:13} {record['code'] or record['status']}")


def _scene(title: str) -> None:
    click.secho(f"\n{title}", bold=True)


def _show(action: str, outcome: Outcome) -> None:
    _step(action, outcome.text, {"ok": "green", "error": "red"}.get(outcome.status, "yellow"))


def _step(action: str, answer: str, colour: str = "green") -> None:
    click.echo(f"  > {action}")
    click.secho(textwrap.indent(answer, "    "), fg=colour)
