"""Who made a call and how, in the form that a held call and a paused plan are stored in."""

from collections.abc import Mapping
from typing import Any, Self

from msgspec import Struct, field

from agentreach.core.call import Call, Interface
from agentreach.core.caller import Caller, Link
from agentreach.core.caveats import Caveat
from agentreach.core.codec import JsonObject
from agentreach.core.nesting import caveats_behind
from agentreach.core.provenance import Provenance


class CallSnapshot(Struct, kw_only=True):
    agent: str | None
    session: str | None
    hosted: bool
    context: JsonObject
    above: tuple[Link, ...] = ()
    intent: str | None
    budget: int | None
    decision_id: str | None
    save_as: str | None
    interface: Interface = field(name="door")
    caveats: list[Caveat] = []
    """The caveats of the data that the call is based on."""
    provenance: Provenance | None = None

    @classmethod
    def freeze(cls, call: Call, **own: Any) -> Self:
        """`own` are a subclass's fields, and any that are not to be the call's."""
        who = {name: getattr(call.caller, name) for name in ("agent", "session", "hosted", "above")}
        how = {name: getattr(call, name) for name in ("intent", "budget", "decision_id", "save_as", "interface")}
        return cls(
            context=dict(call.caller.context),
            caveats=caveats_behind(call),
            provenance=call.provenance,
            **(who | how | own),
        )

    def caller(self, context: Mapping[str, Any] | None = None) -> Caller:
        return Caller(self.agent, self.session, self.hosted, self.context if context is None else context, self.above)

    def thaw(self, name: str, arguments: JsonObject, context: Mapping[str, Any] | None, **own: Any) -> Call:
        """The call that goes on after a decision. `context` is the session's as it is now, if it still has one."""
        return Call(
            self.caller(context),
            name,
            arguments,
            intent=self.intent,
            budget=self.budget,
            decision_id=self.decision_id,
            save_as=self.save_as,
            interface=self.interface,
            route="approval",
            caveats=list(self.caveats),
            provenance=self.provenance,
            **own,
        )
