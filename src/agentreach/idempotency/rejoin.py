"""When a repeat may be answered with the task that its first call has become."""

from agentreach.core.call import Call


class UnderWay(Exception):
    """Tells the rejoin stage that the same call is running, and is not yet a task."""


def may_rejoin(call: Call) -> bool:
    repeatable = (call.tool.effect == "read" or call.tool.idempotency == "safe") and not call.idempotency_key
    return call.tool.spec.task is not None and not (repeatable or call.decision) and may_detach(call)


def may_detach(call: Call) -> bool:
    """A command's process ends with its answer, so it could not see a task through."""
    by_command = call.interface == "cli" or (call.decision and call.decision.via.startswith("cli"))
    return call.answer_early is not None and not (call.patient or call.parent or by_command)
