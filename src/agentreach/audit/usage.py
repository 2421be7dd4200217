"""A session's calls and tokens, counted from the audit, which outlasts the session's own totals."""

from agentreach.audit.stage import Audit
from agentreach.storage.audit import AuditQuery
from agentreach.storage.results import Usage
from agentreach.text.tokens import roughly

_PAGE = 250


async def recorded_usage(audit: Audit, agent: str | None, session: str, tenant: str | None, most: int) -> Usage:
    """Adds up a session's audit records.

    Args:
        audit: The audit to read.
        agent: The session's agent, or None for the owner.
        session: The session's id.
        tenant: The only tenant whose records count, if any.
        most: About how many of the latest records to read at most.
    """
    usage, query = Usage(0, 0, 0), AuditQuery(agent=agent, session=session, tenant=tenant, changes=False, limit=_PAGE)
    for _ in range(0, most, _PAGE):
        page = await audit.query(query)
        for record in (each for each in page.records if each["agent"] == agent):
            # A record with no text of its own is of a result that was shown whole.
            whole = roughly(record["result"]["size"]) if "result" in record and "shown" not in record else 0
            tokens = record.get("tokens") or {"raw": whole, "shown": whole}
            usage.calls += 1
            usage.raw_tokens += tokens["raw"]
            usage.shown_tokens += tokens["shown"]
        if page.next is None:
            break
        query.cursor = page.next
    return usage
