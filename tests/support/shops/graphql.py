"""The shop as a GraphQL server, run by graphql-core."""

from aiohttp import web
from graphql import build_schema, graphql

from tests.support.shops import Shop

SDL = """
scalar Long
enum Status { OPEN PAID }
input Filter { status: Status, or: [Filter!] }
type Item { text: String, number: Long }
type Customer { name: String, ssn: String }
type Order { id: ID!, status: Status, note: String, customer: Customer }
type PageInfo { hasNextPage: Boolean!, endCursor: String }
type Orders { nodes: [Order!]!, totalCount: Int, pageInfo: PageInfo! }
type Payload { order: Order, clientMutationId: String }
union Found = Order | Customer
type Query {
  echo(text: String, number: Long): Item
  refuse(text: String, number: Long): Item
  stall(text: String, number: Long): Item
  big(text: String, number: Long): String
  "One order."
  order(id: ID!): Order
  orders(first: Int = 1, after: String, filter: Filter): Orders!
  search: [Found!]
  refund: Int
}
type Mutation { addNote(id: ID!, note: String): Payload, deleteOrder(id: ID!): Boolean }
"""
SCHEMA = build_schema(SDL)
ANN = {"__typename": "Customer", "name": "Ann", "ssn": "078-05-1120"}


def _fail(*_, **__):
    raise LookupError("no such order")


def _order(id, note=None):
    return {"__typename": "Order", "id": id, "status": "OPEN", "note": _fail if id == "13" else note, "customer": ANN}


def _orders(_, first, after="0", filter=None):
    end = min(int(after) + first, 2)
    nodes = [_order(str(number + 1)) for number in range(int(after), end)]
    return {"nodes": nodes, "totalCount": 2, "pageInfo": {"hasNextPage": end < 2, "endCursor": str(end)}}


class GraphQlShop(Shop):
    def __init__(self):
        super().__init__()
        self.bodies = []

    async def __call__(self, request):
        self.requests.append(request.headers)
        self.bodies.append(body := await request.json())
        root = {
            "echo": lambda _, **item: item,
            "refuse": _fail,
            "stall": lambda _, **item: self.stall(),
            "big": lambda _, text, number: "x" * number,
            "order": lambda _, id: _order(id),
            "orders": _orders,
            "search": [_order("1"), ANN],
            "addNote": lambda _, id, note: {"order": _order(id, note)},
        }
        result = await graphql(SCHEMA, body["query"], root, variable_values=body.get("variables"))
        return web.json_response(result.formatted)
