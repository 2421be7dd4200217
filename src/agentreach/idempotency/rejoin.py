"""When a repeat may be answered with the task that its first call has become.

A client may hang up on one replica and repeat its write on another before the first has noticed. So a write without an
idempotency key waits up to 2 s for an identical one from the same caller that is open in another process. If its caller
has left by the time it is in the journal, it is not sent and its audit row has the code `cancelled`, since the repeat
may have found nothing there. Both guards also hold among programs that embed Reach on one store.
"""

from agentreach.core.call import Call


class UnderWay(Exception):
    """Tells the task runner's rejoin stage that an identical call is running and has not yet become a task."""


def may_rejoin(call: Call) -> bool:
    """Says whether a call should be given the running task of an identical call, if there is such a task."""
    repeatable = (call.tool.effect == "read" or call.tool.idempotency == "safe") and not call.options.idempotency_key
    return call.tool.spec.task is not None and not (repeatable or call.decision) and may_detach(call)


def may_detach(call: Call) -> bool:
    """Says whether a call may be answered with a task id while its work goes on.

    A call from the command line may not, because the command's process ends as soon as it has an answer.
    """
    by_command = call.interface == "cli" or (call.decision and call.decision.via.startswith("cli"))
    return call.answer_early is not None and not (call.patient or call.parent or by_command)
