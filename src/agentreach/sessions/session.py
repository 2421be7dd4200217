"""`Session` and `HostSession`, the embedded SDK for one conversation."""

from collections.abc import AsyncGenerator, Collection, Mapping, Sequence
from typing import Any, Unpack, overload

from agentreach import formats
from agentreach.approvals.callback import OnApproval, ask_callback
from agentreach.ask import ask
from agentreach.base_session import BaseSession
from agentreach.builtin_tools import dispatch, exposure, read
from agentreach.core import limits
from agentreach.core.account import Auth, Connection
from agentreach.core.builtin_names import RUN_CODE, RUN_PLAN
from agentreach.core.call import Call, Interface, Proceed, Progress
from agentreach.core.caller import Caller
from agentreach.core.codec import Json, JsonObject
from agentreach.core.options import KEYWORDS, CallKeywords, parse_options
from agentreach.core.outcome import Found, Outcome, ToolView
from agentreach.engine import Engine
from agentreach.protocols import HostSessionProtocol, SessionProtocol
from agentreach.results.store import Variable
from agentreach.sessions import lookups, streaming, waiting
from agentreach.storage.results import PastCall, Usage
from agentreach.util.headers import RENEW_AFTER


class Session(BaseSession, SessionProtocol):
    """One conversation's access to its agent's tools.

    A model may be allowed everything here. Setting context and approving are on `HostSession`.
    """

    async def call(self, tool: str, arguments: JsonObject | None = None, **options: Unpack[CallKeywords]) -> Outcome:
        """Calls a tool by name.

        Args:
            tool: The tool's name.
            arguments: The arguments, which are checked against the tool's input schema.
            **options: Those of `CallOptions`, such as `intent` and `idempotency_key`. Any other raises TypeError.
        """
        return await self.submit(self._new_call(tool, {} if arguments is None else arguments, options))

    async def find(self, text: str, *, limit: int = 5, hint: str | None = None) -> Found:
        """Returns the granted tools that best fit a request, best first.

        Args:
            text: The request, in any language.
            limit: The most tools to return.
            hint: A tool's name, which decides the choice, or a category, tag or source to favour.
        """
        return await lookups.find(self, text, limit, hint)

    async def ask(
        self, text: str, *, hint: str | None = None, budget: int | None = None, preview: bool = False
    ) -> Outcome:
        """Finds the tool for a sentence, fills in its arguments, and calls it.

        Nothing runs if the tool is unclear or an argument is missing. The outcome's status is then `candidates` or
        `needs_input`.

        Args:
            text: The request, or the answer to the question that the last `ask` returned.
            hint: A tool's name, which decides the choice, or a category.
            budget: The most tokens of the result that the model is shown.
            preview: Shows the calls that would be made, without making them.
        """
        return await ask.ask(self, text, hint=hint, budget=budget, preview=preview)

    async def run(
        self,
        steps: Sequence[JsonObject],
        *,
        preview: bool = False,
        parallel: bool = False,
        **options: Unpack[CallKeywords],
    ) -> Outcome:
        """Runs a plan. Its writes keep their listed order, and neighbouring reads run together.

        Args:
            steps: The calls to make, each with `tool` and optionally `id`, `arguments` and `after`.
            preview: Checks the plan and shows it, without running anything.
            parallel: Lets each step wait only for the steps that it depends on, even if it is a write.
            **options: The options of `call`, such as `idempotency_key`.
        """
        arguments = {"steps": steps, "preview": preview, "parallel": parallel}
        call = self._new_call(RUN_PLAN, arguments, options)
        return await self.submit(call, self.engine.plans.run)

    async def run_code(self, code: str, **options: Unpack[CallKeywords]) -> Outcome:
        """Runs a Python script in a sandbox, where `await call(tool, arguments)` calls a tool as this session.

        The outcome's `data` is the script's last expression, and its `steps` say which calls ran. This needs the extra
        `code`.

        Args:
            code: The script.
            **options: The options of `call`, such as `idempotency_key`.
        """
        return await self.submit(self._new_call(RUN_CODE, {"code": code}, options), self.engine.scripts.run)

    async def read(self, handle: str, **options: Any) -> Outcome:
        """Pages through a stored result, or queries it.

        Args:
            handle: The result's handle, or the name of a variable.
            **options: The fields of `Query`, such as `path`, `filter`, `sort` and `limit`.
        """
        return await read.read(self, {"handle": handle, **options})

    async def get(self, reference: str) -> Json:
        """Returns the whole value that `{"$from": reference}` stands for.

        Args:
            reference: A handle or a variable's name, optionally followed by a path.
        """
        return await self.engine.results.value(self.caller, reference)

    async def variables(self) -> list[Variable]:
        """Lists the session's stored results and variables."""
        return await self.engine.results.memory.variables(self.caller)

    async def calls(self) -> list[PastCall]:
        """Lists the session's past calls."""
        return await self.engine.results.memory.calls(self.caller)

    async def usage(self) -> Usage:
        """Returns the tokens of the session's results, both as they came and as the model was shown them."""
        return await self.engine.results.memory.usage(self.caller)

    async def task(self, id: str, *, wait: float | None = 0) -> Outcome:
        """Returns what has become of a task or a held call.

        Args:
            id: The id of the task or the approval.
            wait: The seconds to wait for a running task. None waits without limit.
        """
        return await waiting.status(self, id, wait)

    async def cancel(self, id: str) -> Outcome:
        """Stops a task, and returns its outcome. A write that may have run ends as `outcome_unknown`.

        Args:
            id: The task's id.
        """
        return await waiting.cancel(self, id)

    async def answer(self, id: str, answers: Mapping[str, JsonObject]) -> Outcome:
        """Gives a task the user's answers to its questions, and returns the task's state.

        Args:
            id: The task's id.
            answers: An answer for each question's key, such as `{"action": "accept", "content": {...}}`.
        """
        return await waiting.answer(self, id, answers)

    def stream(
        self, tool: str, arguments: JsonObject | None = None, **options: Unpack[CallKeywords]
    ) -> AsyncGenerator[Progress | Outcome]:
        """Calls a tool, and yields its progress and then its outcome.

        Args:
            tool: The tool's name.
            arguments: The tool's arguments.
            **options: The options of `call`, except `on_progress`.
        """
        call = self._new_call(tool, {} if arguments is None else arguments, options, KEYWORDS - {"on_progress"})
        return streaming.stream(self, call)

    async def feedback(self, text: str, *, tool: str) -> None:
        """Teaches routing that a request meant a tool.

        The host or an operator teaches the whole agent, and the audit records that. Anyone else teaches this session.

        Args:
            text: The request, in the user's words.
            tool: The name of the granted tool that was meant.
        """
        await lookups.feedback(self, text, tool)

    async def catalog(self, *, after: str = "", limit: int | None = None) -> list[ToolView]:
        """Lists the granted tools in the order of their names.

        Args:
            after: Starts after this name, for paging.
            limit: The most tools to return.
        """
        return await self.engine.discovery.catalog(self.caller, after, limit)

    async def is_read(self, name: str) -> bool:
        """Returns whether a granted tool only reads. Unlike `describe`, this leaves no row in the audit.

        Args:
            name: The tool's name.
        """
        view = await self.engine.discovery.describe(self.caller, name)
        return view is not None and view.effect == "read"

    async def describe(self, name: str) -> ToolView | None:
        """Returns a granted tool's description and arguments, or None if the session has no such tool.

        Args:
            name: The tool's name.
        """
        return await lookups.describe(self, name)

    @overload
    async def tools(self) -> list[exposure.Definition]: ...
    @overload
    async def tools(self, format: str) -> list[JsonObject]: ...
    async def tools(self, format: str | None = None) -> list[exposure.Definition] | list[JsonObject]:
        """Returns the tool definitions to hand the model.

        If the granted tools are too many to list, the model gets built-in tools that find and call the rest.

        Args:
            format: `openai`, `openai-responses`, `anthropic` or `gemini`. With None, the definitions are Reach's own.
        """
        offered = await exposure.offered(self, fill=True)
        return offered if format is None else formats.definitions(offered, format)

    async def use(self, name: str, arguments: JsonObject, **options: Unpack[CallKeywords]) -> Outcome:
        """Runs a model's tool call, whether it names a built-in tool or a granted one.

        Args:
            name: The name that the model gave.
            arguments: The arguments that the model gave.
            **options: The options of `call`.
        """
        return await dispatch.use(self, self._new_call(name, arguments, options))

    def _new_call(
        self, name: str, arguments: JsonObject, keywords: CallKeywords, allowed: Collection[str] = KEYWORDS
    ) -> Call:
        if not keywords:
            return Call(self.caller, name, arguments, interface=self.interface)
        callbacks = keywords.get("on_progress"), keywords.get("ask_user")
        return Call(self.caller, name, arguments, parse_options(keywords, allowed), self.interface, *callbacks)


class HostSession(Session, HostSessionProtocol):
    """A session for the host program, which can also set the context and decide on held calls.

    `Reach.session` makes one. Never hand its extra methods to a model.
    """

    def __init__(self, engine: Engine, caller: Caller, interface: Interface, on_approval: OnApproval | None) -> None:
        super().__init__(engine, caller, interface)
        self._on_approval = on_approval
        self._renewed = engine.store.clock.now()

    @property
    def context(self) -> Mapping[str, Any]:
        """The trusted values that the host has set, to which grants can bind arguments."""
        return self.caller.context

    async def submit(self, call: Call, through: Proceed | None = None) -> Outcome:
        """Runs a prepared call, keeps the session from expiring, and asks `on_approval` if the call is held."""
        if (now := self.engine.store.clock.now()) - self._renewed > RENEW_AFTER:
            self._renewed = now
            call.writes.append(self.engine.sessions.renew(self.caller))
        outcome = await (through or self.engine.pipeline.run)(call)
        if not (self._on_approval and outcome.approval):
            return outcome
        decide, decider = self.engine.approvals.decide, self.decider("callback")
        return await ask_callback(outcome, self._on_approval, lambda id, approved: decide(id, approved, decider))

    async def respond(self, format: str, reply: Any, *, images: bool = True) -> formats.Turn:
        """Runs the tool calls in a model's reply, and returns a turn whose `messages` answer them.

        Args:
            format: The vendor's format, as for `tools`.
            reply: The vendor's response or message.
            images: Whether the model takes images. If it does not, each image is named in the text instead.
        """
        return await formats.respond(self, format, reply, images)

    async def approve(self, approval_id: str, *, reason: str = "") -> Outcome:
        """Runs a held call exactly as it was shown, and returns its outcome.

        Args:
            approval_id: The id in the held outcome's `approval`.
            reason: A note for the audit.
        """
        return await self.engine.approvals.decide(approval_id, True, self.decider(self.interface), reason)

    async def reject(self, approval_id: str, *, reason: str = "") -> Outcome:
        """Refuses a held call, so that it never runs.

        Args:
            approval_id: The id in the held outcome's `approval`.
            reason: Why the call was refused.
        """
        return await self.engine.approvals.decide(approval_id, False, self.decider(self.interface), reason)

    async def update(self, context: Mapping[str, Any]) -> None:
        """Merges values into the session's context.

        Args:
            context: The values to set. A value of None removes its key.
        """
        merged = {key: value for key, value in {**self.context, **context}.items() if value is not None}
        self.caller.context = (await self.engine.sessions.open(self.caller, merged)).context

    async def user_message(self, text: str, *, check_tools: bool = True) -> None:
        """Passes on what the user really said, against which the request guard then checks the session's calls.

        Args:
            text: The user's own words. Never give text that a model or a tool wrote.
            check_tools: Whether to hold a call that no message asks for. With False, only addresses are checked,
                except for tools that have `confirm: unrequested`.
        """
        await self.engine.guard.user_message(self.caller, text, check_tools, self.engine.sessions.renew(self.caller))

    async def set(self, name: str, value: Json) -> list[str]:
        """Stores a variable that later calls can refer to with `$from`, and returns any warnings.

        Args:
            name: The variable's name.
            value: Any JSON value.
        """
        limits.check("value", value)
        return await self.engine.results.memory.assign(self.caller, name, value)

    async def connect(
        self, credential: str, *, token: str, refresh_token: str | None = None, expires_in: float | None = None
    ) -> Connection:
        """Stores a token that the host already has, as an account of the session's user. It outlives the session.

        Args:
            credential: An entry of `credentials` that has `user_token` or `user_oauth`.
            token: The user's key or access token.
            refresh_token: For `user_oauth`, the token with which Reach gets the next access token.
            expires_in: The seconds for which `token` is valid.
        """
        return await self.engine.accounts.connect(self.caller, credential, token, refresh_token, expires_in)

    async def connect_link(self, credential: str) -> Auth:
        """Returns a link at which the session's user connects an account, as for a button on a settings page.

        Args:
            credential: An entry of `credentials` that has `user_oauth`.
        """
        return await self.engine.accounts.link(self.caller, credential)

    async def confirm_connection(self, id: str) -> Connection:
        """Connects the account that a browser has come back with, if its link was made for the session's user.

        Use the session of whoever is signed in to that browser. For any other user's link, this drops the tokens and
        raises CallError.

        Args:
            id: The `connection` in the query with which the browser came to `return_url`.
        """
        return await self.engine.accounts.confirm_for(self.caller, id)

    async def connections(self) -> list[Connection]:
        """Lists the accounts of the session's user, without their tokens."""
        return await self.engine.accounts.connections(self.caller)

    async def disconnect(self, credential: str) -> bool:
        """Removes an account of the session's user, and says whether there was one.

        Its tokens are revoked, if the provider has a revocation endpoint. A failure of that is logged and audited.

        Args:
            credential: The name of the account's credential.
        """
        return await self.engine.accounts.disconnect(self.caller, credential)

    async def token(self) -> str:
        """Returns a bearer token for this session, for a client that must neither set context nor approve."""
        await self.engine.sessions.open(self.caller, None)
        return (await self.engine.identity.issue_token(self.caller))[0]
