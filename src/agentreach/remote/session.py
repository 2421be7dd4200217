"""`RemoteSession`, a session on a Reach server."""

import logging
import math
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from typing import Any, Unpack, overload

from msgspec import Struct

from agentreach import formats
from agentreach.approvals.callback import OnApproval, ask_callback
from agentreach.arguments.stage import admit
from agentreach.core import limits
from agentreach.core.account import Auth, Connection
from agentreach.core.call import Call
from agentreach.core.caller import Caller
from agentreach.core.codec import Json, JsonObject, storable
from agentreach.core.errors import CallError
from agentreach.core.options import OPTION_NAMES, CallKeywords, parse_options
from agentreach.core.outcome import Found, Outcome, Progress, ToolView
from agentreach.discovery.listing import Definition
from agentreach.protocols import HostSessionProtocol
from agentreach.remote.client import RequestFailed, segment
from agentreach.remote.session_client import SessionClient, failed
from agentreach.results.store import Variable
from agentreach.storage.results import PastCall, Usage
from agentreach.tasks.outcomes import running_task
from agentreach.util.headers import Opened

_PAGE = 500
_LONGEST_WAIT = 25.0
"""For one request: less than the server allows, and than proxies stay silent for."""


class _ToolPage(Struct):
    tools: list[ToolView]
    next: str | None


class RemoteSession(HostSessionProtocol):
    """A session on a server. Its methods take the arguments that are described on `Session` and `HostSession`.

    The host's methods work only with a host's key. A call whose answer is lost ends as `outcome_unknown`.
    """

    def __init__(self, client: SessionClient, on_approval: OnApproval | None) -> None:
        self._client = client
        self._request = client.request
        self._on_approval = on_approval

    @property
    def id(self) -> str | None:
        """The session's id, or None for a request that names no session."""
        return self._client.opened.id

    @property
    def agent(self) -> str | None:
        """The agent whose grants apply, or None for the owner."""
        return self._client.opened.agent

    @property
    def user(self) -> str | None:
        """The end user's id, or None if the session has no user."""
        return self._client.opened.user

    @property
    def tenant(self) -> str | None:
        """The id of the user's organisation, or None if the session has no tenant."""
        return self._client.opened.tenant

    @property
    def hosted(self) -> bool:
        """Whether the key lets this session set its context and approve."""
        return self._client.opened.context is not None

    @property
    def context(self) -> Mapping[str, Any]:
        """The context as this object last saw it. It is empty for anyone but the host."""
        return self._client.opened.context or {}

    async def call(
        self,
        tool: str,
        arguments: JsonObject | None = None,
        **options: Unpack[CallKeywords],
    ) -> Outcome:
        """Calls a tool by name. With `on_progress`, it follows a task to its end, as `stream` does."""
        if (on_progress := options.pop("on_progress", None)) is None:
            return await self._submit("/v1/call", tool, arguments, options)
        async with aclosing(self.stream(tool, arguments, **options)) as events:
            while isinstance(event := await anext(events), Progress):
                on_progress(event)
            return event

    async def use(self, name: str, arguments: Json, **options: Unpack[CallKeywords]) -> Outcome:
        """Runs a model's tool call, whether it names a built-in tool or a granted one."""
        return await self._submit("/v1/use", name, arguments, options)

    async def stream(
        self, tool: str, arguments: JsonObject | None = None, **options: Unpack[CallKeywords]
    ) -> AsyncGenerator[Progress | Outcome]:
        """Calls a tool, and yields its progress and then its outcome."""
        if _request_error(tool, arguments, options):
            yield await self.call(tool, arguments, **options)
            return
        body = {"tool": storable(tool), "arguments": arguments, **options}
        async with aclosing(self._client.stream("/v1/call", body)) as events:
            async for event in events:
                if isinstance(event, Outcome) and event.approval:
                    event = await self._with_approval(event)
                    event = await self.task(task, wait=None) if (task := running_task(event)) else event
                yield event

    async def find(self, text: str, *, limit: int = 5, hint: str | None = None) -> Found:
        """Returns the granted tools that best fit a request, best first."""
        return await self._request("POST", "/v1/find", Found, {"text": text, "limit": limit, "hint": hint})

    async def ask(
        self, text: str, *, hint: str | None = None, budget: int | None = None, preview: bool = False
    ) -> Outcome:
        """Finds the tool for a sentence, fills in its arguments, and calls it."""
        body = {"text": text, "hint": hint, "budget": budget, "preview": preview or None}
        return await self._with_approval(await self._client.submit("/v1/ask", body))

    async def run(
        self,
        steps: Sequence[JsonObject],
        *,
        preview: bool = False,
        parallel: bool = False,
        **options: Unpack[CallKeywords],
    ) -> Outcome:
        """Runs several calls as one plan."""
        if error := _request_error("run_plan", {"steps": steps}, options):
            return failed(error)
        return await self._with_approval(
            await self._client.submit("/v1/run", {"steps": steps, "preview": preview, "parallel": parallel, **options})
        )

    async def run_code(self, code: str, **options: Unpack[CallKeywords]) -> Outcome:
        """Runs a Python script that calls tools, in the server's sandbox."""
        if error := _request_error("run_code", {"code": code}, options):
            return failed(error)
        return await self._with_approval(await self._client.submit("/v1/code", {"code": code, **options}))

    async def read(self, handle: str, **options: Any) -> Outcome:
        """Pages through a stored result, or queries it."""
        if error := _request_error("read_result", options, {}):
            return failed(error)
        return await self._client.query("POST", "/v1/read", {"handle": handle, **options})

    async def get(self, reference: str) -> Json:
        """Returns the whole value that `{"$from": reference}` stands for."""
        found = await self._request("POST", "/v1/session/value", dict, {"reference": reference})
        if warnings := found.get("warnings"):
            logging.getLogger("agentreach").warning("%s: %s", reference, " ".join(warnings))
        return found["value"]

    async def set(self, name: str, value: Json) -> list[str]:
        """Stores a variable that later calls can refer to with `$from`, and returns any warnings."""
        return await self._request("POST", "/v1/session/variables", list[str], {"name": name, "value": value})

    async def variables(self) -> list[Variable]:
        """Lists the session's stored results and variables."""
        return await self._request("GET", "/v1/session/variables", list[Variable])

    async def calls(self) -> list[PastCall]:
        """Lists the session's past calls."""
        return await self._request("GET", "/v1/session/calls", list[PastCall])

    async def usage(self) -> Usage:
        """Returns the tokens of the session's results, both as they came and as the model was shown them."""
        return await self._request("GET", "/v1/session/usage", Usage)

    async def task(self, id: str, *, wait: float | None = 0) -> Outcome:
        """Returns what has become of a task or a held call."""
        left = math.inf if wait is None else max(wait, 0)
        while True:
            outcome = await self._client.query("GET", f"/v1/tasks/{segment(id)}", {"wait": min(left, _LONGEST_WAIT)})
            left -= _LONGEST_WAIT
            if left <= 0 or not running_task(outcome) or (outcome.task and outcome.task.questions):
                return outcome

    async def cancel(self, id: str) -> Outcome:
        """Stops a task, and returns its outcome."""
        return await self._client.query("POST", f"/v1/tasks/{segment(id)}/cancel")

    async def answer(self, id: str, answers: Mapping[str, JsonObject]) -> Outcome:
        """Gives a task the user's answers to its questions, and returns the task's state."""
        return await self._client.query("POST", f"/v1/tasks/{segment(id)}/answers", {"answers": dict(answers)})

    async def feedback(self, text: str, *, tool: str) -> None:
        """Teaches routing that a request meant a tool."""
        await self._request("POST", "/v1/feedback", dict, {"text": text, "tool": tool})

    async def catalog(self, *, after: str = "", limit: int | None = None) -> list[ToolView]:
        """Lists the granted tools in the order of their names."""
        tools: list[ToolView] = []
        cursor: str | None = after
        while cursor is not None and (limit is None or len(tools) < limit):
            page = await self._request("GET", "/v1/tools", _ToolPage, {"cursor": cursor, "limit": limit or _PAGE})
            tools, cursor = tools + page.tools, page.next
        return tools

    async def is_read(self, name: str) -> bool:
        """Returns whether a granted tool of this name only reads. Unlike `describe`, this is not in the audit."""
        return bool(await self._request("POST", "/v1/session/is-read", bool, {"tool": storable(name)}))

    async def describe(self, name: str) -> ToolView | None:
        """Returns a granted tool's description and arguments, or None if the session has no such tool."""
        try:
            return await self._request("GET", f"/v1/tools/{segment(name)}", ToolView)
        except RequestFailed as error:
            if error.code != "tool_not_found":
                raise
            return None

    @overload
    async def tools(self) -> list[Definition]: ...
    @overload
    async def tools(self, format: str) -> list[JsonObject]: ...
    async def tools(self, format: str | None = None) -> list[Definition] | list[JsonObject]:
        """Returns the tool definitions to hand the model."""
        offered = await self._request("GET", "/v1/session/tools", list[Definition])
        return offered if format is None else formats.definitions(offered, format)

    async def respond(self, format: str, reply: Any, *, images: bool = True) -> formats.Turn:
        """Runs the tool calls in a model's reply, and returns a turn whose `messages` answer them."""
        return await formats.respond(self, format, reply, images)

    async def approve(self, approval_id: str, *, reason: str = "") -> Outcome:
        """Runs a held call exactly as it was shown, and returns its outcome."""
        return await self._decide(approval_id, True, reason)

    async def reject(self, approval_id: str, *, reason: str = "") -> Outcome:
        """Refuses a held call, so that it never runs."""
        return await self._decide(approval_id, False, reason)

    async def update(self, context: Mapping[str, Any]) -> None:
        """Merges values into the session's context."""
        self._client.opened = await self._request("PATCH", "/v1/session", Opened, {"context": dict(context)})

    async def user_message(self, text: str, *, check_tools: bool = True) -> None:
        """Passes on what the user really said, against which the request guard then checks the session's calls."""
        body = {"user_message": limits.user_message(text), "check_tools": check_tools}
        self._client.opened = await self._request("PATCH", "/v1/session", Opened, body)

    async def connect(
        self, credential: str, *, token: str, refresh_token: str | None = None, expires_in: float | None = None
    ) -> Connection:
        """Stores a token that the host already has, as an account of the session's user."""
        body = {"token": token, "refresh_token": refresh_token, "expires_in": expires_in}
        return await self._request("PUT", f"/v1/session/connections/{segment(credential)}", Connection, body)

    async def connect_link(self, credential: str) -> Auth:
        """Returns a link at which the session's user connects an account."""
        return await self._request("POST", f"/v1/session/connections/{segment(credential)}/link", Auth)

    async def confirm_connection(self, id: str) -> Connection:
        """Connects the account that a browser has come back with, if its link was made for the session's user."""
        return await self._request("POST", f"/v1/session/confirmations/{segment(id)}", Connection)

    async def connections(self) -> list[Connection]:
        """Lists the accounts of the session's user."""
        return await self._request("GET", "/v1/session/connections", list[Connection])

    async def disconnect(self, credential: str) -> bool:
        """Removes an account of the session's user, and says whether there was one."""
        return await self._request("DELETE", f"/v1/session/connections/{segment(credential)}", bool)

    async def token(self) -> str:
        """Returns a bearer token for this session, for a client that must neither set context nor approve."""
        return str((await self._request("POST", "/v1/session/token", dict))["token"])

    async def _submit(self, path: str, tool: str, arguments: Json, options: CallKeywords) -> Outcome:
        body = {"tool": storable(tool), "arguments": arguments, **options}
        if error := _request_error(tool, arguments, options):
            # The server refuses this stand-in, so the attempt is on record.
            refused = await self._client.submit("/v1/call", {"tool": body["tool"], "arguments": "(not sent)"})
            outcome = failed(error)
            outcome.tool, outcome.trace_id = refused.tool, refused.trace_id
            return outcome
        return await self._with_approval(await self._client.submit(path, body, lambda: self.is_read(tool)))

    async def _with_approval(self, outcome: Outcome) -> Outcome:
        return await ask_callback(outcome, self._on_approval, self._decide) if self._on_approval else outcome

    async def _decide(self, id: str, approve: bool, reason: str = "") -> Outcome:
        return await self._client.submit(f"/v1/session/approvals/{segment(id)}", {"approve": approve, "reason": reason})


def _request_error(tool: str, arguments: Json, options: CallKeywords) -> CallError | None:
    """JSON would turn NaN into null in silence. An option that no call has raises, as it does when embedded."""
    try:
        admit(
            Call(Caller(), tool, arguments if isinstance(arguments, dict) else {}, parse_options(options, OPTION_NAMES))
        )
    except CallError as error:
        return error
    return None
