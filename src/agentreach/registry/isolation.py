"""Sources that keep state for each session, and so must be served by one process."""

from agentreach.config.settings import SourceEntry


def split_by_processes(entry: SourceEntry) -> str | None:
    """Returns the reason why several processes cannot serve this source, or None if they can."""
    mcp = (entry.model_extra or {}).get("mcp")
    if isinstance(mcp, dict) and mcp.get("isolate", False) is not False:
        return (
            "has `isolate`: a session's calls would reach a different copy of its state in each process. "
            "Serve that source from one process."
        )
    return None
