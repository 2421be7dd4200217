"""Reading a stored result, by a program or through the model's `read_result`."""

import asyncio
from collections.abc import Awaitable
from functools import partial
from typing import TYPE_CHECKING

from agentreach.core import codec
from agentreach.core.call import Call
from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError, StoreError
from agentreach.core.outcome import Outcome
from agentreach.execution.conclude import internal_failure
from agentreach.gate.admission import admit
from agentreach.results.results import READ_TOOL, Query
from agentreach.sessions.builtin import COUNT, TEXT, Builtin
from agentreach.sessions.services import Services

if TYPE_CHECKING:
    from agentreach.sessions.session import Session


def read(session: "Session", options: JsonObject) -> Awaitable[Outcome]:
    """`options` are the fields of `Query`."""
    return _submit(session, Call(session.caller, READ_TOOL, options, door=session.door))


def _submit(session: "Session", call: Call) -> Awaitable[Outcome]:
    return session.submit(call, partial(_recorded, session.services))


async def _recorded(services: Services, call: Call) -> Outcome:
    call.mark("read")
    try:
        admit(call)
        given = {"budget": call.budget, "save_as": call.save_as} | call.arguments
        query = Query.of({option: value for option, value in given.items() if value not in (None, "")})
        call.budget = query.budget
        outcome = await services.results.read(call, query)
    except CallError as error:
        return await services.answer(call, Outcome.failure(error))
    except StoreError as error:
        return await services.answer(call, internal_failure(call, error))
    except asyncio.CancelledError:
        await services.answer(call, Outcome.failure(CallError("cancelled", "The caller left before the read ended.")))
        raise
    # The record gets no values: a query can rename fields, and masks would no longer know them.
    size = len(outcome.data) if isinstance(outcome.data, list | dict | str) else 1
    record = await services.answer(call, Outcome(data={"length": size}, handle=outcome.handle))
    outcome.trace_id = record.trace_id
    return outcome if record.ok else record


class _ReadResult(Builtin):
    def accept(self, call: Call) -> None:
        """Takes the lists and objects that `Query` does, though the schema offers only text."""
        for name, value in call.arguments.items():
            if isinstance(value, list) and all(isinstance(item, str) for item in value):
                call.arguments[name] = ",".join(value)
            elif isinstance(value, dict):
                call.arguments[name] = codec.as_json(value)
        super().accept(call)


def _text(example: str) -> dict[str, str]:
    return {"type": "string", "description": example}


READ_RESULT = _ReadResult(
    name=READ_TOOL,
    description=(
        "Page or query an earlier result, by handle or as <tool>_<n> (that tool's nth result). "
        'To pass one to a tool unread, give any argument as {"$from":"<handle>.path"}, with any of these options.'
    ),
    input={
        "type": "object",
        "properties": {
            "handle": TEXT,
            "path": _text("items[0].body"),
            "search": TEXT,
            "filter": _text("SQL: state='TX' AND a.b>3"),
            "group": TEXT,
            "aggregate": _text("count,sum(x)"),
            "sort": _text("x desc"),
            "fields": _text("id,a.b"),
            "offset": COUNT,
            "limit": COUNT,
            "column": COUNT,
            "budget": COUNT,
            "save_as": TEXT,
        },
        "required": ["handle"],
    },
    read_only=True,
    run=_submit,
)
