"""The parts that sessions work with."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from agentreach.audit.audit import Audit
from agentreach.config.settings import Settings
from agentreach.core.call import Call, Proceed
from agentreach.core.outcome import Outcome
from agentreach.execution.tasks.tasks import Tasks
from agentreach.gate.approvals import Approvals
from agentreach.gate.grants import Grants
from agentreach.gate.identity import Identity
from agentreach.llm import Llm
from agentreach.registry.registry import Registry
from agentreach.results.results import Results
from agentreach.routing.router import Router
from agentreach.sessions.plans.plans import Plans
from agentreach.storage.notes import SessionNotes
from agentreach.storage.sessions import SessionTable
from agentreach.storage.store import Store

if TYPE_CHECKING:
    from agentreach.sessions.listing import Listing


@dataclass(slots=True)
class Services:
    settings: Settings
    store: Store
    run: Proceed
    """The pipeline."""
    answer: Callable[[Call, Outcome], Awaitable[Outcome]]
    record: Callable[[Call, Outcome], Awaitable[Outcome]]
    audit: Audit
    registry: Registry
    grants: Grants
    identity: Identity
    approvals: Approvals
    plans: Plans
    tasks: Tasks
    router: Router
    results: Results
    sessions: SessionTable
    notes: SessionNotes
    llm: Llm | None
    listings: dict[str | None, "Listing"] = field(default_factory=dict)
