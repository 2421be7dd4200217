"""`read_result`, the model's way into a stored result."""

from typing import TYPE_CHECKING

from agentreach.core.call import Call
from agentreach.core.outcome import Outcome
from agentreach.results.results import READ_TOOL, Query
from agentreach.sessions.builtin import Builtin

if TYPE_CHECKING:
    from agentreach.sessions.session import Session


async def _read(session: "Session", call: Call) -> Outcome:
    given = {"budget": call.budget, "save_as": call.save_as} | call.arguments
    query = Query.of({option: value for option, value in given.items() if value not in (None, "")})
    return await session.services.results.read(session.caller, query)


def _text(example: str) -> dict[str, str]:
    return {"type": "string", "description": example}


READ_RESULT = Builtin(
    name=READ_TOOL,
    description=(
        "Page or query an earlier result, by handle or as <tool>_<n> (that tool's nth result). "
        'To pass one to a tool unread, give any argument as {"$from":"<handle>.path"}, with any of these options.'
    ),
    input={
        "type": "object",
        "properties": {
            "handle": {"type": "string"},
            "path": _text("items[0].body"),
            "search": {"type": "string"},
            "filter": _text("SQL: state='TX' AND a.b>3"),
            "group": {"type": "string"},
            "aggregate": _text("count,sum(x)"),
            "sort": _text("x desc"),
            "fields": _text("id,a.b"),
            "offset": {"type": "integer"},
            "limit": {"type": "integer"},
            "column": {"type": "integer"},
            "budget": {"type": "integer"},
            "save_as": {"type": "string"},
        },
        "required": ["handle"],
    },
    read_only=True,
    run=_read,
)
