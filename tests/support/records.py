from agentreach.storage.audit import AuditQuery


async def records(reach, **filters):
    """The audit, oldest first."""
    page = await reach.audit.query(AuditQuery(limit=1000, **filters))
    return page.records if "trace_id" in filters else page.records[::-1]
