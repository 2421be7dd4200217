"""The fallback stage: another tool or a message, for when the back end is down and nothing can have been written.

A write and its fallback count as one operation. While the fallback is held, the same call gets that hold, even if its
tool has recovered, and later gets the fallback's outcome as any repeat would. A tool that is known to be offline falls
back without being held, so any approval that it needed is asked for the fallback instead.

A fallback's result is marked by a warning and is never cached. A chain stops at a tool that it has already tried, and a
read falls back only to a read.
"""

from collections.abc import Awaitable

from agentreach.core.call import Call, Proceed, Stage, outcome_or_failure
from agentreach.core.caveats import Caveat
from agentreach.core.chain import chain
from agentreach.core.outcome import Error, Outcome
from agentreach.core.spec import Fallback


class Fallbacks:
    """The stage that uses a tool's fallback after an outage.

    It needs `call.outage` from the stages beneath. It adds a caveat, and records the fallback for the audit.
    """

    def __init__(self, run: Proceed, journal: Stage | None = None) -> None:
        """Builds the stage.

        Args:
            run: The whole pipeline. A fallback is a new call, with its own grant, approval and audit row.
            journal: The journal stage, for a first call that is refused before it has an entry. Repeats name the first
                tool, so the entry must be the first call's.
        """
        self._run = run
        self._journal = journal

    def __call__(self, call: Call, proceed: Proceed) -> Awaitable[Outcome]:
        fallback = call.tool.spec.fallback
        return self._guarded(call, proceed, fallback) if fallback else proceed(call)

    async def _guarded(self, call: Call, proceed: Proceed, fallback: Fallback) -> Outcome:
        outcome = await outcome_or_failure(call, proceed)
        error = outcome.error
        if not (error and call.outage and (call.tool.effect == "read" or error.executed == "no")):
            return outcome
        if fallback.message:
            call.fell_back = True
            call.record.facts["fallback"] = {"message": fallback.message, "because": error.message}
            call.caveats.append(
                Caveat("fallback", f"This is the tool's fallback message. The failure: {error.message}")
            )
            error.message = fallback.message
        elif fallback.tool and not _already_tried(call, fallback.tool):
            return await self._other_tool(call, fallback.tool, fallback.arguments, error) or outcome
        return outcome

    async def _other_tool(self, call: Call, name: str, mapping: dict[str, str] | None, error: Error) -> Outcome | None:
        arguments = call.arguments
        if mapping is not None:
            arguments = {theirs: arguments[ours] for theirs, ours in mapping.items() if ours in arguments}
        second = call.beneath(name, arguments, "fallback")
        second.reads_only |= call.tool.effect == "read"
        call.mark("fallback")
        outcome = await chain([self._journal], lambda _: self._run(second))(call)
        call.fell_back = True
        call.record.facts["fallback"] = {"tool": name, "trace_id": second.trace_id, "because": error.message}
        if not second.resolved:
            return None
        call.caveats.append(
            Caveat("fallback", f"{call.tool.name} failed ({error.code}), so its fallback {name} was used.")
        )
        return outcome


def _already_tried(call: Call | None, name: str) -> bool:
    while call:
        if call.tool.name == name:
            return True
        call = call.parent if call.route == "fallback" else None
    return False
