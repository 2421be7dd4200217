"""A shop's back end. It checks nothing about who is asking: reach.yaml does."""

from agentreach import tool

ORDERS = {
    "A1": {"customer": "c1", "item": "kettle", "status": "delivered"},
    "A2": {"customer": "c1", "item": "teapot", "status": "shipped"},
    "B1": {"customer": "c2", "item": "lamp", "status": "shipped"},
}


@tool(effect="read")
def list_orders(customer: str) -> list[str]:
    """The ids of the customer's orders."""
    return [id for id, order in ORDERS.items() if order["customer"] == customer]


@tool(effect="read")
def query_order(order_id: str) -> dict[str, str]:
    """The item and status of one order."""
    return ORDERS[order_id]


@tool(effect="destructive")
def refund_order(order_id: str) -> dict[str, str]:
    """Refund one order in full."""
    ORDERS[order_id]["status"] = "refunded"
    return ORDERS[order_id]
