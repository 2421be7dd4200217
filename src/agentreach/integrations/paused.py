"""Which approval or account each of a framework's paused calls waits for.

A resume decides on that very approval. Making the call again instead could run what an operator has meanwhile
approved, or a plan's first steps, a second time.

Another process can resume a run if it opens the session with the same id and agent, on the same store. A resume decides
on the approval that was shown, and never makes the call again. If an operator decided first, the model gets that
outcome. If the approval expired, the model is told that nothing ran. A rejection closes the approval in Reach too.

The writes in one reply run one at a time and in order, and stop after one that fails or is in doubt. In LangGraph, the
calls behind a held write wait for its decision. The other two frameworks can pause only a call that needs approval, so
there each later write is held too, and the model is told to repeat a later read. A rejection stops no other call.
"""

from collections.abc import Callable

import msgspec
from msgspec import Struct

from agentreach.core.account import Auth
from agentreach.core.codec import JsonObject
from agentreach.core.outcome import Approval, Outcome
from agentreach.formats.order import Place
from agentreach.formats.tools import Host, ModelTool, decide, give_up


class Pause(Struct):
    tool: str
    """With `arguments`, the call as the model made it, which may be through `call_tool`."""
    arguments: JsonObject
    approval: Approval | None
    edited: JsonObject | None = None
    """The arguments as Reach was given them, where a person may replace the model's."""
    auth: Auth | None = None
    """Set in place of `approval`, for a call that waits for its user to connect an account."""

    async def resume(self, place: Place, tool: ModelTool | None) -> Outcome:
        """Approves the call, or goes on with it now that its account is connected."""
        if self.approval:
            return await place.approve(self.approval.id)
        assert self.auth
        return await place.resume(self.auth, tool)

    async def reject(self, session: Host, reason: str) -> Outcome:
        """Ends the call, so that it cannot run later."""
        if self.approval:
            return await decide(session, self.approval.id, False, reason)
        assert self.auth
        return await give_up(session, self.auth)


class Paused(dict[str, Pause]):
    """The calls that a framework has paused, by the id of the model's call."""

    def approvals(self) -> dict[str, Approval]:
        """Returns the approval that each paused call waits for."""
        return {id: pause.approval for id, pause in self.items() if pause.approval}

    def accounts(self) -> dict[str, Auth]:
        """Returns the account that each paused call waits for."""
        return {id: pause.auth for id, pause in self.items() if pause.auth}

    def restore(self, saved: JsonObject) -> None:
        """Adds the paused calls of a saved run."""
        self.update(msgspec.convert(saved, dict[str, Pause]))

    async def reject(self, session: Host, reason_for: Callable[[str, Pause], str | None]) -> None:
        """Rejects the approval of each call for which `reason_for` gives a reason.

        Frameworks do not tell a tool of a rejection, so the approval would otherwise stay open for anyone to give.
        """
        for id, pause in list(self.items()):
            if (reason := reason_for(id, pause)) is not None and self.pop(id, None) is not None:
                await pause.reject(session, reason)
