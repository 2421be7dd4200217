"""Asks an MCP client's user to approve a held call, by form elicitation."""

import json
from dataclasses import replace
from typing import Any

import msgspec

from agentreach.core import codec
from agentreach.core.codec import JsonObject
from agentreach.core.outcome import Approval, Outcome
from agentreach.server.mcp.protocol import Answer, Exchange
from agentreach.sessions.session import Session
from agentreach.tasks.outcomes import running_task


def form(approval: Approval) -> JsonObject:
    """Returns the question for an approval.

    It has no fields, so the client's accept and decline buttons are the answer.
    """
    arguments = msgspec.json.format(codec.encode(approval.arguments)).decode()
    message = f"Run {approval.tool} with these arguments?\n{arguments}\nIt needs approval because {approval.reason}."
    message += "".join(f"\nWarning: {warning}" for warning in approval.warnings)
    # Invisible and direction-changing characters would let arguments read as something they are not.
    visible = "".join(char if char.isprintable() or char == "\n" else json.dumps(char)[1:-1] for char in message)
    return {"message": visible, "requestedSchema": {"type": "object", "properties": {}}}


async def decide(session: Session, id: str, answer: Answer, **hooks: Any) -> Outcome:
    """Approves or rejects a held call by the user's answer.

    A dismissed question decides nothing: the call stays held, for a person to approve elsewhere.
    """
    if answer.action == "cancel":
        return await session.task(id)
    yes = answer.action == "accept" and not any(value is False for value in (answer.content or {}).values())
    return await session.engine.approvals.decide(id, yes, replace(session.decider("mcp elicitation"), **hooks))


async def is_decided(exchange: Exchange, id: str) -> bool:
    """Says whether the held call has expired, or ended on a decision made elsewhere."""
    session = exchange.session
    # This only looks, so the outcome does not yet count as delivered.
    outcome = await session.engine.approvals.status(id, replace(session.decider(session.interface), is_caller=False))
    return outcome.status not in ("needs_approval", "pending") or bool(running_task(outcome))
