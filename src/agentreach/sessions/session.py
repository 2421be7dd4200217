"""One conversation's way into Reach."""

from collections.abc import AsyncGenerator, Collection, Mapping, Sequence
from typing import Any, Unpack, overload

from agentreach import formats
from agentreach.approvals.callback import OnApproval, ask_callback
from agentreach.ask import ask
from agentreach.base_session import BaseSession
from agentreach.builtin_tools import dispatch, exposure, read
from agentreach.core import limits
from agentreach.core.call import Call, Interface, Proceed, Progress
from agentreach.core.caller import Caller
from agentreach.core.codec import Json, JsonObject
from agentreach.core.options import KEYWORDS, CallKeywords, parse_options
from agentreach.core.outcome import Found, Outcome, ToolView
from agentreach.engine import Engine
from agentreach.plans.plan import RUN_PLAN
from agentreach.protocols import HostSessionProtocol, SessionProtocol
from agentreach.results.store import Variable
from agentreach.sessions import lookups, waiting
from agentreach.storage.results import PastCall, Usage
from agentreach.util.headers import RENEW_AFTER


class Session(BaseSession, SessionProtocol):
    """What a model may ask for. The interfaces make one for each request."""

    async def call(self, tool: str, arguments: JsonObject | None = None, **options: Unpack[CallKeywords]) -> Outcome:
        """Calls a tool by name.

        Args:
            tool: The tool's name.
            arguments: The arguments, which are checked against the tool's input schema.
            **options: Those of `CallOptions`, such as `intent` and `idempotency_key`. Any other raises TypeError.
        """
        return await self.submit(self._new_call(tool, {} if arguments is None else arguments, options))

    async def find(self, text: str, *, limit: int = 5, hint: str | None = None) -> Found:
        """The granted tools that best fit a request."""
        return await lookups.find(self, text, limit, hint)

    async def ask(
        self, text: str, *, hint: str | None = None, budget: int | None = None, preview: bool = False
    ) -> Outcome:
        """Finds the tool for a sentence, fills in its arguments, and calls it."""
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

    async def read(self, handle: str, **options: Any) -> Outcome:
        """Part of a stored result. The options are the fields of `Query`."""
        return await read.read(self, {"handle": handle, **options})

    async def get(self, reference: str) -> Json:
        """The value that `{"$from": reference}` stands for."""
        return await self.engine.results.value(self.caller, reference)

    async def variables(self) -> list[Variable]:
        return await self.engine.results.memory.variables(self.caller)

    async def calls(self) -> list[PastCall]:
        return await self.engine.results.memory.calls(self.caller)

    async def usage(self) -> Usage:
        """Tokens of this session's results: as they came, and as the model was shown them."""
        return await self.engine.results.memory.usage(self.caller)

    async def task(self, id: str, *, wait: float | None = 0) -> Outcome:
        """What has become of a task or a held call. A running task is given `wait` seconds; None is no limit."""
        return await waiting.status(self, id, wait)

    async def cancel(self, id: str) -> Outcome:
        """Stops a task, and gives its outcome. A write that may have run ends as `outcome_unknown`."""
        return await waiting.cancel(self, id)

    async def answer(self, id: str, answers: Mapping[str, JsonObject]) -> Outcome:
        """Gives the user's answers to a task's questions, by their keys."""
        return await waiting.answer(self, id, answers)

    def stream(
        self, tool: str, arguments: JsonObject | None = None, **options: Unpack[CallKeywords]
    ) -> AsyncGenerator[Progress | Outcome]:
        """Calls a tool, and yields its progress and then its Outcome. It takes `call`'s options but `on_progress`."""
        call = self._new_call(tool, {} if arguments is None else arguments, options, KEYWORDS - {"on_progress"})
        return waiting.stream(self, call)

    async def feedback(self, text: str, *, tool: str) -> None:
        """Teaches routing that a request meant a tool.

        The host or an operator teaches the whole agent, and the audit records that. Anyone else teaches this session.

        Args:
            text: The request, in the user's words.
            tool: The name of the granted tool that was meant.
        """
        await lookups.feedback(self, text, tool)

    async def catalog(self, *, after: str = "", limit: int | None = None) -> list[ToolView]:
        """The granted tools, in the order of their names."""
        return await self.engine.discovery.catalog(self.caller, after, limit)

    async def is_read(self, name: str) -> bool:
        """Returns whether a granted tool of this name only reads. Unlike `describe`, this is not in the audit."""
        view = await self.engine.discovery.describe(self.caller, name)
        return view is not None and view.effect == "read"

    async def describe(self, name: str) -> ToolView | None:
        """Shows a granted tool and its arguments, or returns None if the session has no tool of that name."""
        return await lookups.describe(self, name)

    @overload
    async def tools(self) -> list[exposure.Definition]: ...
    @overload
    async def tools(self, format: str) -> list[JsonObject]: ...
    async def tools(self, format: str | None = None) -> list[exposure.Definition] | list[JsonObject]:
        """What to hand the model: as `openai`, `openai-responses`, `anthropic` or `gemini` takes it, or plain."""
        offered = await exposure.offered(self, fill=True)
        return offered if format is None else formats.definitions(offered, format)

    async def use(self, name: str, arguments: JsonObject, **options: Unpack[CallKeywords]) -> Outcome:
        """Runs a model's tool call, whether it names a built-in tool or a granted one. It takes `call`'s options."""
        return await dispatch.use(self, self._new_call(name, arguments, options))

    def _new_call(
        self, name: str, arguments: JsonObject, keywords: CallKeywords, allowed: Collection[str] = KEYWORDS
    ) -> Call:
        if not keywords:
            return Call(self.caller, name, arguments, interface=self.interface)
        callbacks = keywords.get("on_progress"), keywords.get("ask_user")
        return Call(self.caller, name, arguments, parse_options(keywords, allowed), self.interface, *callbacks)


class HostSession(Session, HostSessionProtocol):
    """A session in the hands of the host, which also sets its context and approves."""

    def __init__(self, engine: Engine, caller: Caller, interface: Interface, on_approval: OnApproval | None) -> None:
        super().__init__(engine, caller, interface)
        self._on_approval = on_approval
        self._renewed = engine.store.clock.now()

    @property
    def context(self) -> Mapping[str, Any]:
        return self.caller.context

    async def submit(self, call: Call, through: Proceed | None = None) -> Outcome:
        if (now := self.engine.store.clock.now()) - self._renewed > RENEW_AFTER:
            self._renewed = now
            call.writes.append(self.engine.sessions.renew(self.caller))
        outcome = await (through or self.engine.pipeline.run)(call)
        if not (self._on_approval and outcome.approval):
            return outcome
        decide, decider = self.engine.approvals.decide, self.decider("callback")
        return await ask_callback(outcome, self._on_approval, lambda id, approved: decide(id, approved, decider))

    async def respond(self, format: str, reply: Any) -> formats.Turn:
        """Runs the tool calls in a model's reply. The turn's `messages` answer them in that vendor's format."""
        return await formats.respond(self, format, reply)

    async def approve(self, approval_id: str, *, reason: str = "") -> Outcome:
        """Runs a held call, exactly as it was shown."""
        return await self.engine.approvals.decide(approval_id, True, self.decider(self.interface), reason)

    async def reject(self, approval_id: str, *, reason: str = "") -> Outcome:
        return await self.engine.approvals.decide(approval_id, False, self.decider(self.interface), reason)

    async def update(self, context: Mapping[str, Any]) -> None:
        """Adds these values to the context. None removes one."""
        merged = {key: value for key, value in {**self.context, **context}.items() if value is not None}
        self.caller.context = await self.engine.sessions.open(self.caller, merged)

    async def set(self, name: str, value: Json) -> list[str]:
        """Makes a variable, and gives any warnings."""
        limits.check("value", value)
        return await self.engine.results.memory.assign(self.caller, name, value)

    async def token(self) -> str:
        """A bearer token for this session, to hand to a client that must neither set context nor approve."""
        await self.engine.sessions.open(self.caller, None)
        return (await self.engine.identity.issue_token(self.caller))[0]
