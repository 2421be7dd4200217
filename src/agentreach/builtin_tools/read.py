"""Reads a stored result, for a program or through the model's `read_result`."""

import asyncio
from collections.abc import Awaitable
from functools import partial

from agentreach.arguments.stage import admit
from agentreach.base_session import BaseSession
from agentreach.builtin_tools.base import COUNT, TEXT, Builtin
from agentreach.core import codec
from agentreach.core.builtin_names import READ
from agentreach.core.call import Call
from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError, StoreError
from agentreach.core.outcome import Outcome
from agentreach.execution.invoke import internal_failure
from agentreach.results.service import Query


def read(session: BaseSession, options: JsonObject) -> Awaitable[Outcome]:
    """Reads a stored result for a program, and records the read. `options` are the fields of `Query`."""
    return _submit(session, Call(session.caller, READ, options, interface=session.interface))


def _submit(session: BaseSession, call: Call) -> Awaitable[Outcome]:
    return session.submit(call, partial(_recorded, session))


async def _recorded(session: BaseSession, call: Call) -> Outcome:
    engine = session.engine
    call.mark("read")
    try:
        admit(call)
        given = {"budget": call.options.budget, "save_as": call.options.save_as} | call.arguments
        query = Query.of({option: value for option, value in given.items() if value not in (None, "")})
        call.options = call.options.replace(budget=query.budget)
        await engine.pipeline.rate_limit.count_read(call)
        outcome = await engine.results.read(call, query)
    except CallError as error:
        return await engine.pipeline.answer(call, Outcome.failure(error))
    except StoreError as error:
        return await engine.pipeline.answer(call, internal_failure(call, error))
    except asyncio.CancelledError:
        await engine.pipeline.answer(
            call, Outcome.failure(CallError("cancelled", "The caller left before the read ended."))
        )
        raise
    size = len(outcome.data) if isinstance(outcome.data, list | dict | str) else 1
    # A query can rename a field or cut a value until no mask knows it, and a plan can pass on any tool's answer.
    answered = {"length": size} | ({} if engine.masks.hides_from_record_alone() else {"text": outcome.text})
    kept = Outcome(data=answered, handle=outcome.handle)
    return await session.record(call, kept, outcome)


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
    name=READ,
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
            "regex": {"type": "boolean"},
            "context": COUNT,
            "filter": _text("SQL: state='TX' AND a.b>3"),
            "group": TEXT,
            "aggregate": _text("count,sum(x)"),
            "sort": _text("x desc"),
            "fields": _text("id,a.b"),
            "date_order": _text("dmy|mdy"),
            "decimal_mark": TEXT,
            "offset": COUNT,
            "limit": COUNT,
            "column": COUNT,
            "budget": COUNT,
            "save_as": TEXT,
        },
        "required": ["handle"],
    },
    effect="read",
    run=_submit,
)
