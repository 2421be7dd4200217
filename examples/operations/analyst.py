"""A read-only log analyst finds a fault that it may not fix, and delegates.

python examples/operations/analyst.py
"""

import asyncio
from pathlib import Path

from agentreach import Reach
from agentreach.storage.audit import AuditQuery


async def main() -> None:
    async with Reach.from_file(Path(__file__).parents[1] / "reach.yaml") as reach:
        analyst = await reach.session("incident-7", agent="log_analyst", context={"tunable": ["pool_size"]})

        errors = await analyst.call("search_logs", {"level": "error"}, intent="Why is checkout slow?")
        print(f"Found {len(errors.data)} errors: {errors.data[0]['message']}")

        refused = await analyst.call("set_setting", {"name": "pool_size", "value": 50})
        print(f"Changing the setting itself: {refused.error.code}")

        brief = {"goal": "Stop the connection pool from running out", "data": {"errors": {"$from": errors.handle}}}
        delegated = await analyst.call("config_agent", brief)
        print(f"Delegated: {delegated.data}, and {delegated.approval.tool} waits for a person")

        # This program is the host. A real one would ask its user here.
        print(f"Approved: {(await analyst.approve(delegated.approval.id)).status}")

        print("\nThe record:")
        for outcome in (errors, refused, delegated):
            for row in (await reach.audit.query(AuditQuery(trace_id=outcome.trace_id))).records:
                print(
                    f"{'  ' * len(row.get('chain', []))}{row['agent']} -> {row['tool']}: {row['code'] or row['status']}"
                )


if __name__ == "__main__":
    asyncio.run(main())
