"""Who made a call and how, in the form that a held call and a paused plan are stored in."""

from collections.abc import Mapping
from typing import Any, Self

from msgspec import field

from agentreach.core.call import Call, Interface
from agentreach.core.caller import Caller, Link
from agentreach.core.caveats import Caveat
from agentreach.core.codec import JsonObject
from agentreach.core.nesting import caveats_behind
from agentreach.core.options import CallOptions, option_keywords
from agentreach.core.position import PlanPosition
from agentreach.core.provenance import Provenance


class CallSnapshot(CallOptions, frozen=True, kw_only=True):
    """Who made a call, through which interface and with which options. The options are stored as plain fields."""

    agent: str | None
    session: str | None
    hosted: bool
    context: JsonObject
    above: tuple[Link, ...] = ()
    user: str | None = None
    tenant: str | None = None
    budget: int | None = None
    """An embedded session takes any budget above 0, so a stored one has no upper limit."""
    interface: Interface = field(name="door")
    caveats: list[Caveat] = field(default_factory=list)
    """The caveats of the data that the call is based on."""
    provenance: Provenance | None = None
    position: PlanPosition | None = None
    """None in what version 0.1 stored."""

    @classmethod
    def freeze(cls, call: Call, **own: Any) -> Self:
        """Takes a snapshot of a call. `own` gives a subclass's fields, and any that must differ from the call's."""
        who = {name: getattr(call.caller, name) for name in ("agent", "session", "hosted", "above", "user", "tenant")}
        # A request to hold the call has been met by the time that the call is stored.
        how: dict[str, Any] = option_keywords(call.options) | {"hold": False, "interface": call.interface}
        return cls(
            context=dict(call.caller.context),
            caveats=caveats_behind(call),
            provenance=call.provenance,
            position=call.position,
            **(who | how | own),
        )

    def caller(self, context: Mapping[str, Any] | None = None) -> Caller:
        """Returns who made the call, with `context` in place of the stored context if it is given."""
        context = self.context if context is None else context
        return Caller(self.agent, self.session, self.hosted, context, self.above, user=self.user, tenant=self.tenant)

    def callers(self) -> list[Caller]:
        """Returns the chain of callers, outermost first.

        Each caller may ask what became of a delegate's call, but only the first caller has a person behind it.
        """
        above = [Caller(up.agent, up.session, up.hosted, user=self.user, tenant=self.tenant) for up in self.above]
        return [*above, self.caller()]

    def thaw(self, name: str, arguments: JsonObject, context: Mapping[str, Any] | None, **own: Any) -> Call:
        """Builds the call that goes on after a decision.

        Args:
            name: The tool to call.
            arguments: The arguments to call it with.
            context: The session's context as it is now, or None to use the stored context.
            **own: Further fields of the call.
        """
        return Call(
            self.caller(context),
            name,
            arguments,
            CallOptions(**option_keywords(self)),
            interface=self.interface,
            route="approval",
            caveats=list(self.caveats),
            provenance=self.provenance,
            **own,
        )
