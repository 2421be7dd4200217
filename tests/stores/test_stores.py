import json
import shutil
from pathlib import Path

import pytest

from agentreach import Reach
from agentreach.storage.audit import AuditQuery
from agentreach.testing import FakeClock
from tests.stores.make import CONFIG


@pytest.mark.parametrize("name", sorted(store.parent.name for store in CONFIG.parent.glob("*/reach.db")) or ["missing"])
async def test_a_store_written_by_an_earlier_version_opens_whole(name, tmp_path):
    folder = Path(shutil.copytree(CONFIG.parent / name, tmp_path / name))
    kept = json.loads((folder / "contents.json").read_text())
    async with Reach.from_file(CONFIG, clock=FakeClock(kept["now"] + 60), store=str(folder / "reach.db")) as reach:
        records = (await reach.audit.query(AuditQuery())).records
        assert all(old.items() <= new.items() for old, new in zip(kept["audit"], records, strict=True))
        assert "admin" in reach.identity.by_key(kept["admin_key"]).roles
        assert (await reach.identity.authenticate(kept["token"])).caller.session == "user-42"

        session = await reach.session("user-42", agent="support")
        assert session.context == {"order_ids": ["A1", "A2"]}
        assert (await session.get("city"), await session.get("recent.1.total")) == ("Zürich 苏黎世", 35)
        assert (await session.read(kept["handle"], limit=1)).data == [{"id": "A1", "total": 20}]
        assert (await session.find("where is my parcel")).candidates[0].name == "orders"

        # Stores of version 0.1 have no users.
        if "user" in kept:
            caller = (await reach.session("with-a-user", agent="support")).caller
            assert [caller.user, caller.tenant] == kept["user"]

        replayed = await session.call("note", idempotency_key="once")
        assert (replayed.data, "nothing ran now" in replayed.warnings[0]) == ("noted", True)
        assert (await session.approve(kept["held"])).data == "refunded"
        plan = await session.approve(kept["plan"])
        assert (plan.data["n"], plan.data["r"]) == ("noted", "refunded")
        notes = (await reach.audit.query(AuditQuery(tool="note"))).records
        assert sum(len(record["attempts"]) for record in notes) == 2

        assert (await (await reach.session()).call("ping")).data == "two"
        await reach.admin.rollback("ping")
        assert (await (await reach.session()).call("ping")).data == "one"
