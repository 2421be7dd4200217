"""A small service's logs and settings, and the agent that may change them."""

from agentreach import Brief, Session, tool

SETTINGS = {"pool_size": 10, "log_level": 2}
LOGS = [
    {"second": second, "level": "error", "message": "connection pool exhausted", "waiting": 3 + second % 11}
    if second % 4 == 0
    else {"second": second, "level": "info", "message": "request served"}
    for second in range(4000)
]


@tool(effect="read")
def search_logs(level: str) -> list[dict]:
    """Log entries of one level."""
    return [entry for entry in LOGS if entry["level"] == level]


@tool(effect="read")
def get_settings() -> dict:
    """The service's settings."""
    return SETTINGS


@tool(effect="write")
def set_setting(name: str, value: int) -> dict:
    """Change one of the service's settings."""
    SETTINGS[name] = value
    return SETTINGS


@tool(effect="destructive")
def restart_service() -> str:
    """Restart the service, which drops its open connections."""
    return "restarted"


@tool
async def config_agent(brief: Brief, session: Session) -> dict:
    """Tunes the service's settings, given evidence of a problem in data.errors."""
    # A fixed rule stands in for a model, which would get `brief.text` and `await session.tools()`.
    waiting = max(entry["waiting"] for entry in await session.get("errors"))
    size = (await session.call("get_settings")).data["pool_size"] + waiting
    changed = await session.call("set_setting", {"name": "pool_size", "value": size})
    if not changed.ok:
        return {"problem": changed.text}
    if "No restart" not in brief.constraints:
        await session.call("restart_service")
    return {"pool_size": size}
