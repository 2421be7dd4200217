"""Writes a store for later versions to open: `python -m tests.stores.make tests/stores/NAME`.

A store that is kept here is never made again, since it stands for those that users have.
"""

import asyncio
import json
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from agentreach import Reach
from agentreach.storage.audit import AuditQuery
from agentreach.testing import FakeClock

CONFIG = Path(__file__).with_name("reach.yaml")
PLAN = [
    {"id": "n", "tool": "note"},
    {"id": "o", "tool": "orders"},
    {"id": "r", "tool": "refund", "arguments": {"order": "A2"}},
]


async def fill(reach):
    """Gives the names that a test needs to find it all again."""
    for answer in ("one", "two"):
        await reach.admin.register({"name": "ping", "description": "Ping", "effect": "read", "mock": {"data": answer}})
    session = await reach.session("user-42", agent="support", context={"order_ids": ["A1", "A2"]})
    await session.set("city", "Zürich 苏黎世")
    await session.feedback("where is my parcel", tool="orders")
    orders = await session.call("orders", save_as="recent", budget=10)
    await session.call("note", idempotency_key="once")
    await session.call("refund", {"order": "B9"})
    await reach.session("with-a-user", agent="support", user="u-7", tenant="acme")
    return {
        "user": ["u-7", "acme"],
        "now": reach.engine.clock.now(),
        "handle": orders.handle,
        "held": (await session.call("refund", {"order": "A1"})).approval.id,
        "plan": (await session.run(PLAN)).approval.id,
        "token": await session.token(),
        "admin_key": await reach.identity.first_admin_key(),
    }


async def write(store):
    async with Reach.from_file(CONFIG, clock=FakeClock(), store=str(store)) as reach:
        names = await fill(reach)
        return names | {"audit": (await reach.audit.query(AuditQuery())).records}


def main(folder):
    folder.mkdir()
    with TemporaryDirectory() as scratch:
        store = Path(scratch, "reach.db")
        names = asyncio.run(write(store))
        with closing(sqlite3.connect(store)) as database:
            database.execute("PRAGMA page_size=1024")
            database.execute("VACUUM INTO ?", [str(folder / "reach.db")])
        shutil.copyfile(f"{store}.key", folder / "reach.db.key")
    (folder / "contents.json").write_text(json.dumps(names, indent=1) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
