"""The sample shop: an ordinary HTTP service over a SQLite file, which knows nothing of Reach."""

import random
import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

_PRICES = {"kettle": 39, "teapot": 24, "cup": 6}
_CITIES = ("Oslo", "Lisbon", "Nairobi", "Lima", "杭州", "成都")
_SCHEMA = """
    CREATE TABLE stock (sku TEXT PRIMARY KEY, units INTEGER);
    CREATE TABLE orders (id TEXT PRIMARY KEY, customer, city, sku, units, total, status, tracking);
"""


def make_shop(file: Path, token: str) -> Starlette:
    """Creates the shop's database in `file`, and returns its application, which requires `token`."""
    _fill(file)

    def query(sql: str, values: dict[str, Any]) -> list[dict[str, Any]]:
        with closing(sqlite3.connect(file)) as database, database:
            database.row_factory = sqlite3.Row
            return [dict(row) for row in database.execute(sql, values)]

    def route(method: str, path: str, sql: str, shape: Callable[[list[Any]], Any] = lambda rows: rows[0]) -> Route:
        async def answer(request: Request) -> JSONResponse:
            if request.headers.get("authorization") != f"Bearer {token}":
                return JSONResponse({"error": "wrong token"}, 401)
            values = {**(await request.json() if await request.body() else {}), **request.path_params}
            rows = await run_in_threadpool(query, sql, values)
            return JSONResponse(shape(rows)) if rows else JSONResponse({"error": "not found, or already done"}, 404)

        return Route(path, answer, methods=[method])

    refund = "UPDATE orders SET status = 'refunded' WHERE id = :id AND status != 'refunded' RETURNING id, total, status"
    return Starlette(
        routes=[
            route("GET", "/orders", "SELECT * FROM orders", lambda rows: {"orders": rows}),
            route("GET", "/orders/{id}", "SELECT id, status, tracking FROM orders WHERE id = :id"),
            route("POST", "/orders/{id}/refund", refund),
            route("POST", "/stock/{sku}", "UPDATE stock SET units = units + :units WHERE sku = :sku RETURNING *"),
        ]
    )


def _fill(file: Path) -> None:
    pick = random.Random(1)
    orders = []
    for number in range(1, 2001):
        sku, units = pick.choice(list(_PRICES)), int(pick.paretovariate(2))
        customer, status = f"customer-{pick.randrange(300)}", pick.choice(("paid", "shipped", "delivered"))
        tracking = f"TRK{pick.randrange(10**8):08}"
        orders.append(
            (f"A{number}", customer, pick.choice(_CITIES), sku, units, units * _PRICES[sku], status, tracking)
        )
    with closing(sqlite3.connect(file)) as database, database:
        database.executescript(_SCHEMA)
        database.executemany("INSERT INTO stock VALUES (?, 40)", [(sku,) for sku in _PRICES])
        database.executemany("INSERT INTO orders VALUES (?, ?, ?, ?, ?, ?, ?, ?)", orders)
