"""A held call as a question to the user, and their answer as a decision."""

import json
from dataclasses import replace
from typing import Any

import msgspec

from agentreach.core import codec
from agentreach.core.codec import JsonObject
from agentreach.core.outcome import Approval, Outcome
from agentreach.server.mcp.wire import Answer
from agentreach.sessions.session import Session


def form(approval: Approval) -> JsonObject:
    """It has no fields, so that the client's own accept and decline buttons are the whole answer."""
    arguments = msgspec.json.format(codec.encode(approval.arguments)).decode()
    message = f"Run {approval.tool} with these arguments?\n{arguments}\nIt needs approval because {approval.reason}."
    message += "".join(f"\nWarning: {warning}" for warning in approval.warnings)
    # Invisible and direction-changing characters would let arguments read as something they are not.
    visible = "".join(char if char.isprintable() or char == "\n" else json.dumps(char)[1:-1] for char in message)
    return {"message": visible, "requestedSchema": {"type": "object", "properties": {}}}


async def decide(session: Session, id: str, answer: Answer, **hooks: Any) -> Outcome:
    """A dismissed question decides nothing: the call stays held, for a person to approve elsewhere."""
    if answer.action == "cancel":
        return await session.task(id)
    yes = answer.action == "accept" and not any(value is False for value in (answer.content or {}).values())
    return await session.services.approvals.decide(id, yes, replace(session.decider("mcp elicitation"), **hooks))
