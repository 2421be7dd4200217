"""The part of a session that `ask` and the built-in tools work with. `Session` is built on them, so it sits above."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable

from agentreach.approvals.approver import Approver
from agentreach.core.call import Call, Interface, Proceed
from agentreach.core.caller import Caller
from agentreach.core.outcome import Outcome
from agentreach.engine import Engine


class BaseSession(ABC):
    """Submits one caller's calls to the engine.

    Args:
        engine: The engine that runs the calls.
        caller: The agent and session that make the calls.
        interface: The way by which the calls arrived, for the audit.
    """

    operator: str | None = None
    """The operator who uses this session in an agent's place, if one does."""

    def __init__(self, engine: Engine, caller: Caller, interface: Interface = "sdk") -> None:
        self.engine = engine
        self.caller = caller
        self.interface = interface

    @property
    def id(self) -> str | None:
        """The session's id, or None for a request that names no session."""
        return self.caller.session

    @property
    def agent(self) -> str | None:
        """The agent whose grants apply, or None for the owner."""
        return self.caller.agent

    @property
    def user(self) -> str | None:
        """The end user's id, or None if the session has no user."""
        return self.caller.user

    @property
    def tenant(self) -> str | None:
        """The id of the user's organisation, or None if the session has no tenant."""
        return self.caller.tenant

    def submit(self, call: Call, through: Proceed | None = None) -> Awaitable[Outcome]:
        """Runs a prepared call. Interfaces and built-in tools use this, since they may set more than a user.

        Args:
            call: The call to run.
            through: Runs the call in place of the pipeline, as for a plan.
        """
        return (through or self.engine.pipeline.run)(call)

    def decider(self, via: str) -> Approver:
        """Returns the person behind this session, who decides on its held calls and receives their outcomes."""
        return Approver(f"host of {self.agent or 'owner'}", via, host_of=self.caller, is_caller=True)

    async def record(self, call: Call, kept: Outcome, answer: Outcome | None = None) -> Outcome:
        """Commits a lookup's row in the audit. Returns the answer, or a refusal if the row could not be stored.

        Args:
            call: The lookup.
            kept: What the row holds of the answer.
            answer: What the caller gets, where that is more than `kept`.
        """
        recorded = await self.submit(call, lambda call: self.engine.pipeline.record(call, kept))
        outcome = (answer or kept) if recorded is kept else recorded
        outcome.trace_id = call.trace_id
        return outcome

    @abstractmethod
    async def task(self, id: str, *, wait: float | None = 0) -> Outcome:
        """Returns what has become of a task or a held call."""

    @abstractmethod
    async def cancel(self, id: str) -> Outcome:
        """Stops a task, and returns its outcome."""


def apply_model_options(call: Call, intent: str | None, budget: int | None) -> None:
    """Adds a model's intent and budget to those that the host gave.

    The host's are never replaced, because the host's intent may be what gets a write held.
    """
    if intent and intent != call.options.intent:
        call.options = call.options.replace(
            intent=f"{call.options.intent}\n{intent}" if call.options.intent else intent
        )
    if budget:
        call.options = call.options.replace(budget=min(call.options.budget or budget, budget))
