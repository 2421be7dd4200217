"""Which approval each of a framework's paused calls waits for.

A resume decides on that very approval. Making the call again instead could run what an operator has meanwhile
approved, or a plan's first steps, a second time.
"""

from collections.abc import Callable

import msgspec
from msgspec import Struct

from agentreach.core.codec import JsonObject
from agentreach.core.outcome import Approval
from agentreach.formats.tools import Host, decide


class Pause(Struct):
    tool: str
    """With `arguments`, the call as the model made it, which may be through `call_tool`."""
    arguments: JsonObject
    approval: Approval
    edited: JsonObject | None = None
    """The arguments as Reach was given them, where a person may replace the model's."""


class Paused(dict[str, Pause]):
    """The calls that a framework has paused, by the id of the model's call."""

    def approvals(self) -> dict[str, Approval]:
        """Returns the approval that each paused call waits for."""
        return {id: pause.approval for id, pause in self.items()}

    def restore(self, saved: JsonObject) -> None:
        """Adds the paused calls of a saved run."""
        self.update(msgspec.convert(saved, dict[str, Pause]))

    async def reject(self, session: Host, reason_for: Callable[[str, Pause], str | None]) -> None:
        """Rejects the approval of each call for which `reason_for` gives a reason.

        Frameworks do not tell a tool of a rejection, so the approval would otherwise stay open for anyone to give.
        """
        for id, pause in list(self.items()):
            if (reason := reason_for(id, pause)) is not None and self.pop(id, None) is not None:
                await decide(session, pause.approval.id, False, reason)
