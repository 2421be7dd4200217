"""Which arguments recorded calls gave. It is read from the audit table, so a call pays nothing for it."""

from agentreach.core import codec
from agentreach.storage.store import Store

_SEARCHED = 20_000
"""The audit table has no index by tool, so only its newest rows are looked through."""
_SAMPLE = 100


async def given_arguments(store: Store, agent: str | None, tool: str) -> list[set[str]]:
    """The argument names of each of an agent's latest successful calls to a tool."""
    rows = await store.database.read(
        f"SELECT detail FROM audit WHERE seq > (SELECT MAX(seq) FROM audit) - {_SEARCHED} "
        f"AND tool = ? AND status = 'ok' AND COALESCE(agent, '') = ? ORDER BY seq DESC LIMIT {_SAMPLE}",
        tool,
        agent or "",
    )
    calls = (codec.decode(detail).get("arguments") for (detail,) in rows)
    return [set(arguments) for arguments in calls if isinstance(arguments, dict)]
