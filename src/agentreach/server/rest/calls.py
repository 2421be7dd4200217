"""The agents' routes: finding and calling tools, reading results, and following tasks and held calls."""

from decimal import Decimal
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from agentreach.builtin_tools.call import target_of
from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError
from agentreach.core.options import CallOptions, are_given, option_keywords
from agentreach.core.outcome import Found, Outcome, ToolView
from agentreach.results.service import Query
from agentreach.server import http
from agentreach.server.auth import session_of
from agentreach.server.http import Request
from agentreach.server.rest.sessions import decider_of
from agentreach.server.routes import CALLERS, DECIDERS, Audience, Routes, operators
from agentreach.tasks.outcomes import running_task, task_outcome

routes = Routes()

Positive = Annotated[int, Meta(ge=1, le=2**31)]


class Options(CallOptions, frozen=True, forbid_unknown_fields=True):
    """The options of a call, as fields of a request's body."""

    def of(self, request: Request) -> dict[str, Any]:
        """Returns the options as a session's keywords. The idempotency key may come in its header instead."""
        keywords = option_keywords(self) if are_given(self) else {}
        if key := request.idempotency_key():
            if self.idempotency_key not in (None, key):
                raise CallError("invalid_params", "The body and the Idempotency-Key header give different keys.")
            keywords["idempotency_key"] = key
        return keywords


class CallBody(Options, frozen=True):
    """A tool to call, with its arguments and the call's options."""

    tool: str
    arguments: Any = None


class RunBody(Options, frozen=True):
    """The steps of a plan, and its options."""

    steps: list[JsonObject]
    preview: bool = False
    parallel: bool = False


class CodeBody(Options, frozen=True):
    """A script, and its options."""

    code: str


class FindBody(Struct, forbid_unknown_fields=True):
    """A request in plain words to find tools for."""

    text: str
    limit: Positive = 5
    hint: str | None = None


class AskBody(FindBody):
    """A request in plain words to carry out."""

    preview: bool = False
    budget: Positive | None = None


class ToolQuery(Struct):
    """The paging of a tool listing."""

    cursor: str | None = None
    limit: Positive = 500


class ToolPage(Struct):
    """One page of the granted tools. `next` is the cursor of the following page."""

    tools: list[ToolView]
    next: str | None


@routes.add("POST", "/v1/call", CALLERS)
async def call(request: Request, body: CallBody) -> Outcome:
    """Call a tool. With an `Idempotency-Key` header, a repeat within 24 hours gets the first call's outcome.

    With `Accept: text/event-stream`, the answer is `progress` events and then one `outcome`.
    """
    session, options = await session_of(request, "rest"), body.of(request)
    if http.prefers_events(request):
        await request.watching(http.relay_events(request, session.stream(body.tool, body.arguments, **options)))
        return None  # type: ignore[return-value]  # The annotation is what /openapi.json says of the JSON answer.
    return await request.calling(body.tool, session.call(body.tool, body.arguments, **options))


@routes.add("POST", "/v1/use", CALLERS)
async def use(request: Request, body: CallBody) -> Outcome:
    """Run a model's tool call, whether it names a built-in tool or a granted one. `arguments` may be JSON text."""
    session, arguments = await session_of(request, "rest"), {} if body.arguments is None else body.arguments
    return await request.calling(target_of(body.tool, arguments), session.use(body.tool, arguments, **body.of(request)))


@routes.add("POST", "/v1/run", CALLERS)
async def run(request: Request, body: RunBody) -> Outcome:
    """Run a plan of steps, each with `id`, `tool` and `arguments`. It honours `Idempotency-Key`, as a call does."""
    session = await session_of(request, "rest")
    running = session.run(body.steps, preview=body.preview, parallel=body.parallel, **body.of(request))
    return await request.watching(running)


@routes.add("POST", "/v1/code", CALLERS)
async def run_code(request: Request, body: CodeBody) -> Outcome:
    """Run a Python script that calls tools. It honours `Idempotency-Key`, as a call does."""
    session = await session_of(request, "rest")
    return await request.watching(session.run_code(body.code, **body.of(request)))


@routes.add("POST", "/v1/find", CALLERS)
async def find(request: Request, body: FindBody) -> Found:
    """Find the granted tools that best fit a request."""
    return await (await session_of(request, "rest")).find(body.text, limit=body.limit, hint=body.hint)


@routes.add("POST", "/v1/ask", CALLERS)
async def ask(request: Request, body: AskBody) -> Outcome:
    """Find the tool for a sentence, fill in its arguments, and call it."""
    session = await session_of(request, "rest")
    return await request.watching(session.ask(body.text, hint=body.hint, budget=body.budget, preview=body.preview))


@routes.add("POST", "/v1/read", CALLERS)
async def read(request: Request, body: Query) -> Outcome:
    """Read or query a stored result."""
    session = await session_of(request, "rest")
    return await session.read(**msgspec.to_builtins(body, builtin_types=(Decimal,)))


@routes.add("GET", "/v1/tools", CALLERS)
async def tools(request: Request, query: ToolQuery) -> ToolPage:
    """List the granted tools, by name."""
    listed = await (await session_of(request, "rest")).catalog(after=query.cursor or "", limit=query.limit + 1)
    page = listed[: query.limit]
    return ToolPage(page, page[-1].name if len(listed) > len(page) else None)


@routes.add("GET", "/v1/tools/{name:path}", CALLERS)
async def tool(request: Request, name: str) -> ToolView:
    """Describe one granted tool."""
    if found := await (await session_of(request, "rest")).describe(name):
        return found
    raise CallError("tool_not_found", f"There is no tool named '{name[:100]}'.")


_LONGEST_WAIT = 30
_APPROVERS = operators("approver")
_FOLLOWERS = Audience(
    f"{CALLERS.description}, or {_APPROVERS.description}",
    lambda who: CALLERS.admits(who) or _APPROVERS.includes(who),
    per_tenant=True,
)


class TaskQuery(Struct):
    """How long to wait for a task."""

    wait: Annotated[float, Meta(ge=0)] = 0
    """Seconds to wait for a running task's end or question, of which 30 count."""


class AnswersBody(Struct, forbid_unknown_fields=True):
    """The user's answers, by the keys of the task's questions."""

    answers: dict[str, JsonObject]


@routes.add("GET", "/v1/tasks/{id}", _FOLLOWERS)
async def task(request: Request, id: str, query: TaskQuery) -> Outcome:
    """See what has become of a task, or of a held call by its approval id."""
    who, wait = request.principal, min(query.wait, _LONGEST_WAIT)
    if who.caller:
        outcome = await (await session_of(request, "rest")).task(id, wait=wait)
        if outcome.task or not (outcome.error and outcome.error.code == "not_found" and DECIDERS.admits(who)):
            return outcome
    held = await request.reach.engine.approvals.status(id, decider_of(request, deliver=False))
    if running := running_task(held):
        return task_outcome(await request.reach.engine.tasks.wait(running, None, wait))
    return held


@routes.add("POST", "/v1/tasks/{id}/cancel", CALLERS)
async def cancel_task(request: Request, id: str) -> Outcome:
    """Stop a task, and get its Outcome."""
    return await (await session_of(request, "rest")).cancel(id)


@routes.add("POST", "/v1/tasks/{id}/answers", CALLERS)
async def answer_task(request: Request, id: str, body: AnswersBody) -> Outcome:
    """Give the user's answers to a task's questions, by their keys."""
    return await (await session_of(request, "rest")).answer(id, body.answers)
