"""Serves MCP's tasks extension (SEP-2663), by which a client follows a long-running call.

With the extension, the answer has `resultType: "task"`. The client follows it with `tasks/get`, answers its
`inputRequests` with `tasks/update`, and stops it with `tasks/cancel`. Without the extension, the answer is text that
tells the model to call `get_task`, which gives the status and result, puts the tool's questions by elicitation, and
cancels with `cancel`.

A tool's own error is `completed`, with `isError`. `failed` means that Reach failed or died, or that a source answered
with a JSON-RPC error. A cancelled write that may have run says so in `statusMessage`. Status is polled, not notified.
With `task: {required: true}`, a 2026-07-28 client without the extension is refused with -32021.
"""

from msgspec import Struct

from agentreach.core.clock import as_datetime
from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError
from agentreach.core.outcome import Outcome
from agentreach.server.mcp import tools
from agentreach.server.mcp.protocol import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    MISSING_CAPABILITY,
    TASKS,
    Exchange,
    RpcError,
    no_method,
    read,
)
from agentreach.storage.tasks import CANCEL, KEPT, TaskRecord
from agentreach.tasks.outcomes import progress_text, running_task, task_outcome

METHODS = ("tasks/get", "tasks/update", "tasks/cancel")

_POLL_MS = 500


class _Params(Struct, rename="camel"):
    task_id: str
    input_responses: JsonObject = {}


def check_required(exchange: Exchange, name: str) -> None:
    """Refuses a call before it runs, if the tool requires a task and the client does not support tasks."""
    session = exchange.session
    tool = session.engine.registry.named(name)
    required = tool and tool.spec.task and tool.spec.task.required
    if tool and required and exchange.modern and session.engine.grants.allows(session.caller, tool):
        _need_extension(exchange)


async def result(exchange: Exchange, name: str, outcome: Outcome) -> JsonObject:
    """Returns the answer to `tools/call`, which is a task if the call is still running and the client supports tasks.

    `get_task` always gets a plain result, because the model wants to read the status.
    """
    if exchange.client.tasks and name != "get_task" and (id := running_task(outcome)):
        return {"resultType": "task", **_task(await _record(exchange, id)), "_meta": tools.facts(outcome)}
    return tools.result(exchange, outcome)


async def answer(exchange: Exchange) -> JsonObject:
    """Handles `tasks/get`, `tasks/update` and `tasks/cancel`."""
    if not exchange.modern:
        raise no_method(exchange)
    _need_extension(exchange)
    params, session = read(exchange.params, _Params), exchange.session
    record = await _record(exchange, params.task_id)
    if exchange.method == "tasks/get":
        return _detailed(exchange, record)
    if exchange.method == "tasks/cancel":
        await session.engine.tasks.send(record.id, {CANCEL: True})
    else:
        outcome = await session.answer(record.id, params.input_responses)
        if (error := outcome.error) and not outcome.task:
            raise RpcError(INVALID_PARAMS, error.message)
    return {}


def _need_extension(exchange: Exchange) -> None:
    if not exchange.client.tasks:
        needed: JsonObject = {"requiredCapabilities": {"extensions": {TASKS: {}}}}
        raise RpcError(MISSING_CAPABILITY, f"This needs the client to declare {TASKS}.", needed, status=400)


async def _record(exchange: Exchange, id: str) -> TaskRecord:
    engine, caller = exchange.session.engine, exchange.session.caller
    try:
        record = await engine.tasks.get(id, caller.scope)
    except CallError as error:
        raise RpcError(INVALID_PARAMS, error.message) from None
    if record.report.outcome:
        record.report.outcome = await engine.results.recall.outcome(caller, record.report.outcome)
    return record


def _task(record: TaskRecord) -> JsonObject:
    report, status = record.report, str(record.state)
    if report.questions:
        status = "input_required"
    elif status == "failed" and not report.broken:
        # In MCP a tool's own error is a result like any other.
        status = "completed"
    task = {
        "taskId": record.id,
        "status": status,
        "createdAt": as_datetime(record.created),
        "lastUpdatedAt": as_datetime(record.changed),
        "ttlMs": int((record.changed - record.created + KEPT) * 1000),
        "pollIntervalMs": _POLL_MS,
    }
    said = report.outcome.text if report.outcome and status != "completed" else progress_text(report.progress)
    return task | {"statusMessage": said} if said else task


def _detailed(exchange: Exchange, record: TaskRecord) -> JsonObject:
    task, outcome = _task(record), task_outcome(record)
    if task["status"] == "completed":
        task["result"] = {"resultType": "complete", **tools.result(exchange, outcome)}
    elif task["status"] == "failed":
        task["error"] = {"code": INTERNAL_ERROR, "message": outcome.text, "data": tools.facts(outcome)}
    elif questions := record.report.questions:
        task["inputRequests"] = {key: {"method": "elicitation/create", "params": one} for key, one in questions.items()}
    return task | {"_meta": tools.facts(outcome)}
