"""The parts that sessions work with."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from agentreach.access.grants import Grants
from agentreach.access.identity import Identity
from agentreach.approvals.service import ApprovalService
from agentreach.audit.stage import Audit
from agentreach.config.settings import Settings
from agentreach.core.call import Call, Proceed
from agentreach.core.outcome import Outcome
from agentreach.llm import Llm
from agentreach.plans.service import Plans
from agentreach.registry.registry import Registry
from agentreach.results.service import Results
from agentreach.routing.router import Router
from agentreach.storage.sessions import SessionNotes, SessionTable
from agentreach.storage.store import Store
from agentreach.tasks.service import Tasks

if TYPE_CHECKING:
    from agentreach.builtin_tools.listing import Listing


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
    approvals: ApprovalService
    plans: Plans
    tasks: Tasks
    router: Router
    results: Results
    sessions: SessionTable
    notes: SessionNotes
    llm: Llm | None
    listings: dict[str | None, "Listing"] = field(default_factory=dict)
