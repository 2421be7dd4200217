"""From a model's reply to the messages that answer its tool calls."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from agentreach.core.codec import JsonObject
from agentreach.core.errors import ReachError
from agentreach.core.outcome import Approval, Outcome
from agentreach.formats.host import Host, decide
from agentreach.formats.result import Result
from agentreach.formats.tools import ModelTool, ToolCall, run
from agentreach.formats.vendor import Vendor
from agentreach.formats.vendors import VENDORS, vendor_named


@dataclass
class Turn:
    """One reply's tool calls and their outcomes, in the model's order."""

    _session: Host = field(repr=False)
    _vendor: Vendor = field(repr=False)
    calls: list[ToolCall]
    outcomes: list[Outcome]

    @property
    def messages(self) -> list[JsonObject]:
        """What to add to the conversation after the model's own reply. Empty if it called nothing."""
        answers = list(zip(self.calls, map(Result.of, self.outcomes), strict=True))
        return self._vendor.messages(answers) if answers else []

    @property
    def held(self) -> list[Approval]:
        """The calls that wait for approval. Identical calls share one."""
        return list({each.approval.id: each.approval for each in self.outcomes if each.approval}.values())

    async def decide(self, approval_id: str, approved: bool, *, reason: str = "") -> Outcome:
        """Runs or rejects a held call, and puts its outcome in `messages`."""
        outcome = await decide(self._session, approval_id, approved, reason)
        self.outcomes = [
            outcome if each.approval and each.approval.id == approval_id else each for each in self.outcomes
        ]
        return outcome


async def respond(session: Host, format: str, reply: Any) -> Turn:
    """Runs the tool calls in `reply` side by side. It is a response, a message or a list of calls: objects or dicts."""
    vendor = vendor_named(format)
    items = [_plain(item) for item in (reply if isinstance(reply, list | tuple) else [reply]) if item is not None]
    calls = _calls_in(items, vendor)
    if not calls:
        # Or a mistaken format would look like a model that has finished.
        for name, other in VENDORS.items():
            if any(call.id and call.arguments is not None for call in _calls_in(items, other) or ()):
                raise ReachError(f"This reply has tool calls in the format '{name}', not '{format}'.")
        if calls is None:
            raise ReachError(f"This is not a reply in the format '{format}'. Give it as the vendor sent it.")
        return Turn(session, vendor, [], [])
    tools = {tool.name: ModelTool(tool.name, tool.description, tool.input) for tool in await session.tools()}
    running = (run(session, call, tools.get(call.name), strict=vendor.strict) for call in calls)
    return Turn(session, vendor, calls, await asyncio.gather(*running))


def _calls_in(items: list[JsonObject], vendor: Vendor) -> list[ToolCall] | None:
    """None where some part is not shaped as that vendor shapes it."""
    try:
        return [replace(call, name=str(call.name)) for item in items for call in vendor.calls(item)]
    except (AttributeError, TypeError, LookupError, RecursionError):
        return None


def _plain(item: Any) -> JsonObject:
    if hasattr(item, "model_dump"):
        return dict(item.model_dump(warnings=False))
    if not isinstance(item, Mapping):
        raise ReachError(f"Give the model's response, its message or its tool calls, not a {type(item).__name__}.")
    # A message that the host put together may hold the vendor's objects.
    return {
        key: [_plain(each) if hasattr(each, "model_dump") else each for each in value] if type(value) is list else value
        for key, value in item.items()
    }
