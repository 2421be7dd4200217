"""Names that every model vendor and MCP client accepts."""

import hashlib
import re

LONGEST_NAME = 64

_PORTABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_-]*")
_BUILT_IN = frozenset(
    {"ask", "call_read_tool", "call_tool", "describe_tool", "find_tools", "get_task", "read_result", "run_plan"}
)


def wire_name(name: str, limit: int) -> str:
    """`name` if it is portable. The replacement depends on that name alone, so no other tool can change it."""
    if len(name) <= limit and _PORTABLE.fullmatch(name) and name not in _BUILT_IN:
        return name
    readable = re.sub(r"[^A-Za-z0-9_-]+", "_", name).strip("_-")
    if not readable[:1].isalpha():
        readable = f"tool_{readable}"
    return f"{readable[: limit - 9].rstrip('_')}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"
