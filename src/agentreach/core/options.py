"""The options that come with a call, in the one form that every interface and every stored call uses.

To add an option, add a field to `CallOptions` and its keyword to `OptionKeywords`, and read `call.options` in the stage
that acts on the option. The SDKs, REST, MCP, held calls and paused plans then carry the option with no further change.
"""

from collections.abc import Awaitable, Callable, Collection, Mapping
from operator import attrgetter
from typing import Annotated, Any, Literal, TypedDict, Unpack

from msgspec import Meta, Struct, structs

from agentreach.core.codec import JsonObject
from agentreach.core.model import suggest
from agentreach.core.outcome import Progress

OnProgress = Callable[[Progress], None]
AskUser = Callable[[JsonObject], Awaitable[JsonObject]]

PAGES_ARGUMENT = "_pages"
"""The argument by which a model, a plan's step or a script gives the option `pages`."""


class CallOptions(Struct, frozen=True, kw_only=True):
    """How the caller wants one call to be handled.

    Attributes:
        intent: What the user wants to know. It shapes the view of a large result.
        budget: The most tokens of the result that the model is shown.
        decision_id: The model's own id for the call, for the audit.
        idempotency_key: A repeat with the same key gets the first call's outcome.
        save_as: A name for the result, by which later calls refer to it.
        hold: Holds the call for approval, even if its tool's own rule would let it run.
        pages: How many pages of a read to fetch and join into one result, or `all` for up to 100.
    """

    intent: str | None = None
    budget: Annotated[int, Meta(ge=1, le=2**31)] | None = None
    decision_id: str | None = None
    idempotency_key: str | None = None
    save_as: str | None = None
    hold: bool = False
    pages: int | Literal["all"] | None = None

    def replace(self, **changes: Unpack["OptionKeywords"]) -> "CallOptions":
        """Returns a copy with some options changed."""
        return structs.replace(self, **changes)

    def inherited(self) -> "CallOptions":
        """Returns the options that pass on to a call made for this one, such as a plan's step or a fallback."""
        return CallOptions(intent=self.intent, budget=self.budget, decision_id=self.decision_id)


class OptionKeywords(TypedDict, total=False):
    """The fields of `CallOptions` as keyword arguments, so that a type checker can check them."""

    intent: str | None
    budget: int | None
    decision_id: str | None
    idempotency_key: str | None
    save_as: str | None
    hold: bool
    pages: int | Literal["all"] | None


class CallKeywords(OptionKeywords, total=False):
    """The keywords of a session's `call`, `use`, `run` and `stream`: the fields of `CallOptions`, and two callbacks.

    Attributes:
        on_progress: Receives the back end's progress.
        ask_user: Puts a back end's question (MCP elicitation params) to the user. Only an embedded session takes it.
    """

    on_progress: OnProgress | None
    ask_user: AskUser | None


NO_OPTIONS = CallOptions()
OPTION_NAMES = CallOptions.__struct_fields__
KEYWORDS = frozenset(CallKeywords.__annotations__)


_values_of = attrgetter(*OPTION_NAMES)
_DEFAULTS = _values_of(NO_OPTIONS)


def are_given(options: CallOptions) -> bool:
    """Says whether any option differs from its default."""
    return bool(_values_of(options) != _DEFAULTS)


def option_keywords(options: CallOptions) -> dict[str, Any]:
    """Returns the options by name, without the further fields that a request body or a stored call adds to them."""
    return {name: getattr(options, name) for name in OPTION_NAMES}


def parse_options(keywords: Mapping[str, Any], allowed: Collection[str] = KEYWORDS) -> CallOptions:
    """Builds the options from a method's keyword arguments, leaving out the callbacks.

    Raises:
        TypeError: A keyword is not among those `allowed`.
    """
    if not keywords:
        return NO_OPTIONS
    for name in keywords:
        if name not in allowed:
            raise TypeError(f"'{name}' is not an option of this method. {suggest(name, allowed)}")
    return CallOptions(**{name: value for name, value in keywords.items() if name in OPTION_NAMES})
